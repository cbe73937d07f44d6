#include "daemon/scheduler/hog_limit.h"

#include <algorithm>
#include <utility>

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
  Holder* oldest = nullptr;
  absl::Time since = absl::InfiniteFuture();
  for (const auto& [id, hold] : arbiter_.holds().all()) {
    if (DueOf(id, hold) > now || hold.holding_since >= since) continue;
    oldest = arbiter_.FindHolder(id);
    since = hold.holding_since;
  }
  if (oldest != nullptr) {
    last_ended_ = now;
    oldest->End({.text = absl::StrCat(
                     "ended, because it kept others waiting after it had held "
                     "the NPU for npud's max-hold of ",
                     absl::FormatDuration(limit_),
                     "; if it needs longer, ask npud's administrator")});
  }
  Plan();
}

}  // namespace npud::daemon
