// Finds the shim DMA transfers that an instruction stream starts. Only shim DMA
// reaches host memory, so these are all that the stream itself does to buffers.
//
// Needs only the C++ standard library, because npusim loads it into every
// process. Any bytes are safe to pass. All functions are thread-safe.

#ifndef NPUD_COMMON_FORMATS_SHIM_DMA_H_
#define NPUD_COMMON_FORMATS_SHIM_DMA_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace npud::formats {

// The array sees host memory shifted up by this much.
inline constexpr uint64_t kHostAddressShift = 0x80000000;
// Who adds that shift depends on the instructions' form. XRT adds it for every
// buffer of an ELF, and firmware for every buffer of a sequence. For a raw
// transaction firmware adds it for only this many, and the stream for the rest.
inline constexpr uint32_t kBuffersShiftedByFirmware = 5;

// Which words one execution of a descriptor moves. Everything counts 4-byte
// words. Word n lies at
//   (n % wrap0) * stride0 + (n / wrap0 % wrap1) * stride1
//       + n / (wrap0 * wrap1) * stride2,
// where a wrap of 0 makes its dimension the outermost. Each execution is moved
// by iteration * iteration_stride and then advances `iteration`, which wraps.
struct Geometry {
  uint32_t length = 0;
  uint32_t wrap0 = 0;
  uint32_t stride0 = 1;
  uint32_t wrap1 = 0;
  uint32_t stride1 = 1;
  uint32_t stride2 = 1;
  uint32_t iteration = 0;  // Below `iterations`.
  uint32_t iterations = 1;
  uint32_t iteration_stride = 1;
};

// What happens to the host's memory.
enum class Direction { kRead, kWrite };

// One descriptor of a started task. A chain gives one transfer per descriptor.
struct ShimTransfer {
  Direction direction = Direction::kRead;
  uint32_t column = 0;
  uint32_t channel = 0;
  uint32_t descriptor = 0;
  // Where in the stream the descriptor's first word was written. Empty if the
  // stream never wrote it, and then `geometry` and `address` mean nothing.
  std::optional<size_t> written_at;
  // The same for the low word of its address, which relocations refer to.
  std::optional<size_t> address_written_at;
  // The buffer that a patch bound the descriptor to, counted from 0, and the
  // byte offset as the patch states it; see BufferOffset.
  std::optional<uint64_t> buffer;
  uint64_t offset = 0;
  // The descriptor's own 48-bit address field. In the ELF flows XRT has put the
  // host address plus kHostAddressShift there.
  uint64_t address = 0;
  Geometry geometry;
  // A value from the scratchpad has changed its descriptor.
  bool updated = false;
  uint32_t executions = 1;  // The task's repeats, plus one.
};

// `offset` without the kHostAddressShift that a raw transaction has to add.
uint64_t BufferOffset(const ShimTransfer& transfer);

// The bytes from the transfer's start to the end of the furthest word that it
// moves. Takes constant time.
uint64_t Extent(const ShimTransfer& transfer);

// Calls `visit` for each contiguous run, in the order in which the data moves,
// until it returns false. Offsets count bytes from the transfer's start. One
// transfer can have 2^40 runs, so bound the work if the stream is untrusted.
void ForEachRun(
    const ShimTransfer& transfer,
    const std::function<bool(uint64_t offset, uint64_t bytes)>& visit);

struct TransactionHeader {
  uint8_t major = 0;
  uint8_t minor = 0;
  uint8_t device = 0;  // 3 is npu1; 4, 8 and 9 are npu2.
  uint8_t columns = 0;
  uint32_t operations = 0;
  uint32_t bytes = 0;  // As stated; the header is included.
};

// The header, if `stream` begins like a transaction of version 0.1 or 1.0.
std::optional<TransactionHeader> ReadTransactionHeader(std::string_view stream);

// Whether that header is plausible. A DPU sequence can begin with what looks
// like one, but then states no columns, or too few rows for a core.
bool IsTransaction(std::string_view stream);

// Whether `stream` begins with the preamble of a legacy sequence.
bool HasLegacyPreamble(std::string_view stream);

struct WalkResult {
  enum class End {
    kComplete,
    kUnknownOperation,  // Its length is unknown too, so the rest is unseen.
    kDamaged,
  };
  End end = End::kComplete;
  std::string detail;  // Why the walk stopped early, and at which byte.
  uint32_t operations = 0;
  // Where the stream holds the low word of a shim descriptor's address, whether
  // or not it goes on to start that descriptor, or of a scratchpad's.
  std::vector<size_t> address_words;
  // The first opcode that was skipped without being understood.
  std::optional<uint8_t> skipped_opcode;
  bool loads_pdi = false;
  bool reads_scratchpad = false;
  // It adds values from a scratchpad to a shim's registers.
  bool updates_registers = false;
  // A patch names something other than a shim descriptor's address.
  bool patches_elsewhere = false;
};

using TransferVisitor = std::function<void(const ShimTransfer&)>;

// Calls `visit` for each transfer, in the order in which the stream starts
// them, in time linear in the stream. Bytes past the header's stated size are
// ignored.
WalkResult WalkTransaction(std::string_view stream,
                           const TransferVisitor& visit);

// Returns the values in a scratchpad. Those that it leaves out are 0.
using ScratchpadReader =
    std::function<std::string_view(uint64_t address, uint32_t bytes)>;

// WalkTransaction for one run, whose scratchpad can move the transfers.
WalkResult WalkWithScratchpad(std::string_view stream,
                              const ScratchpadReader& read,
                              const TransferVisitor& visit);

// The same for a legacy or bare DPU sequence, which ends where `stream` does.
WalkResult WalkSequence(std::string_view stream, const TransferVisitor& visit);

}  // namespace npud::formats

#endif  // NPUD_COMMON_FORMATS_SHIM_DMA_H_
