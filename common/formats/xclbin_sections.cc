#include "common/formats/xclbin_sections.h"

#include <map>
#include <optional>

#include "common/base/status_macros.h"
#include "common/formats/bytes.h"
#include "common/formats/message.h"

namespace npud::formats {
namespace {

constexpr size_t kLengthAt = 304;
constexpr size_t kUuidAt = 416;
constexpr size_t kUuidBytes = 16;
constexpr size_t kSectionCountAt = 448;
constexpr size_t kSectionTableAt = 456;
constexpr size_t kSectionEntryBytes = 40;
constexpr size_t kHeaderBytes = kSectionTableAt + kSectionEntryBytes;
constexpr uint32_t kMaxSections = 10000;  // XRT's limit.
// XRT makes room for every argument up to the highest that is connected.
constexpr uint32_t kMaxArgumentIndex = 4095;

enum SectionKind : uint8_t {
  kXml = 2,
  kBanks = 6,
  kConnections = 7,
  kUnits = 8,
  kGroupBanks = 26,
  kGroupConnections = 27,
  kPartition = 32,
};

// A section that is a 32-bit count and then entries of one size.
struct TableLayout {
  const char* name;
  size_t first_at;
  size_t entry_bytes;
  uint32_t max_entries;
  std::optional<size_t> name_at;  // A C string that fills the entry's end.
};
constexpr TableLayout kBankTable = {"MEM_TOPOLOGY", 8, 40, 1024, 24};
constexpr TableLayout kUnitTable = {"IP_LAYOUT", 8, 80, 1024, 16};
constexpr TableLayout kConnectionTable = {"CONNECTIVITY", 4, 12, 65536};

using SectionMap = std::map<uint32_t, std::string_view>;
using Table = std::vector<std::string_view>;

absl::Status CheckLength(std::string_view bytes) {
  const uint64_t stated = bytes.size() < kHeaderBytes
                              ? kHeaderBytes
                              : Load<uint64_t>(bytes, kLengthAt);
  if (stated == bytes.size()) return absl::OkStatus();
  return Refuse(
      "the xclbin is ", stated > bytes.size() ? "truncated" : "damaged",
      ": its header ", bytes.size() < kHeaderBytes ? "alone takes " : "states ",
      stated, " bytes, but there are ", bytes.size(),
      "; build or copy it again");
}

// Like XRT, keeps the first section of each kind.
absl::StatusOr<SectionMap> ReadSectionTable(std::string_view bytes) {
  const auto count = Load<uint32_t>(bytes, kSectionCountAt);
  if (count > kMaxSections ||
      !Holds(bytes, kHeaderBytes, count * kSectionEntryBytes)) {
    return DamagedXclbin(Cat("it claims ", count, " sections"));
  }
  SectionMap sections;
  for (uint32_t i = 0; i < count; ++i) {
    const size_t entry = kSectionTableAt + i * kSectionEntryBytes;
    const auto offset = Load<uint64_t>(bytes, entry + 24);
    const auto size = Load<uint64_t>(bytes, entry + 32);
    if (!Holds(bytes, offset, size)) {
      return DamagedXclbin(Cat("section ", i, " (", size, " bytes at ", offset,
                               ") lies outside its ", bytes.size(), " bytes"));
    }
    sections.emplace(Load<uint32_t>(bytes, entry), bytes.substr(offset, size));
  }
  return sections;
}

absl::StatusOr<Table> ReadTable(const SectionMap& sections, SectionKind kind,
                                const TableLayout& layout) {
  const auto found = sections.find(kind);
  if (found == sections.end()) {
    return DamagedXclbin(Cat("it has no ", layout.name, " section"));
  }
  const std::string_view section = found->second;
  const auto count = Load<uint32_t>(section, 0);
  if (count > layout.max_entries ||
      !Holds(section, layout.first_at, count * layout.entry_bytes)) {
    return DamagedXclbin(Cat(layout.name, " claims ", count, " entries in ",
                             section.size(), " bytes"));
  }
  Table table;
  for (uint32_t i = 0; i < count; ++i) {
    table.push_back(section.substr(layout.first_at + i * layout.entry_bytes,
                                   layout.entry_bytes));
    if (layout.name_at &&
        table.back().find('\0', *layout.name_at) == std::string_view::npos) {
      return DamagedXclbin(
          Cat("the name of entry ", i, " in ", layout.name, " has no end"));
    }
  }
  return table;
}

// XRT takes a group section in place of the plain one, unless xrt.ini says not
// to. `grouped` chooses between the two readings.
absl::StatusOr<std::set<std::pair<uint32_t, uint32_t>>> ReadConnections(
    const SectionMap& sections, size_t units, bool grouped) {
  const auto choose = [&](SectionKind plain, SectionKind group) {
    const bool use_group =
        sections.contains(group) && (grouped || !sections.contains(plain));
    return use_group ? group : plain;
  };
  NPUD_ASSIGN_OR_RETURN(
      const Table banks,
      ReadTable(sections, choose(kBanks, kGroupBanks), kBankTable));
  NPUD_ASSIGN_OR_RETURN(
      const Table connections,
      ReadTable(sections, choose(kConnections, kGroupConnections),
                kConnectionTable));
  std::set<std::pair<uint32_t, uint32_t>> connected;
  for (const std::string_view entry : connections) {
    const auto argument = Load<uint32_t>(entry, 0);
    const auto unit = Load<uint32_t>(entry, 4);
    const auto bank = Load<uint32_t>(entry, 8);
    if (argument > kMaxArgumentIndex || unit >= units || bank >= banks.size()) {
      return DamagedXclbin(
          Cat("CONNECTIVITY joins argument ", static_cast<int32_t>(argument),
              " of compute unit ", static_cast<int32_t>(unit), " (of ", units,
              ") to memory bank ", static_cast<int32_t>(bank), " (of ",
              banks.size(), ")"));
    }
    connected.emplace(unit, argument);
  }
  return connected;
}

}  // namespace

absl::Status DamagedXclbin(std::string_view detail) {
  return Refuse("the xclbin is damaged: ", detail, "; build or copy it again");
}

absl::StatusOr<XclbinSections> ReadXclbinSections(std::string_view untrusted) {
  NPUD_RETURN_IF_ERROR(CheckLength(untrusted));
  NPUD_ASSIGN_OR_RETURN(SectionMap sections, ReadSectionTable(untrusted));
  if (!sections.contains(kPartition)) {
    return Refuse(
        "the xclbin is not for an NPU: it has no AIE_PARTITION section; build "
        "the design for npu1 or npu2");
  }
  if (!sections.contains(kXml)) {
    return DamagedXclbin("it has no EMBEDDED_METADATA section");
  }
  XclbinSections result = {.uuid = untrusted.substr(kUuidAt, kUuidBytes),
                           .xml = sections[kXml],
                           .partition = sections[kPartition]};
  NPUD_ASSIGN_OR_RETURN(const Table units,
                        ReadTable(sections, kUnits, kUnitTable));
  for (std::string_view unit : units) {
    unit.remove_prefix(*kUnitTable.name_at);
    result.units.push_back(unit.substr(0, unit.find('\0')));
  }
  NPUD_RETURN_IF_ERROR(
      ReadConnections(sections, units.size(), /*grouped=*/false).status());
  NPUD_ASSIGN_OR_RETURN(result.connected,
                        ReadConnections(sections, units.size(),
                                        /*grouped=*/true));
  return result;
}

}  // namespace npud::formats
