#include "common/formats/xclbin_partition.h"

#include "common/base/status_macros.h"
#include "common/formats/bytes.h"
#include "common/formats/message.h"
#include "common/formats/xclbin_sections.h"

namespace npud::formats {
namespace {

constexpr size_t kHeaderBytes = 184;
constexpr size_t kNameAt = 4;
constexpr size_t kWidthAt = 32;
constexpr size_t kStartColumnsAt = 40;
constexpr size_t kPdisAt = 120;
constexpr size_t kPdiBytes = 96;
constexpr size_t kPdiImageAt = 16;
constexpr size_t kPdiGroupsAt = 24;
constexpr size_t kGroupBytes = 96;
constexpr size_t kGroupKernelsAt = 16;
constexpr uint32_t kNpu1Columns = 5;

// Resolves the section's (count, offset) pairs and name offsets.
class Reader {
 public:
  explicit Reader(std::string_view section)
      : section_(section),
        unclaimed_(section.size()),
        names_end_(section.rfind('\0') + 1) {}

  // Arrays that overlap would multiply our time and XRT's memory, so together
  // they may be no larger than the section.
  absl::StatusOr<std::string_view> Array(std::string_view holder, size_t at,
                                         size_t element_bytes,
                                         std::string_view what) {
    const uint64_t size = Load<uint32_t>(holder, at) * element_bytes;
    const uint64_t offset = Load<uint32_t>(holder, at + kWordBytes);
    if (!Holds(section_, offset, size) || size > unclaimed_) {
      return DamagedXclbin(Cat("AIE_PARTITION has no room for ", what, " (",
                               size, " bytes at ", offset, " of ",
                               section_.size(), ")"));
    }
    unclaimed_ -= size;
    return section_.substr(offset, size);
  }

  absl::Status CheckName(std::string_view holder, size_t at) const {
    if (Load<uint32_t>(holder, at) < names_end_) return absl::OkStatus();
    return DamagedXclbin("a name in AIE_PARTITION lies outside the section");
  }

 private:
  std::string_view section_;
  size_t unclaimed_;
  size_t names_end_;
};

// The compilers' start-up code differs between the generations from its first
// byte. A PDI loads it with a block write in its list of commands, the CDO.
std::optional<Generation> GuessFromCoreProgram(std::string_view pdi) {
  constexpr size_t kCdoAt = 336;
  constexpr uint32_t kCdoMagic = 0x004F4443;
  constexpr uint32_t kBlockWrite = 0x105;
  constexpr uint32_t kLongCommand = 255;
  constexpr uint32_t kProgramMemory = 0x20000;
  constexpr uint32_t kFirstCoreRow = 2;
  if (Load<uint32_t>(pdi, kCdoAt + kWordBytes) != kCdoMagic)
    return std::nullopt;
  for (uint64_t at = kCdoAt + 5 * kWordBytes; at < pdi.size();) {
    const auto command = Load<uint32_t>(pdi, at);
    at += kWordBytes;
    uint64_t words = Bits(command, 16, 8);
    if (words == kLongCommand) {
      words = Load<uint32_t>(pdi, at);
      at += kWordBytes;
    }
    const auto address = Load<uint32_t>(pdi, at + kWordBytes);
    if (Bits(command, 0, 16) == kBlockWrite &&
        Bits(address, 0, 20) == kProgramMemory &&
        Bits(address, 20, 5) >= kFirstCoreRow) {
      const auto first = Load<uint8_t>(pdi, at + 2 * kWordBytes);
      if (first == 0x15 || first == 0x43) return Generation::kNpu1;
      if (first == 0x04 || first == 0x44) return Generation::kNpu2;
      break;
    }
    at += words * kWordBytes;
  }
  return std::nullopt;
}

absl::Status ReadPdi(Reader& reader, std::string_view pdi,
                     Partition& partition) {
  NPUD_ASSIGN_OR_RETURN(const std::string_view image,
                        reader.Array(pdi, kPdiImageAt, 1, "a PDI"));
  NPUD_ASSIGN_OR_RETURN(
      std::string_view groups,
      reader.Array(pdi, kPdiGroupsAt, kGroupBytes, "a PDI's groups"));
  if (!partition.likely_generation) {
    partition.likely_generation = GuessFromCoreProgram(image);
  }
  for (; !groups.empty(); groups.remove_prefix(kGroupBytes)) {
    NPUD_RETURN_IF_ERROR(reader.CheckName(groups, 0));
    NPUD_ASSIGN_OR_RETURN(std::string_view ids,
                          reader.Array(groups, kGroupKernelsAt,
                                       sizeof(uint64_t), "a PDI's kernel ids"));
    if (image.empty() && !ids.empty()) return DamagedXclbin("a PDI is empty");
    for (; !ids.empty(); ids.remove_prefix(sizeof(uint64_t))) {
      const auto id = Load<uint64_t>(ids, 0);
      if (id <= UINT16_MAX) partition.kernel_ids.insert(id);
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Partition> ReadPartition(std::string_view section) {
  if (section.size() < kHeaderBytes) {
    return DamagedXclbin(Cat("AIE_PARTITION has ", section.size(),
                             " bytes, too few for its header"));
  }
  Partition partition = {.columns = Load<uint16_t>(section, kWidthAt)};
  if (partition.columns == 0) return DamagedXclbin("it asks for 0 columns");
  if (partition.columns > kNpu1Columns) {
    partition.likely_generation = Generation::kNpu2;
  }
  Reader reader(section);
  NPUD_RETURN_IF_ERROR(reader.CheckName(section, kNameAt));
  NPUD_RETURN_IF_ERROR(reader
                           .Array(section, kStartColumnsAt, sizeof(uint16_t),
                                  "its start columns")
                           .status());
  NPUD_ASSIGN_OR_RETURN(std::string_view pdis,
                        reader.Array(section, kPdisAt, kPdiBytes, "its PDIs"));
  for (; !pdis.empty(); pdis.remove_prefix(kPdiBytes)) {
    NPUD_RETURN_IF_ERROR(ReadPdi(reader, pdis, partition));
  }
  return partition;
}

}  // namespace npud::formats
