#include "daemon/device/failure_tally.h"

#include <algorithm>

namespace npud::daemon {
namespace {

constexpr size_t kEnough = 4;
// Fewer than that, so that one user is never enough.
constexpr int kMostOfAUser = 2;
constexpr absl::Duration kMemory = absl::Minutes(2);

}  // namespace

bool FailureTally::Add(uid_t user, const std::string& design, absl::Time now) {
  // Trying a bad design again proves nothing more.
  std::erase_if(failures_, [&](const Failure& f) {
    return now - f.time > kMemory || (f.user == user && f.design == design);
  });
  if (user != kNobody &&
      std::ranges::count(failures_, user, &Failure::user) == kMostOfAUser) {
    failures_.erase(std::ranges::find(failures_, user, &Failure::user));
  }
  failures_.push_back({user, design, now});
  // Many users may try the same bad design.
  const bool unrelated = std::ranges::any_of(
      failures_, [&](const Failure& f) { return f.design != design; });
  if (failures_.size() < kEnough || !unrelated) return false;
  Clear();
  return true;
}

}  // namespace npud::daemon
