#include "common/amdxdna/abi.h"

#include <cstddef>

#include "common/amdxdna/query.h"
#include "gtest/gtest.h"

#if __has_include(<drm/amdxdna_accel.h>)
#include <linux/stddef.h>
#undef __counted_by
#define __counted_by(member)
#include <drm/amdxdna_accel.h>
#endif

namespace npud::amdxdna {
namespace {

// Older headers lack some of what is compared.
#ifdef DRM_AMDXDNA_BO_USAGE

#define SAME(ours, theirs, member)                          \
  static_assert(sizeof(ours) == sizeof(amdxdna_##theirs) && \
                offsetof(ours, member) == offsetof(amdxdna_##theirs, member))

static_assert(offsetof(Qos, out_of_tree) == sizeof(amdxdna_qos_info));
SAME(AieStatus, drm_query_aie_status, buffer_size);
SAME(CreateHwctx, drm_create_hwctx, qos_p);
SAME(CreateHwctx, drm_create_hwctx, num_tiles);
SAME(CreateHwctx, drm_create_hwctx, handle);
SAME(CreateHwctx, drm_create_hwctx, syncobj_handle);
SAME(DestroyHwctx, drm_destroy_hwctx, handle);
SAME(CuConfig, cu_config, cu_func);
SAME(CuConfigHeader, hwctx_param_config_cu, num_cus);
SAME(ConfigHwctx, drm_config_hwctx, param_val_size);
SAME(VaTable, drm_va_tbl, num_entries);
SAME(VaEntry, drm_va_entry, len);
SAME(CreateBo, drm_create_bo, type);
SAME(GetBoInfo, drm_get_bo_info, map_offset);
SAME(SyncBo, drm_sync_bo, offset);
SAME(ExecCmd, drm_exec_cmd, cmd_handles);
SAME(ExecCmd, drm_exec_cmd, arg_count);
SAME(GetInfo, drm_get_info, buffer_size);
SAME(GetInfo, drm_set_state, buffer_size);
SAME(TileMetadata, drm_query_aie_tile_metadata, row_count);
SAME(AieMetadata, drm_query_aie_metadata, cols);
SAME(AieMetadata, drm_query_aie_metadata, core);
SAME(ClockMetadata, drm_query_clock_metadata, h_clock);
SAME(FirmwareVersion, drm_query_firmware_version, build);
SAME(AttributeState, drm_attribute_state, state);
SAME(ResourceInfo, drm_get_resource_info, npu_task_max);
SAME(ResourceInfo, drm_get_resource_info, npu_task_curr);
SAME(HwctxSummary, drm_query_hwctx, pid);
SAME(GetArray, drm_get_array, num_element);
SAME(HwctxEntry, drm_hwctx_entry, heap_usage);
SAME(HwctxEntry, drm_hwctx_entry, txn_op_idx);
SAME(BoUsage, drm_bo_usage, heap_usage);

#define EQUAL(ours, theirs) static_assert(uint64_t{ours} == uint64_t{theirs})

EQUAL(kIoctlCreateHwctx, DRM_IOCTL_AMDXDNA_CREATE_HWCTX);
EQUAL(kIoctlDestroyHwctx, DRM_IOCTL_AMDXDNA_DESTROY_HWCTX);
EQUAL(kIoctlConfigHwctx, DRM_IOCTL_AMDXDNA_CONFIG_HWCTX);
EQUAL(kIoctlCreateBo, DRM_IOCTL_AMDXDNA_CREATE_BO);
EQUAL(kIoctlGetBoInfo, DRM_IOCTL_AMDXDNA_GET_BO_INFO);
EQUAL(kIoctlSyncBo, DRM_IOCTL_AMDXDNA_SYNC_BO);
EQUAL(kIoctlExecCmd, DRM_IOCTL_AMDXDNA_EXEC_CMD);
EQUAL(kIoctlGetInfo, DRM_IOCTL_AMDXDNA_GET_INFO);
EQUAL(kIoctlSetState, DRM_IOCTL_AMDXDNA_SET_STATE);
EQUAL(kIoctlGetArray, DRM_IOCTL_AMDXDNA_GET_ARRAY);
EQUAL(kBoShare, AMDXDNA_BO_SHARE);
EQUAL(kBoDevHeap, AMDXDNA_BO_DEV_HEAP);
EQUAL(kBoDev, AMDXDNA_BO_DEV);
EQUAL(kBoCmd, AMDXDNA_BO_CMD);
EQUAL(kQueryAieMetadata, DRM_AMDXDNA_QUERY_AIE_METADATA);
EQUAL(kQueryHwContexts, DRM_AMDXDNA_QUERY_HW_CONTEXTS);
EQUAL(kQueryFirmwareVersion, DRM_AMDXDNA_QUERY_FIRMWARE_VERSION);
EQUAL(kQueryResourceInfo, DRM_AMDXDNA_QUERY_RESOURCE_INFO);
EQUAL(kArrayHwContexts, DRM_AMDXDNA_HW_CONTEXT_ALL);
EQUAL(kArrayBoUsage, DRM_AMDXDNA_BO_USAGE);

#endif

TEST(QueryTest, RetriesAnInterruptedQuery) {
  int calls = 0;
  const auto driver = [&](int, unsigned long code, void* argument) {
    errno = EINTR;
    if (code != kIoctlGetInfo || ++calls == 1) return -1;
    *reinterpret_cast<ResourceInfo*>(
        static_cast<GetInfo*>(argument)->buffer) = {.npu_task_max = 16,
                                                    .npu_task_curr = 3};
    return 0;
  };
  const auto usage = QueryContextUsage(driver, 3);
  EXPECT_TRUE(usage.ok());
  EXPECT_EQ(usage.value.limit, 16u);
  EXPECT_EQ(usage.value.used, 3u);
}

TEST(QueryTest, SparesAnOldKernelsLogAQuestionThatItWouldRefuse) {
  const auto old_driver = [](int, unsigned long code, void* argument) {
    EXPECT_EQ(code, kIoctlVersion);
    static_cast<DrmVersion*>(argument)->minor = 1;
    return 0;
  };
  EXPECT_TRUE(QueryContextUsage(old_driver, 3).unsupported());
}

TEST(QueryTest, TellsAnOldDriverFromABadDescriptor) {
  const auto old_driver = [](int, unsigned long, void*) {
    errno = EOPNOTSUPP;
    return -1;
  };
  EXPECT_TRUE(QueryContextUsage(old_driver, 3).unsupported());
  EXPECT_EQ(QueryArrayShape(ioctl, -1).error, EBADF);
}

}  // namespace
}  // namespace npud::amdxdna
