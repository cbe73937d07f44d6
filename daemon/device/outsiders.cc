#include "daemon/device/outsiders.h"

#include <algorithm>
#include <limits>
#include <optional>

namespace npud::daemon {
namespace {

constexpr absl::Duration kWhileWaitedFor = absl::Milliseconds(200);
// Well within the driver's 5 s until it suspends.
constexpr absl::Duration kWhileInUse = absl::Seconds(1);
// Lets the NPU sleep most of the time, yet finds silent firmware within 30 s.
constexpr absl::Duration kBesidePrograms = absl::Seconds(20);
// A creation takes longer than this, and a count waits for it to end.
constexpr absl::Duration kWhileWatched = absl::Milliseconds(2);
// Often enough to see any test, and too seldom to disturb a benchmark.
constexpr absl::Duration kBesideExclusive = absl::Milliseconds(50);
// The estimate dips while a program has destroyed a context and not yet said
// so.
constexpr absl::Duration kLongestDip = absl::Seconds(2);

}  // namespace

bool Outsiders::BesideExclusive() const {
  return std::ranges::any_of(
      core_.ledger().reservations, [](const auto& entry) {
        return entry.second.exclusive && !entry.second.probe;
      });
}

absl::Time Outsiders::Due() const {
  if (!watched()) return RoutineDue();
  const absl::Duration pause = risky_              ? kWhileInUse
                               : BesideExclusive() ? kBesideExclusive
                                                   : kWhileWatched;
  return std::min(RoutineDue(), counted_at_ + pause);
}

absl::Time Outsiders::RoutineDue() const {
  if (doubted_) return absl::InfinitePast();
  if (count_ > 0 && !core_.queue().empty())
    return counted_at_ + kWhileWaitedFor;
  const core::Ledger& ledger = core_.ledger();
  const bool wants_awake =
      ledger.Pins() > 0 ||
      (ledger.ExclusiveTenant() &&
       std::ranges::any_of(ledger.slots, [](const auto& entry) {
         return entry.second.kind == core::Kind::kCached;
       }));
  const bool in_use = core_.grants() != grants_at_count_ ||
                      !ledger.leases.empty() || !core_.queue().empty() ||
                      wants_awake;
  if (in_use) return counted_at_ + kWhileInUse;
  return ledger.HasCommands() ? counted_at_ + kBesidePrograms
                              : absl::InfiniteFuture();
}

void Outsiders::Observe() {
  using State = core::Slot::State;
  const core::Ledger& ledger = core_.ledger();
  int certain = 0;
  // A program that the gate cannot reach may be using its reservation.
  int possible = ledger.Used();
  for (const auto& [id, slot] : ledger.slots) {
    certain += slot.state == State::kLive ? 1 : 0;
    possible -= slot.state < State::kCreating ? 1 : 0;
  }
  fewest_own_ = std::min(fewest_own_, certain);
  most_own_ = std::max(most_own_, possible);
}

void Outsiders::BeginCount(absl::Time now) {
  doubted_ = false;
  counted_at_ = now;
  grants_at_count_ = core_.grants();
  fewest_own_ = std::numeric_limits<int>::max();
  most_own_ = 0;
  Observe();
}

void Outsiders::EndCount(int contexts_on_device, std::optional<int> named) {
  Observe();
  const int gone = std::max(0, named_ - named.value_or(named_));
  const int at_least = contexts_on_device - most_own_;
  // The list follows the count, which may still include those that have gone.
  known_ = std::max({0, known_ - gone, std::min(known_, at_least)});
  count_ = std::max(
      0, std::clamp(count_ - gone, at_least, contexts_on_device - fewest_own_));
  count_ = std::max(count_, named.value_or(0));
  named_ = named.value_or(std::min(named_, count_));
  as_of_ = counted_at_;
  created_ += std::max(0, count_ - known_);
  if (count_ >= known_ || as_of_ > confirmed_at_ + kLongestDip) {
    known_ = count_;
    confirmed_at_ = as_of_;
  }
  known_ = std::min(known_, std::max(contexts_on_device, count_));
}

}  // namespace npud::daemon
