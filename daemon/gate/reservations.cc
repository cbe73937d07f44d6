#include "daemon/gate/reservations.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "common/base/exit_code.h"
#include "common/base/text.h"

namespace npud::daemon {
namespace {

// Thin clients end their leases and pins without a word to this class.
constexpr absl::Duration kOrphanCheckPeriod = absl::Milliseconds(100);

bool UsesNpu(const core::Ledger& ledger, core::TenantId tenant) {
  return std::ranges::any_of(ledger.slots,
                             [=](const auto& entry) {
                               const core::Slot& slot = entry.second;
                               return slot.tenant == tenant &&
                                      slot.kind != core::Kind::kCached &&
                                      slot.stays();
                             }) ||
         std::ranges::any_of(ledger.leases, [=](const auto& entry) {
           return entry.second.tenant == tenant;
         });
}

}  // namespace

void Reservations::Reserve(ProcessKey process, const Peer& peer,
                           GateConnection& connection,
                           const gate::Request& untrusted) {
  for (Reservation& known : reservations_) {
    if (known.process != process || known.id() != untrusted.id) continue;
    known.Redirect(connection);
    if (known.granted) known.Send(gate::Reply::Type::kGranted);
    return known.OnHere();
  }
  if (CountOf(process) >= kMaxPerProcess) {
    Booking(environment_, &connection, untrusted)
        .Send(gate::Reply::Type::kFailed,
              "this process has too many reservations; nest `npuctl exec` less "
              "deeply",
              kExitRefused);
    return;
  }
  const auto it = Add(process, peer, &connection, untrusted);
  it->Submit(*it->holder, it->request);
}

Reservations::Position Reservations::Add(ProcessKey process, const Peer& peer,
                                         GateConnection* connection,
                                         const gate::Request& untrusted) {
  const auto it = reservations_.emplace(reservations_.end(), environment_,
                                        connection, untrusted);
  const bool exclusive = untrusted.type == gate::Request::Type::kExclude;
  it->process = process;
  it->tenant = TenantOf(arbiter_, untrusted, peer);
  it->request = {.tenant = *it->tenant,
                 .kind = core::Kind::kReservation,
                 .contexts = exclusive ? 0 : daemon::CountOf(untrusted),
                 .exclusive = exclusive};
  it->holder.emplace(
      arbiter_, OwnerOf(untrusted, peer),
      [this, it](const core::Decision& decision) { OnDecision(it, decision); });
  return it;
}

void Reservations::Restore(const Grant& grant) {
  const auto it =
      Add(grant.process, {.uid = grant.uid, .pid = grant.process.pid}, nullptr,
          grant.request);
  it->granted = true;
  it->Detach();
  if (grant.kind == Grant::Kind::kQueuedReservation) {
    it->Submit(*it->holder, it->request);
  } else {
    it->Restore(*it->holder, it->request, /*creating=*/false);
  }
}

void Reservations::ListGrants(std::vector<Grant>& grants) const {
  const core::Ledger& ledger = arbiter_.scheduler().ledger();
  for (const Reservation& reservation : reservations_) {
    if (!reservation.granted) continue;
    grants.push_back({.kind = ledger.reservations.contains(reservation.ticket())
                                  ? Grant::Kind::kReservation
                                  : Grant::Kind::kQueuedReservation,
                      .process = reservation.process.value_or(ProcessKey()),
                      .uid = reservation.holder->owner().uid,
                      .request = reservation.asked()});
  }
}

// Nothing but the record would tell the next npud of a reservation.
void Reservations::OnGranted(Position reservation) {
  const bool told = std::exchange(reservation->granted, true);
  const absl::Status saved = environment_.journal.Save();
  if (saved.ok() || told) {
    if (const int outsiders = arbiter_.watcher().OutsiderCount();
        outsiders > 0 && reservation->request.exclusive) {
      reservation->Send(
          gate::Reply::Type::kNotice,
          absl::StrCat("this command is not alone: programs outside npud hold ",
                       Counted(outsiders, "context"),
                       "; start them with `npuctl exec` too"));
    }
    reservation->Send(gate::Reply::Type::kGranted);
    return;
  }
  reservation->Send(
      gate::Reply::Type::kFailed,
      absl::StrCat("npud cannot record the reservation (", saved.message(),
                   "); make room in that folder"),
      kExitNoDaemon);
  reservations_.erase(reservation);
}

void Reservations::OnDecision(Position reservation,
                              const core::Decision& decision) {
  if (decision.type == core::Decision::Type::kReserved) {
    return reservation->Offer([=, this] { OnGranted(reservation); });
  }
  if (decision.type != core::Decision::Type::kDeny) return;
  environment_.journal.SaveSoon();
  if (decision.denial == core::Denial::kOverBudget) {
    reservation->Send(
        gate::Reply::Type::kFailed,
        absl::StrCat("npud has only ", arbiter_.scheduler().budget(),
                     " contexts; pass a smaller --contexts"),
        kExitRefused);
  } else if (decision.denial == core::Denial::kStalled) {
    if (StepBack(reservation)) return;
    reservation->Send(gate::Reply::Type::kFailed,
                      "this command holds contexts and waits for another that "
                      "waits for it; pass --contexts or --exclusive to the "
                      "outermost `npuctl exec`",
                      kExitQueueDeadline);
  } else {
    reservation->SendDenial(decision.denial);
  }
  reservations_.erase(reservation);
}

// Two commands each wait to enlarge their reservation. One that has no context
// yet can give its own back, and queue for all of it again.
bool Reservations::StepBack(Position nested) {
  if (arbiter_.scheduler().ledger().FirmSlotsOf(*nested->tenant) > 0) {
    return false;
  }
  nested->Submit(*nested->holder, nested->request);
  for (Reservation& outer : reservations_) {
    if (outer.tenant != nested->tenant || &outer == &*nested) continue;
    outer.holder->Release(outer.ticket());
    if (outer.granted) outer.Detach();
    outer.Submit(*outer.holder, outer.request);
  }
  return true;
}

void Reservations::OnHere(ProcessKey process, uint64_t id) {
  for (Reservation& known : reservations_) {
    if (known.process == process && known.id() == id) return known.OnHere();
  }
}

void Reservations::OnHangUp(const GateConnection& connection) {
  reservations_.remove_if(
      [&](const Reservation& r) { return r.EndsWith(connection); });
}

void Reservations::OnExit(ProcessKey process) {
  for (Reservation& reservation : reservations_) {
    if (reservation.process == process) reservation.process.reset();
  }
  EndOrphans();
}

void Reservations::EndOrphans() {
  const core::Ledger& ledger = arbiter_.scheduler().ledger();
  bool any_left = false;
  reservations_.remove_if([&](const Reservation& r) {
    if (r.process) return false;
    const bool stays =
        r.granted && r.request.exclusive && UsesNpu(ledger, *r.tenant);
    any_left |= stays;
    return !stays;
  });
  environment_.journal.SaveSoon();
  if (any_left) {
    orphan_check_ =
        environment_.loop.After(kOrphanCheckPeriod, [this] { EndOrphans(); });
  }
}

int Reservations::CountOf(ProcessKey process) const {
  return static_cast<int>(std::ranges::count(
      reservations_, std::optional(process), &Reservation::process));
}

bool Reservations::DependsOn(const GateConnection& connection) const {
  return std::ranges::any_of(reservations_, [&](const Reservation& r) {
    return r.EndsWith(connection);
  });
}

}  // namespace npud::daemon
