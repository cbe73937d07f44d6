#include "daemon/scheduler/arbiter.h"

#include <algorithm>

namespace npud::daemon {

Arbiter::Arbiter(EventLoop& loop, const core::Policy& policy)
    : loop_(loop), scheduler_(policy) {}

void Arbiter::SetPolicy(const core::Policy& policy) {
  Event().SetPolicy(policy);
}

void Arbiter::SetBudget(int slots) { Event().SetBudget(slots); }

void Arbiter::SetMode(core::Mode mode) { Event().SetMode(mode); }

void Arbiter::SetWithheld(int slots) { Event().SetWithheld(slots); }

bool Arbiter::Cancel(core::TicketId ticket) {
  const auto& queue = scheduler_.queue();
  const auto waiter = std::ranges::find(
      queue, ticket, [](const core::Waiter& w) { return w.request.ticket; });
  if (waiter == queue.end() ||
      (waiter->slot && scheduler_.ledger().slots.at(*waiter->slot).state !=
                           core::Slot::State::kPrepared)) {
    return false;
  }
  const core::Decision command = {.type = core::Decision::Type::kDeny,
                                 .holder = waiter->request.holder,
                                 .ticket = ticket,
                                 .denial = core::Denial::kCancelled};
  Event().Release(ticket, EventLoop::Now());
  Deliver(decision);
  return true;
}

void Arbiter::Evict(core::SlotId slot, core::Eviction reason) {
  Event().Discard(slot, reason);
}

core::TenantId Arbiter::NewTenant() { return core::TenantId{next_id_++}; }

std::shared_ptr<const core::TenantId> Arbiter::JoinCommand(
    uid_t uid, std::string_view token) {
  std::erase_if(commands_,
                [](const auto& entry) { return entry.second.expired(); });
  auto& known = commands_[{uid, std::string(token)}];
  if (auto tenant = known.lock()) return tenant;
  auto tenant = std::make_shared<const core::TenantId>(NewTenant());
  known = tenant;
  return tenant;
}

const Holder* Arbiter::FindHolder(core::HolderId id) const {
  const auto it = holders_.find(id);
  return it == holders_.end() ? nullptr : it->second;
}

Origin Arbiter::OriginOf(const core::Request& request) const {
  const Origin* origin = chronicle_.OriginOf(request.ticket);
  return origin ? *origin
                : Origin{.owner = holders_.at(request.holder)->owner_};
}

core::Scheduler& Arbiter::Event() {
  advance_ = loop_.Soon([this] { Advance(); });
  return scheduler_;
}

void Arbiter::Advance() {
  while (const auto command = scheduler_.Next(EventLoop::Now())) {
    Deliver(*decision);
  }
  advance_ = loop_.At(scheduler_.wake_time(), [this] { Advance(); });
  chronicle_.OnSettled();
  watcher_->OnSettled();
  if (on_settled_) on_settled_();
}

void Arbiter::Deliver(const core::Decision& decision) {
  chronicle_.OnDecision(decision);
  if (decision.type == core::Decision::Type::kCreate)
    tiles_.Lose("another context was created");
  // A copy, because the handler may destroy its holder.
  const Holder::Handler handler = holders_.at(decision.holder)->handler_;
  handler(decision);
}

Holder::Holder(Arbiter& arbiter, Owner owner, Handler handler)
    : arbiter_(arbiter),
      id_{arbiter.next_id_++},
      owner_(std::make_shared<const Owner>(std::move(owner))),
      handler_(std::move(handler)),
      process_(owner_->pid) {
  arbiter_.holders_[id_] = this;
}

Holder::~Holder() {
  arbiter_.chronicle_.OnHolderGone(id_);
  arbiter_.Event().RemoveHolder(id_);
  arbiter_.holders_.erase(id_);
}

void Holder::Stamp(core::Request& request) {
  request.ticket = core::TicketId{arbiter_.next_id_++};
  request.holder = id_;
  request.user = owner_->uid;
}

core::TicketId Holder::Request(core::Request request, Origin origin) {
  SetStopped(false);
  Stamp(request);
  if (origin.owner == nullptr) origin.owner = owner_;
  arbiter_.chronicle_.OnRequest(request, std::move(origin));
  const core::TicketId ticket = request.ticket;
  arbiter_.Event().Submit(std::move(request), EventLoop::Now());
  return ticket;
}

std::pair<core::TicketId, core::SlotId> Holder::Restore(core::Request request,
                                                        bool creating) {
  Stamp(request);
  const core::SlotId slot =
      arbiter_.Event().Restore(request, creating, EventLoop::Now());
  arbiter_.chronicle_.OnRestored(request, slot, owner_);
  return {request.ticket, slot};
}

void Holder::Release(core::TicketId ticket) {
  arbiter_.Event().Release(ticket, EventLoop::Now());
}

void Holder::Prepared(core::SlotId slot) { arbiter_.Event().Prepared(slot); }

void Holder::Created(core::SlotId slot, bool returning) {
  arbiter_.chronicle_.OnCreated(slot, returning);
  arbiter_.Event().Created(slot, EventLoop::Now());
}

void Holder::Refused(core::SlotId slot, core::Refusal refusal, int lost_slots) {
  arbiter_.chronicle_.OnRefused(slot);
  arbiter_.Event().Refused(slot, refusal, EventLoop::Now());
  arbiter_.watcher_->OnRefusal(lost_slots);
}

void Holder::Ending(core::SlotId slot) { arbiter_.Event().Ending(slot); }

void Holder::Freed(core::SlotId slot, bool swapped) {
  swaps_ += swapped ? 1 : 0;
  arbiter_.swaps_ += swapped ? 1 : 0;
  arbiter_.chronicle_.OnFreed(slot, swapped);
  arbiter_.Event().Freed(slot);
}

void Holder::Discard(core::SlotId slot) { arbiter_.Event().Discard(slot); }

void Holder::Used(core::SlotId slot, absl::Duration idle_for, bool has_run) {
  arbiter_.Event().Used(slot, EventLoop::Now() - idle_for, has_run);
}

void Holder::Reported() { arbiter_.Event().Reported(id_, EventLoop::Now()); }

void Holder::Kept(core::SlotId slot) {
  arbiter_.Event().Kept(slot, EventLoop::Now());
}

void Holder::MakeFirm(core::SlotId slot) { arbiter_.Event().MakeFirm(slot); }

void Holder::SetStopped(bool stopped) {
  if (std::exchange(stopped_, stopped) || stopped)
    arbiter_.Event().SetStopped(id_, stopped);
}

void Holder::TakeBack(core::TicketId ticket, core::Request request) {
  request.ticket = ticket;
  request.holder = id_;
  request.user = owner_->uid;
  arbiter_.chronicle_.OnTakenBack(request, owner_);
  arbiter_.Event().TakeBack(request, EventLoop::Now());
}

std::optional<core::SlotId> Holder::Find(std::string_view key) const {
  const auto* entry = arbiter_.scheduler_.ledger().Find(id_, key);
  return entry == nullptr ? std::nullopt : std::optional(entry->first);
}

}  // namespace npud::daemon
