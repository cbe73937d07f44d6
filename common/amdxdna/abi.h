// The ioctl interface of the amdxdna kernel driver, declared here because
// Ubuntu 24.04's kernel headers predate it. abi_test.cc compares it with the
// kernel's header where there is one. Needs only libc.
//
// Members of type uint64_t that are called a buffer or an address hold a
// pointer. Every structure is valid when zeroed.

#ifndef NPUD_COMMON_AMDXDNA_ABI_H_
#define NPUD_COMMON_AMDXDNA_ABI_H_

#include <sys/ioctl.h>

#include <cstddef>
#include <cstdint>

namespace npud::amdxdna {

// The major number of /dev/accel/accelN.
inline constexpr unsigned kAccelMajor = 261;

// Contexts.

struct Qos {
  uint32_t gops, fps, dma_bandwidth, latency, frame_exec_time, priority;
  uint32_t out_of_tree[2];  // That driver reads this much more.
};

struct CreateHwctx {
  uint64_t ext, ext_flags;
  uint64_t qos_p;  // The address of a Qos.
  uint32_t umq_bo, log_buf_bo, max_opc;
  uint32_t num_tiles;  // Columns times core rows.
  uint32_t mem_size;
  uint32_t umq_doorbell, handle, syncobj_handle;  // Results.
};

struct DestroyHwctx {
  uint32_t handle, pad;
};

struct CuConfig {
  uint32_t cu_bo;  // Holds the compute unit's PDI.
  uint8_t cu_func, pad[3];
};

// Followed by `num_cus` CuConfig records.
struct CuConfigHeader {
  uint16_t num_cus, pad[3];
};

enum ConfigParam : uint32_t {
  kConfigCu = 0,
  kAssignDebugBuffer = 1,
  kRemoveDebugBuffer = 2,
};

struct ConfigHwctx {
  uint32_t handle, param_type;
  uint64_t param_val;
  uint32_t param_val_size, pad;
};

// Buffer objects.

enum BoType : uint32_t {
  kBoShare = 1,
  kBoDevHeap = 2,
  kBoDev = 3,  // A slice of the heap.
  kBoCmd = 4,
};

inline constexpr uint64_t kInvalidAddress = ~uint64_t{0};

// Followed by `num_entries` VaEntry records.
struct VaTable {
  int32_t dmabuf_fd;
  uint32_t num_entries;
};

struct VaEntry {
  uint64_t vaddr, len;
};

struct CreateBo {
  uint64_t flags;
  uint64_t vaddr;  // Zero, or the address of a VaTable of the caller's pages.
  uint64_t size;
  uint32_t type, handle;
};

struct GetBoInfo {
  uint64_t ext, ext_flags;
  uint32_t handle, pad;
  uint64_t map_offset, vaddr, xdna_addr;
};

struct SyncBo {
  uint32_t handle, direction;
  uint64_t offset, size;
};

// Commands.

enum SubmitType : uint32_t {
  kSubmitExecBuffer = 0,
  kSubmitDependency = 1,  // `cmd_handles` is the address of sync objects.
  kSubmitSignal = 2,      // It is one sync object.
};

struct ExecCmd {
  uint64_t ext, ext_flags;
  uint32_t hwctx, type;
  uint64_t cmd_handles;  // The handle itself if `cmd_count` is 1.
  uint64_t args;         // The address of `arg_count` BO handles.
  uint32_t cmd_count, arg_count;
  uint64_t seq;  // Result: the point on the context's sync object.
};

// The low bits of a packet's first word are its state, which the driver sets.
inline constexpr uint32_t kPacketStateMask = 0xf;
inline constexpr uint32_t kPacketNew = 1;
inline constexpr uint32_t kPacketTimedOut = 8;

struct WaitCmd {
  uint32_t hwctx, timeout;
  uint64_t seq;
};

// Queries.

enum InfoParam : uint32_t {
  kQueryAieStatus = 0,
  kQueryAieMetadata = 1,
  kQueryAieVersion = 2,
  kQueryClockMetadata = 3,
  kQuerySensors = 4,
  kQueryHwContexts = 5,
  kQueryFirmwareVersion = 8,
  kGetPowerMode = 9,
  kQueryTelemetry = 10,
  kGetForcePreemptState = 11,
  kQueryResourceInfo = 12,
  kGetFrameBoundaryPreemptState = 13,
};

enum StateParam : uint32_t {
  kSetPowerMode = 0,
  kSetForcePreempt = 3,
  kSetFrameBoundaryPreempt = 4,
  kWriteTile = 7,
};

// The argument of both kIoctlGetInfo and kIoctlSetState.
struct GetInfo {
  uint32_t param, buffer_size;
  uint64_t buffer;
};

// The record of kQueryAieStatus. The buffer is as large as all columns' status.
struct AieStatus {
  uint64_t buffer;
  uint32_t buffer_size, cols_filled;
};

struct AieVersion {
  uint32_t major, minor;
};

struct TileMetadata {
  uint16_t row_count, row_start, dma_channel_count, lock_count;
  uint16_t event_reg_count, pad[3];
};

struct AieMetadata {
  uint32_t col_size;
  uint16_t cols, rows;
  AieVersion version;
  TileMetadata core, mem, shim;
};

struct Clock {
  char name[16];
  uint32_t freq_mhz, pad;
};

struct ClockMetadata {
  Clock mp_npu_clock, h_clock;
};

struct FirmwareVersion {
  uint32_t major, minor, patch, build;
};

// The power mode, or one of the preemption switches.
struct AttributeState {
  uint8_t state, pad[7];
};

struct ResourceInfo {
  uint64_t npu_clk_max, npu_tops_max;
  uint64_t npu_task_max;  // The machine's limit on contexts.
  uint64_t npu_tops_curr;
  uint64_t npu_task_curr;  // The contexts of all users.
};

// A record of kQueryHwContexts.
struct HwctxSummary {
  uint32_t context_id, start_col, num_col, pad;
  int64_t pid;
  uint64_t command_submissions, command_completions;
  uint64_t migrations, preemptions, errors;
};

enum ArrayParam : uint32_t {
  kArrayHwContexts = 0,
  kArrayHwContextById = 1,
  kArrayLastAsyncError = 2,
  kArrayCoreDump = 5,
  kArrayBoUsage = 6,
  kArrayReadTile = 9,
};

struct GetArray {
  uint32_t param, element_size, num_element, pad;
  uint64_t buffer;
};

// A record of kArrayHwContexts.
struct HwctxEntry {
  uint32_t context_id, start_col, num_col, hwctx_id;
  int64_t pid;
  uint64_t command_submissions, command_completions;
  uint64_t migrations, preemptions, errors, priority, heap_usage, suspensions;
  uint32_t state, pasid, gops, fps, dma_bandwidth, latency, frame_exec_time;
  uint32_t txn_op_idx, ctx_pc, fatal_error_type, fatal_error_exception_type;
  uint32_t fatal_error_exception_pc, fatal_error_app_module, pad;
};

// Opens the buffer of kArrayCoreDump, kArrayReadTile and kWriteTile.
struct TileAccess {
  int64_t pid;
  uint32_t context_id;
};

// The record of kArrayBoUsage. The caller sets `pid`.
struct BoUsage {
  int64_t pid;
  uint64_t total_usage, internal_usage, heap_usage;
};

// What amdxdna inherits from the kernel's DRM core.

struct DrmVersion {
  struct Text {
    size_t size;
    char* bytes;
  };
  int major, minor, patch;
  Text name, date, description;
};

struct DrmHandle {
  uint32_t handle, pad;
};

// Request numbers. The kernel reads only their low 32 bits.

inline constexpr unsigned kDrmIoctlType = 'd';

template <typename Argument>
constexpr unsigned long DriverIoctl(unsigned index) {
  constexpr unsigned kFirstDriverIoctl = 0x40;
  return _IOWR(kDrmIoctlType, kFirstDriverIoctl + index, Argument);
}

inline constexpr auto kIoctlCreateHwctx = DriverIoctl<CreateHwctx>(0);
inline constexpr auto kIoctlDestroyHwctx = DriverIoctl<DestroyHwctx>(1);
inline constexpr auto kIoctlConfigHwctx = DriverIoctl<ConfigHwctx>(2);
inline constexpr auto kIoctlCreateBo = DriverIoctl<CreateBo>(3);
inline constexpr auto kIoctlGetBoInfo = DriverIoctl<GetBoInfo>(4);
inline constexpr auto kIoctlSyncBo = DriverIoctl<SyncBo>(5);
inline constexpr auto kIoctlExecCmd = DriverIoctl<ExecCmd>(6);
inline constexpr auto kIoctlGetInfo = DriverIoctl<GetInfo>(7);
inline constexpr auto kIoctlSetState = DriverIoctl<GetInfo>(8);
inline constexpr auto kIoctlWaitCmd = DriverIoctl<WaitCmd>(9);
inline constexpr auto kIoctlGetArray = DriverIoctl<GetArray>(10);
inline constexpr auto kIoctlVersion = _IOWR(kDrmIoctlType, 0x00, DrmVersion);
inline constexpr auto kIoctlGemClose = _IOW(kDrmIoctlType, 0x09, DrmHandle);

// Whether two requests reach the same handler. DRM dispatches on the number
// alone, so that a structure can grow.
constexpr bool SameIoctl(unsigned long a, unsigned long b) {
  return _IOC_TYPE(a) == _IOC_TYPE(b) && _IOC_NR(a) == _IOC_NR(b);
}

}  // namespace npud::amdxdna

#endif  // NPUD_COMMON_AMDXDNA_ABI_H_
