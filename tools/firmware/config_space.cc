#include "tools/firmware/config_space.h"

#include "tools/firmware/wire.h"

namespace npud::firmware {
namespace {

constexpr uint16_t kVendor = 0x1022;
constexpr uint32_t kCommand = 0x04;
constexpr uint32_t kIommuBarRegister = 0x10 + 4 * kIommuBar;
// Where the capabilities are.
constexpr uint32_t kExpress = 0x50;
constexpr uint32_t kMsix = 0xa0;
constexpr uint32_t kAts = 0x100;
constexpr uint32_t kPasid = 0x110;
constexpr uint32_t kPageRequests = 0x120;

constexpr uint32_t ExtendedHeader(uint32_t id, uint32_t next) {
  return id | 1 << 16 | next << 20;
}

}  // namespace

ConfigSpace::ConfigSpace(const Part& part) {
  constexpr uint32_t kHasCapabilities = 0x10 << 16;
  constexpr uint32_t kSignalProcessorClass = 0x1180 << 16;
  Define(0, Pack(kVendor, part.device_id, kHasCapabilities,
                 kSignalProcessorClass | part.revision));
  Define(0x2c, Pack(kVendor, part.device_id));
  Define(0x34, Words({kExpress}));
  AllowWrites(kCommand, 2);
  AllowWrites(kIommuBarRegister, 4);

  // An endpoint of version 2. PASID needs its end-end TLP prefixes.
  Define(kExpress, Words({0x10 | kMsix << 8 | 2 << 16, 0x8000}));
  Define(kExpress + 0x24, Words({3 << 21}));
  AllowWrites(kExpress + 0x08, 2);
  AllowWrites(kExpress + 0x28, 2);

  Define(kMsix,
         Words({0x11 | (kVectors - 1) << 16, kMsixBar, 0x1000 | kMsixBar}));

  Define(kAts, Words({ExtendedHeader(0x0f, kPasid), 0x20}));
  AllowWrites(kAts + 6, 2);
  Define(kPasid, Words({ExtendedHeader(0x1b, kPageRequests), 16 << 8}));
  AllowWrites(kPasid + 6, 2);
  // Never used, but without it Linux 6.18 binds no address space.
  Define(kPageRequests, Words({ExtendedHeader(0x13, 0), 0x8100U << 16, 32}));
  AllowWrites(kPageRequests + 4, 1);
  AllowWrites(kPageRequests + 12, 4);

  AllowWrites(kControlsOffset, sizeof(Controls));
}

void ConfigSpace::Define(uint32_t offset, const std::string& bytes) {
  bytes_.replace(offset, bytes.size(), bytes);
}

void ConfigSpace::AllowWrites(uint32_t offset, uint32_t size) {
  while (size-- > 0) writable_.set(offset++);
}

char& ConfigSpace::At(uint64_t offset) {
  const uint64_t control = offset - kControlsOffset;
  return control < sizeof(Controls)
             ? reinterpret_cast<char*>(&controls_)[control]
             : bytes_[offset];
}

std::string ConfigSpace::Read(uint64_t offset, uint64_t size) const {
  std::string all = bytes_;
  all.replace(kControlsOffset, sizeof(Controls), Pack(controls_));
  return offset < kSize ? all.substr(offset, size) : "";
}

void ConfigSpace::Write(uint64_t offset, std::string_view bytes) {
  for (const char byte : bytes) {
    if (offset < kSize && writable_[offset]) At(offset) = byte;
    ++offset;
  }
}

std::optional<uint32_t> ConfigSpace::iommu_address() const {
  constexpr uint16_t kMemoryEnabled = 2;
  const auto address = Unpack<uint32_t>(bytes_, kIommuBarRegister);
  if (address == 0 ||
      (Unpack<uint16_t>(bytes_, kCommand) & kMemoryEnabled) == 0) {
    return std::nullopt;
  }
  return address;
}

}  // namespace npud::firmware
