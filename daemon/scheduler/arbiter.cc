#include "daemon/scheduler/arbiter.h"

#include <algorithm>

namespace npud::daemon {
namespace {

constexpr std::string_view kContainerCommand = "container-";

}  // namespace

std::string CommandOf(const UserId& user, std::string_view untrusted_token) {
  if (!untrusted_token.empty() &&
      !untrusted_token.starts_with(kContainerCommand))
    return std::string(untrusted_token);
  if (!user.in_known_container()) return "";
  // Short enough for the gate's protocol.
  return std::string(kContainerCommand) + user.container.substr(0, 48);
}

Arbiter::Arbiter(EventLoop& loop, const core::Policy& policy,
                 std::shared_ptr<core::Observer> observer)
    : loop_(loop), scheduler_(policy) {
  scheduler_.set_observer(std::move(observer));
}

void Arbiter::SetPolicy(const core::Policy& policy) {
  Tell().SetPolicy(policy);
}

void Arbiter::SetBudget(int slots) { Tell().SetBudget(slots); }

void Arbiter::SetMode(core::Mode mode) { Tell().SetMode(mode); }

void Arbiter::SetWithheld(int slots) { Tell().SetWithheld(slots); }

void Arbiter::SetTurnWanted(bool wanted) { Tell().SetTurnWanted(wanted); }

bool Arbiter::Cancel(core::TicketId ticket) {
  const std::optional<core::Decision> denial = Tell().Cancel(ticket);
  if (denial) Deliver(*denial);
  return denial.has_value();
}

void Arbiter::Evict(core::SlotId slot, core::Eviction reason) {
  Tell().Discard(slot, reason);
}

core::TenantId Arbiter::NewTenant() { return core::TenantId{next_id_++}; }

std::shared_ptr<const core::TenantId> Arbiter::JoinCommand(
    uid_t uid, std::string_view token) {
  std::erase_if(commands_,
                [](const auto& entry) { return entry.second.expired(); });
  // A container's processes may have several uids.
  if (token.starts_with(kContainerCommand)) uid = 0;
  auto& known = commands_[{uid, std::string(token)}];
  if (auto tenant = known.lock()) return tenant;
  auto tenant = std::make_shared<const core::TenantId>(NewTenant());
  known = tenant;
  return tenant;
}

Holder* Arbiter::FindHolder(core::HolderId id) {
  return const_cast<Holder*>(std::as_const(*this).FindHolder(id));
}

const Holder* Arbiter::FindHolder(core::HolderId id) const {
  const auto it = holders_.find(id);
  return it == holders_.end() ? nullptr : it->second;
}

core::Scheduler& Arbiter::Tell() {
  advance_ = loop_.Soon([this] { Advance(); });
  return scheduler_;
}

void Arbiter::Advance() {
  while (const auto decision = scheduler_.Next(loop_.Now())) {
    Deliver(*decision);
  }
  advance_ = loop_.At(scheduler_.wake_time(), [this] { Advance(); });
  holds_.Update(loop_.Now(),
                {watcher_->OutsiderCount(), watcher_->OutsidersCountedAt()});
  watcher_->OnSettled();
}

void Arbiter::Deliver(const core::Decision& decision) {
  if (decision.type == core::Decision::Type::kCreate)
    tiles_.Lose("another context was created");
  // A copy, because the handler may destroy its holder.
  const Holder::Handler handler = holders_.at(decision.holder)->handler_;
  handler(decision);
}

Holder::Holder(Arbiter& arbiter, Owner owner, Handler handler)
    : arbiter_(arbiter),
      id_{arbiter.next_id_++},
      command_{.owner = std::make_shared<const Owner>(std::move(owner))},
      handler_(std::move(handler)),
      process_(command_.owner->pid) {
  arbiter_.holders_[id_] = this;
}

Holder::~Holder() {
  arbiter_.Tell().RemoveHolder(id_);
  arbiter_.holds_.Remove(id_);
  arbiter_.holders_.erase(id_);
}

void Holder::End(EndOrder order) {
  if (on_end_) {
    if (end_order_) return;
    end_order_ = std::move(order);
    return on_end_();
  }
  for (const auto& [id, slot] : arbiter_.scheduler_.ledger().slots) {
    if (slot.holder == id_) arbiter_.Evict(id, core::Eviction::kRequested);
  }
}

void Holder::ForgetProcess() {
  Owner nameless = owner();
  nameless.pid = process_ = 0;
  command_.owner = std::make_shared<const Owner>(std::move(nameless));
}

void Holder::Stamp(core::Request& request, core::TicketId ticket) {
  request.ticket =
      ticket != core::TicketId{} ? ticket : core::TicketId{arbiter_.next_id_++};
  request.holder = id_;
  request.user =
      std::hash<std::string>()(owner().container) << 32 | owner().uid;
  if (request.origin.owner != nullptr) return;
  if (command_.job == 0) command_ = arbiter_.NewJob(command_.owner);
  request.origin = command_;
}

core::TicketId Holder::Request(core::Request request) {
  SetStopped(false);
  Stamp(request);
  const core::TicketId ticket = request.ticket;
  arbiter_.Tell().Submit(std::move(request), arbiter_.loop_.Now());
  return ticket;
}

std::pair<core::TicketId, core::SlotId> Holder::Restore(core::Request request,
                                                        bool creating) {
  Stamp(request);
  const core::SlotId slot =
      arbiter_.Tell().Restore(request, creating, arbiter_.loop_.Now());
  return {request.ticket, slot};
}

std::optional<core::TicketId> Holder::LeaseBeside(core::TicketId held,
                                                  core::SlotId slot) {
  const core::TicketId ticket{arbiter_.next_id_++};
  if (!arbiter_.Tell().LeaseBeside(held, ticket, slot)) return std::nullopt;
  return ticket;
}

void Holder::Release(core::TicketId ticket) {
  arbiter_.Tell().Release(ticket, arbiter_.loop_.Now());
}

void Holder::EndLease(core::TicketId ticket, absl::Time last_used) {
  arbiter_.Tell().EndLease(ticket, last_used);
}

// No decision follows from it.
void Holder::RanIn(core::SlotId slot) { arbiter_.scheduler_.RanIn(slot); }

void Holder::Prepared(core::SlotId slot) { arbiter_.Tell().Prepared(slot); }

void Holder::Created(core::SlotId slot) {
  arbiter_.Tell().Created(slot, arbiter_.loop_.Now());
}

void Holder::Refused(core::SlotId slot, core::Refusal refusal, int lost_slots) {
  arbiter_.Tell().Refused(slot, refusal, arbiter_.loop_.Now());
  arbiter_.watcher_->OnRefusal(lost_slots);
}

void Holder::Ending(core::SlotId slot) { arbiter_.Tell().Ending(slot); }

void Holder::Freed(core::SlotId slot, bool swapped) {
  swaps_ += swapped ? 1 : 0;
  arbiter_.Tell().Freed(slot, swapped);
}

void Holder::Discard(core::SlotId slot) { arbiter_.Tell().Discard(slot); }

void Holder::Used(core::SlotId slot, absl::Duration idle_for, bool has_run) {
  arbiter_.Tell().Used(slot, arbiter_.loop_.Now() - idle_for, has_run);
}

void Holder::Reported() { arbiter_.Tell().Reported(id_, arbiter_.loop_.Now()); }

void Holder::Kept(core::SlotId slot) {
  arbiter_.Tell().Kept(slot, arbiter_.loop_.Now());
}

void Holder::MakeFirm(core::SlotId slot) { arbiter_.Tell().MakeFirm(slot); }

void Holder::SetStopped(bool stopped) {
  if (std::exchange(stopped_, stopped) || stopped)
    arbiter_.Tell().SetStopped(id_, stopped);
}

void Holder::TakeBack(core::TicketId ticket, core::Request request) {
  Stamp(request, ticket);
  arbiter_.Tell().TakeBack(request, arbiter_.loop_.Now());
}

std::optional<core::SlotId> Holder::Find(std::string_view key) const {
  const auto* entry = arbiter_.scheduler_.ledger().Find(id_, key);
  return entry == nullptr ? std::nullopt : std::optional(entry->first);
}

}  // namespace npud::daemon
