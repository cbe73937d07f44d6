#include "daemon/executor/executor.h"

#include <algorithm>

namespace npud::daemon {

std::shared_ptr<const Executor::Membership> Executor::Join(const Owner& owner) {
  const bool shared = !owner.share_group.empty();
  auto entry = std::ranges::find_if(entries_, [&](const Entry& e) {
    return shared && e.owner.user() == owner.user() &&
           e.owner.share_group == owner.share_group;
  });
  if (entry == entries_.end()) {
    const Owner name = shared ? Owner{.uid = owner.uid,
                                      .share_group = owner.share_group,
                                      .container = owner.container}
                              : owner;
    entry = entries_.insert(
        entries_.end(), {name, environment_.arbiter.NewTenant(),
                         std::make_unique<Domain>(environment_, name,
                                                  [this] { SweepSoon(); })});
  }
  if (auto members = entry->members.lock()) return members;
  std::shared_ptr<const Membership> members(
      new Membership{*entry->domain, entry->tenant},
      [this, shared](const Membership* last) {
        if (!shared) last->domain.Close();
        delete last;
        SweepSoon();
      });
  entry->members = members;
  return members;
}

void Executor::SweepSoon() {
  sweep_ = environment_.loop.Soon([this] {
    std::erase_if(entries_, [](const Entry& entry) {
      return entry.members.expired() && entry.domain->empty();
    });
  });
}

}  // namespace npud::daemon
