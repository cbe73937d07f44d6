#include "daemon/gate/reservations.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "common/base/exit_code.h"
#include "common/base/power_modes.h"
#include "daemon/telemetry/names.h"

namespace npud::daemon {
namespace {

// Thin clients end their leases and pins without a word to this class.
constexpr absl::Duration kOrphanCheckPeriod = absl::Milliseconds(100);
// A keeper sends SIGKILL after 2 s.
constexpr absl::Duration kTimeToEnd = absl::Seconds(5);

std::optional<uint8_t> PowerModeOf(const gate::Terms& checked) {
  if (checked.power_mode < 0) return std::nullopt;
  return static_cast<uint8_t>(checked.power_mode);
}

int ExitCodeFor(const absl::Status& power_failure) {
  return absl::IsPermissionDenied(power_failure) ? kExitNoPermission
                                                 : kExitRefused;
}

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

Reservations::Reservations(GateEnvironment& environment)
    : environment_(environment), arbiter_(environment.arbiter) {
  arbiter_.holds().OnUpdate([this] { WarnOfOutsiders(); });
}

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
  const gate::Terms terms = connection.terms().value_or(gate::Terms());
  if (const absl::Status allowed =
          terms.power_mode < 0 ? absl::OkStatus()
                               : environment_.power.Check(terms.power_mode);
      !allowed.ok()) {
    Booking(environment_, &connection, untrusted)
        .Send(gate::Reply::Type::kFailed, std::string(allowed.message()),
              ExitCodeFor(allowed));
    return;
  }
  const auto it = Add(process, peer, &connection, untrusted, terms);
  it->Submit(*it->holder, it->request);
}

Reservations::Position Reservations::Add(ProcessKey process, const Peer& peer,
                                         GateConnection* connection,
                                         const gate::Request& untrusted,
                                         const gate::Terms& untrusted_terms) {
  const auto it = reservations_.emplace(reservations_.end(), environment_,
                                        connection, untrusted);
  const bool exclusive = untrusted.type == gate::Request::Type::kExclude;
  it->process = process;
  it->tenant = TenantOf(arbiter_, untrusted, peer);
  it->terms = untrusted_terms;
  if (!exclusive) it->terms.power_mode = -1;
  it->request =
      WithTerms({.tenant = *it->tenant,
                 .kind = core::Kind::kReservation,
                 .contexts = exclusive ? 0 : daemon::CountOf(untrusted),
                 .exclusive = exclusive},
                untrusted_terms);
  it->holder.emplace(
      arbiter_, OwnerOf(untrusted, peer),
      [this, it](const core::Decision& decision) { OnDecision(it, decision); });
  it->holder->OnEnd([this, it] { OnEndOrder(it); });
  it->scopes.emplace(environment_.scopes, *it->holder, untrusted_terms);
  return it;
}

void Reservations::Restore(const Grant& grant, const Peer& peer) {
  const auto it = Add(grant.process, peer, nullptr, grant.request, grant.terms);
  it->granted = true;
  if (const std::optional<uint8_t> mode = PowerModeOf(it->terms)) {
    it->holder->set_power_mode(PowerModeName(*mode));
    it->power_mode =
        environment_.power.Want(mode, [it](const absl::Status& set) {
          if (set.ok()) return;
          it->holder->set_power_mode("");
          it->scopes->Tell(absl::StrCat(
              "npud has restarted, and this command has lost its power mode: ",
              set.message()));
        });
  }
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
                      .request = reservation.asked(),
                      .terms = reservation.terms});
  }
}

void Reservations::OnOffered(Position reservation) {
  const std::optional<uint8_t> mode = PowerModeOf(reservation->terms);
  if (!reservation->request.exclusive || reservation->granted ||
      (!mode && environment_.power.idle())) {
    return OnGranted(reservation);
  }
  reservation->power_mode = environment_.power.Want(
      mode, [this, reservation](const absl::Status& set) {
        if (set.ok()) return OnGranted(reservation);
        reservation->Send(gate::Reply::Type::kFailed,
                          std::string(set.message()), ExitCodeFor(set));
        reservations_.erase(reservation);
      });
}

// Nothing but the record would tell the next npud of a reservation.
void Reservations::OnGranted(Position reservation) {
  const bool told = std::exchange(reservation->granted, true);
  if (const std::optional<uint8_t> mode = PowerModeOf(reservation->terms))
    reservation->holder->set_power_mode(PowerModeName(*mode));
  const absl::Status saved = environment_.journal.Save();
  if (saved.ok() || told) {
    if (const int outsiders = arbiter_.watcher().OutsiderCount();
        outsiders > 0 && reservation->request.exclusive) {
      reservation->warned = true;
      reservation->Send(gate::Reply::Type::kNotice, NotAlone(outsiders));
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

void Reservations::WarnOfOutsiders() {
  const auto& holds = arbiter_.holds().all();
  for (Reservation& reservation : reservations_) {
    const auto hold = holds.find(reservation.holder->id());
    if (hold == holds.end() || hold->second.outsiders == 0 ||
        !reservation.granted || std::exchange(reservation.warned, true)) {
      continue;
    }
    reservation.scopes->Tell(NotAlone(hold->second.outsiders));
  }
}

void Reservations::OnEndOrder(Position reservation) {
  const EndOrder& order = *reservation->holder->end_order();
  reservation->scopes->End(order);
  if (!reservation->granted)
    reservation->Send(ReplyFor(order, gate::Reply::Type::kFailed));
  reservation->take_back =
      environment_.loop.After(kTimeToEnd, [=, this] { Finish(reservation); });
}

void Reservations::Finish(Position reservation) {
  if (std::exchange(reservation->finishing, true)) return;
  const auto erase = [=, this](const absl::Status&) {
    reservations_.erase(reservation);
    environment_.journal.SaveSoon();
  };
  if (!PowerModeOf(reservation->terms)) return erase({});
  reservation->power_mode = environment_.power.Want(std::nullopt, erase);
}

void Reservations::OnDecision(Position reservation,
                              const core::Decision& decision) {
  if (decision.type == core::Decision::Type::kReserved) {
    return reservation->Offer([=, this] { OnOffered(reservation); });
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
  nested->Resubmit(*nested->holder, nested->request);
  for (Reservation& outer : reservations_) {
    if (outer.tenant != nested->tenant || &outer == &*nested) continue;
    outer.holder->Release(outer.ticket());
    if (outer.granted) outer.Detach();
    outer.Resubmit(*outer.holder, outer.request);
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
    if (reservation.process != process) continue;
    reservation.process.reset();
    reservation.holder->ForgetProcess();
  }
  EndOrphans();
}

void Reservations::EndOrphans() {
  const core::Ledger& ledger = arbiter_.scheduler().ledger();
  bool any_left = false;
  for (auto next = reservations_.begin(); next != reservations_.end();) {
    const Position it = next++;
    if (it->process) continue;
    if (it->granted && it->request.exclusive && UsesNpu(ledger, *it->tenant)) {
      any_left = true;
    } else {
      Finish(it);
    }
  }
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
