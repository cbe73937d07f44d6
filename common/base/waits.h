// The reasons for which a request waits in the queue, and the words for each.

#ifndef NPUD_COMMON_BASE_WAITS_H_
#define NPUD_COMMON_BASE_WAITS_H_

#include <array>
#include <cstddef>
#include <optional>
#include <string_view>

namespace npud {

enum class Wait {
  kDevice,     // The NPU to be ready: it is sick, draining or being opened.
  kSlot,       // A context to be evicted or swapped out.
  kHeadroom,   // Slots that are not firm, pinned or reserved.
  kTenancy,    // A command or domain to leave, under max-tenants.
  kExclusive,  // An exclusive user to finish, or the NPU to empty for one.
  kTurn,       // Another creation to end.
  kDriver,     // The driver, which refused a creation that npud had room for.
  kStopped,    // Its own process, which does not answer.
};

struct WaitWords {
  Wait wait;
  // In the protocol, JSON, metrics and logs. These are released.
  const char* name;
  // For people, after "waits for". They repeat the name, so that a wait can be
  // recognised everywhere.
  const char* words;
};

inline constexpr auto kWaits = std::to_array<WaitWords>({
    {Wait::kDevice, "device", "the device"},
    {Wait::kSlot, "slot", "a free slot"},
    {Wait::kHeadroom, "headroom", "headroom"},
    {Wait::kTenancy, "tenancy", "a tenant to leave"},
    {Wait::kExclusive, "exclusive", "an exclusive user"},
    {Wait::kTurn, "turn", "its turn to create"},
    {Wait::kDriver, "driver", "room in the driver"},
    {Wait::kStopped, "stopped", "its stopped process"},
});

static_assert(
    [] {
      size_t index = 0;
      for (const WaitWords& row : kWaits) {
        if (row.wait != static_cast<Wait>(index++)) return false;
      }
      return kWaits.back().wait == Wait::kStopped;
    }(),
    "kWaits has a row for each Wait, in order");

constexpr const char* WaitName(Wait wait) {
  return kWaits[static_cast<size_t>(wait)].name;
}

// `exclusive` says that the waiter itself wants the NPU alone.
constexpr const char* WaitInWords(Wait wait, bool exclusive) {
  if (wait == Wait::kExclusive && exclusive) return "exclusive access";
  return kWaits[static_cast<size_t>(wait)].words;
}

// Nothing for a name that only a later release knows.
constexpr std::optional<Wait> WaitNamed(std::string_view name) {
  for (const WaitWords& row : kWaits) {
    if (name == row.name) return row.wait;
  }
  return std::nullopt;
}

}  // namespace npud

#endif  // NPUD_COMMON_BASE_WAITS_H_
