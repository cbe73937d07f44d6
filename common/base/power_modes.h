// The names of the NPU's power modes. A mode is its number in the driver.

#ifndef NPUD_COMMON_BASE_POWER_MODES_H_
#define NPUD_COMMON_BASE_POWER_MODES_H_

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

namespace npud {

inline constexpr std::array kPowerModes = {"default", "low", "medium", "high",
                                           "turbo"};

// Empty for a number that only a later driver knows.
constexpr const char* PowerModeName(uint32_t mode) {
  return mode < kPowerModes.size() ? kPowerModes[mode] : "";
}

constexpr std::optional<uint8_t> PowerModeNamed(std::string_view name) {
  for (size_t mode = 0; mode < kPowerModes.size(); ++mode) {
    if (name == kPowerModes[mode]) return static_cast<uint8_t>(mode);
  }
  return std::nullopt;
}

}  // namespace npud

#endif  // NPUD_COMMON_BASE_POWER_MODES_H_
