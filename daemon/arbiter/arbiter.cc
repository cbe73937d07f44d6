#include "daemon/arbiter/arbiter.h"

namespace npud {

Arbiter::Arbiter(EventLoop& loop, const core::Policy& policy)
    : loop_(loop), scheduler_(policy) {}

void Arbiter::SetBudget(int slots) { Event().SetBudget(slots); }

void Arbiter::SetMode(core::Mode mode) { Event().SetMode(mode); }

void Arbiter::SetWithheld(int slots) {
  Event().SetWithheld(slots, EventLoop::Now());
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

core::Scheduler& Arbiter::Event() {
  advance_ = loop_.Soon([this] { Advance(); });
  return scheduler_;
}

void Arbiter::Advance() {
  while (const auto command = scheduler_.Next(EventLoop::Now())) {
    // A copy, because the handler may destroy its holder.
    const Holder::Handler handler = holders_.at(command->holder)->handler_;
    handler(*command);
  }
  advance_ = loop_.At(scheduler_.wake_time(), [this] { Advance(); });
  watcher_->OnSettled();
}

Holder::Holder(Arbiter& arbiter, Owner owner, Handler handler)
    : arbiter_(arbiter),
      id_{arbiter.next_id_++},
      owner_(std::move(owner)),
      handler_(std::move(handler)),
      process_(owner_.pid) {
  arbiter_.holders_[id_] = this;
}

Holder::~Holder() {
  arbiter_.Event().RemoveHolder(id_, EventLoop::Now());
  arbiter_.holders_.erase(id_);
}

void Holder::Stamp(core::Request& request) {
  request.ticket = core::TicketId{arbiter_.next_id_++};
  request.holder = id_;
  request.user = owner_.uid;
}

core::TicketId Holder::Request(core::Request request) {
  Stamp(request);
  const core::TicketId ticket = request.ticket;
  arbiter_.Event().Submit(std::move(request), EventLoop::Now());
  return ticket;
}

std::pair<core::TicketId, core::SlotId> Holder::Restore(core::Request request,
                                                        bool creating) {
  Stamp(request);
  return {request.ticket,
          arbiter_.Event().Restore(request, creating, EventLoop::Now())};
}

void Holder::Release(core::TicketId ticket) {
  arbiter_.Event().Release(ticket, EventLoop::Now());
}

void Holder::Prepared(core::SlotId slot) { arbiter_.Event().Prepared(slot); }

void Holder::Created(core::SlotId slot) {
  arbiter_.Event().Created(slot, EventLoop::Now());
}

void Holder::Refused(core::SlotId slot, core::Refusal refusal, int lost_slots) {
  arbiter_.Event().Refused(slot, refusal, EventLoop::Now());
  arbiter_.watcher_->OnRefusal(lost_slots);
}

void Holder::Freed(core::SlotId slot) {
  arbiter_.Event().Freed(slot, EventLoop::Now());
}

void Holder::Discard(core::SlotId slot) { arbiter_.Event().Discard(slot); }

std::optional<core::SlotId> Holder::Find(std::string_view key) const {
  const auto* entry = arbiter_.scheduler_.ledger().Find(id_, key);
  return entry == nullptr ? std::nullopt : std::optional(entry->first);
}

}  // namespace npud
