#include "daemon/scheduler/hog_limit.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"

namespace npud::daemon {

HogLimit::HogLimit(EventLoop& loop, Arbiter& arbiter, absl::Duration limit)
    : loop_(loop), arbiter_(arbiter), limit_(limit) {
  arbiter.holds().OnUpdate([this] { Plan(); });
}

void HogLimit::set_limit(absl::Duration limit) {
  limit_ = limit;
  Plan();
}

// Twice the time after which an idle program is swapped out.
absl::Duration HogLimit::Grace() const {
  return std::min(limit_, 2 * core::kDefaultIdleAfter);
}

absl::Time HogLimit::DueOf(core::HolderId id, const Hold& hold) const {
  const Holder* holder = arbiter_.FindHolder(id);
  if (hold.now.ending || holder->end_order()) return absl::InfiniteFuture();
  return std::max({hold.holding_since + limit_, hold.blocking_since + Grace(),
                   last_ended_ + Grace()});
}

void HogLimit::Plan() {
  absl::Time due = absl::InfiniteFuture();
  for (const auto& [id, hold] : arbiter_.holds().all())
    due = std::min(due, DueOf(id, hold));
  due_ = loop_.At(due, [this] { EndOldest(); });
}

void HogLimit::EndOldest() {
  const absl::Time now = loop_.Now();
  std::vector<std::pair<core::HolderId, const Hold*>> due;
  for (const auto& [id, hold] : arbiter_.holds().all()) {
    if (DueOf(id, hold) <= now) due.emplace_back(id, &hold);
  }
  std::ranges::stable_sort(
      due, {}, [](const auto& entry) { return entry.second->holding_since; });
  for (const auto& [id, hold] : due) {
    if (hold->tenant != due.front().second->tenant) continue;
    last_ended_ = now;
    arbiter_.FindHolder(id)->End(
        {.text =
             absl::StrCat("ended, because it kept others waiting after it "
                          "had held the NPU for npud's max-hold of ",
                          absl::FormatDuration(limit_),
                          "; if it needs longer, ask npud's administrator")});
  }
  Plan();
}

}  // namespace npud::daemon
