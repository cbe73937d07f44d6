#include "daemon/scheduler/core/ledger.h"

#include <algorithm>
#include <functional>

namespace npud::core {
namespace {

template <typename Map, typename Predicate>
int CountValues(const Map& map, Predicate predicate) {
  return static_cast<int>(std::ranges::count_if(
      map, [&](const auto& entry) { return predicate(entry.second); }));
}

// The part of all reservations that `taken` does not cover.
int Unused(const Ledger& ledger, int (Ledger::*taken)(TenantId) const) {
  std::set<TenantId> seen;
  int unused = 0;
  for (const auto& [ticket, reservation] : ledger.reservations) {
    const TenantId tenant = reservation.tenant;
    if (!seen.insert(tenant).second) continue;
    unused += std::max(
        0, ledger.Reserved(tenant) - std::invoke(taken, ledger, tenant));
  }
  return unused;
}

// The tenants with a reservation, or a gated slot that `counts`.
std::set<TenantId> Commands(const Ledger& ledger,
                            bool (Slot::*counts)() const) {
  std::set<TenantId> tenants;
  for (const auto& [id, slot] : ledger.slots) {
    if (slot.kind == Kind::kGated && std::invoke(counts, slot))
      tenants.insert(slot.tenant);
  }
  for (const auto& [ticket, reservation] : ledger.reservations) {
    tenants.insert(reservation.tenant);
  }
  return tenants;
}

}  // namespace

void Ledger::AddLease(TicketId ticket, const Lease& lease) {
  leases[ticket] = lease;
  ++leases_by_tenant[lease.tenant];
  ++slots.at(lease.slot).leases;
}

Slot* Ledger::EndLease(TicketId ticket) {
  const auto node = leases.extract(ticket);
  if (node.empty()) return nullptr;
  const Lease& lease = node.mapped();
  if (--leases_by_tenant.at(lease.tenant) == 0) {
    leases_by_tenant.erase(lease.tenant);
  }
  Slot& slot = slots.at(lease.slot);
  --slot.leases;
  return &slot;
}

const std::pair<const SlotId, Slot>* Ledger::Find(HolderId holder,
                                                  std::string_view key) const {
  for (const auto& entry : slots) {
    const Slot& slot = entry.second;
    if (slot.holder == holder && slot.kind != Kind::kGated && slot.stays() &&
        slot.key == key) {
      return &entry;
    }
  }
  return nullptr;
}

bool Ledger::IsLeased(SlotId slot) const {
  const auto it = slots.find(slot);
  return it != slots.end() && it->second.leases > 0;
}

int Ledger::Reserved(TenantId tenant) const {
  int largest = 0;
  for (const auto& [ticket, reservation] : reservations) {
    if (reservation.tenant != tenant) continue;
    largest = std::max(largest, reservation.contexts);
  }
  return largest;
}

int Ledger::SlotsOf(TenantId tenant) const {
  return CountValues(slots, [=](const Slot& s) { return s.tenant == tenant; });
}

int Ledger::FirmSlotsOf(TenantId tenant) const {
  return CountValues(
      slots, [=](const Slot& s) { return s.tenant == tenant && s.firm(); });
}

int Ledger::SlotsOf(HolderId holder) const {
  return CountValues(slots, [=](const Slot& s) { return s.holder == holder; });
}

int Ledger::Pins() const {
  return CountValues(
      slots, [](const Slot& s) { return s.kind == Kind::kPinned && s.firm(); });
}

int Ledger::Ending() const {
  return CountValues(slots, [](const Slot& s) { return s.ending(); });
}

int Ledger::Used() const {
  return static_cast<int>(slots.size()) + Unused(*this, &Ledger::SlotsOf);
}

int Ledger::Committed() const {
  return CountValues(slots, [](const Slot& s) { return s.firm(); }) + Ending() +
         Unused(*this, &Ledger::FirmSlotsOf);
}

bool Ledger::HasCommands() const {
  return !reservations.empty() ||
         CountValues(slots, [](const Slot& s) {
           return s.kind == Kind::kGated && !s.ending();
         }) > 0;
}

std::set<TenantId> Ledger::CommittedTenants() const {
  return Commands(*this, &Slot::stays);
}

std::set<TenantId> Ledger::FirmTenants() const {
  return Commands(*this, &Slot::firm);
}

std::set<TenantId> Ledger::ActiveTenants() const {
  std::set<TenantId> tenants = CommittedTenants();
  for (const auto& [id, slot] : slots) {
    if (slot.state < Slot::State::kLive || slot.ending() ||
        slot.kind == Kind::kGated)
      tenants.insert(slot.tenant);
  }
  for (const auto& [tenant, count] : leases_by_tenant) tenants.insert(tenant);
  return tenants;
}

std::optional<TenantId> Ledger::ExclusiveTenant() const {
  for (const auto& [ticket, reservation] : reservations) {
    if (reservation.exclusive) return reservation.tenant;
  }
  return std::nullopt;
}

}  // namespace npud::core
