#include "tests/simulation/promises.h"

#include <algorithm>

#include "tests/simulation/world.h"

namespace npud::simulation {

using core::Denial;
using core::Kind;
using core::Mode;
using Type = core::Decision::Type;

void Promises::OnSubmit(const core::Request& request) {
  asks_.push_back({.request = request, .submitted = world_.now()});
  first_tickets_.emplace(request.tenant, request.ticket);
}

void Promises::OnRestore(const core::Request& request, core::SlotId slot) {
  asks_.push_back({.request = request,
                   .slot = slot,
                   .holds = true,
                   .turn_began = world_.now()});
  first_tickets_[request.tenant] = {};
}

void Promises::OnRelease(core::TicketId ticket) {
  std::erase_if(asks_, [=](Ask& c) { return c.request.ticket == ticket; });
}

void Promises::OnRefused(core::SlotId slot) {
  for (Ask& ask : asks_) {
    if (ask.slot != slot) continue;
    ask.holds = false;
    ask.refused = true;
  }
}

void Promises::OnTakenBack(core::TicketId ticket) {
  Ask& ask = *Find(ticket);
  ask.holds = false;
  ask.slot = {};
  ask.refused = true;
}

void Promises::OnStopped(core::HolderId holder, bool stopped) {
  stopped ? void(stopped_.insert(holder)) : void(stopped_.erase(holder));
}

void Promises::OnFreed(core::SlotId slot) {
  std::erase_if(asks_, [=](Ask& c) { return c.slot == slot; });
}

void Promises::OnRemove(core::HolderId holder) {
  std::erase_if(asks_, [=](Ask& c) { return c.request.holder == holder; });
}

void Promises::OnRestart() {
  asks_.clear();
  stopped_.clear();
  first_tickets_.clear();
}

Promises::Ask* Promises::Find(core::TicketId ticket) {
  for (Ask& ask : asks_) {
    if (ask.request.ticket == ticket) return &ask;
  }
  return nullptr;
}

int Promises::Reserved(core::TenantId tenant) const {
  int largest = 0;
  for (const Ask& ask : asks_) {
    if (!ask.holds || ask.request.tenant != tenant) continue;
    largest = std::max(largest, ask.request.contexts);
  }
  return largest;
}

void Promises::OnDecision(const core::Decision& decision) {
  for (const Ask& ask : asks_) {
    if (ask.request.kind == Kind::kReservation && !ask.holds &&
        world_.now() >= ask.submitted + world_.policy.patience) {
      last_long_wait_ = world_.now();
    }
  }
  if (decision.type == Type::kReport) return;
  if (decision.type == Type::kEvict || decision.type == Type::kTurnExpired) {
    for (Ask& ask : asks_) {
      if (ask.slot != decision.slot) continue;
      if (decision.type == Type::kTurnExpired) {
        world_.Require(
            world_.now() >= ask.turn_began + world_.policy.turn_timeout,
            "a turn expires early");
      } else if (ask.request.kind == Kind::kGated) {
        world_.Require(ask.request.swappable, "a firm context is evicted");
      } else {
        world_.Require(!ask.holds, "a context that is in use is evicted");
        ask.slot = {};
      }
    }
    return;
  }
  Ask* ask = Find(decision.ticket);
  if (!world_.Require(ask != nullptr, "a command names an ended request")) {
    return;
  }
  if (decision.type == Type::kRevoke) {
    world_.Require(ask->holds, "a lease is revoked before it is granted");
    return;
  }
  world_.Require(!ask->holds, "a request is answered twice");
  if (decision.type == Type::kSwapOwn) return;
  world_.Require(ask->request.kind == Kind::kReservation ||
                     world_.now() < ask->submitted + kLongestWait,
                 "a request is kept waiting by one that is blocked");
  if (decision.type == Type::kDeny) {
    CheckDenial(*ask, decision.denial);
    return OnRelease(decision.ticket);
  }
  if (decision.type == Type::kCreate) {
    CheckCreate();
    ask->turn_began = world_.now();
  }
  if (decision.type == Type::kPrepare && Reserved(ask->request.tenant) == 0) {
    world_.Require(
        std::ssize(world_.device.contexts) < world_.budget - world_.withheld(),
        "a slot is granted that outsiders have, or nobody");
  }
  world_.Require(!stopped_.contains(decision.holder),
                 "a grant goes to a program that does not answer");
  CheckGrant(*ask);
  ask->slot = decision.slot;
  ask->holds = decision.type == Type::kLease ||
               decision.type == Type::kReserved ||
               ask->request.kind == Kind::kGated;
}

// Behind another reservation that has waited long, it has no patience itself.
bool Promises::MayBePassed(const Ask& exclusive) const {
  return exclusive.submitted <= last_long_wait_;
}

void Promises::CheckGrant(const Ask& ask) {
  const core::TenantId tenant = ask.request.tenant;
  std::vector<core::TenantId> tenants = {tenant};
  for (const Ask& other : asks_) {
    const core::Request& request = other.request;
    if (request.tenant == tenant) continue;
    if (other.holds && std::ranges::count(tenants, request.tenant) == 0) {
      tenants.push_back(request.tenant);
    }
    // Tickets are numbered in the order of their submission.
    world_.Require(!request.exclusive ||
                       first_tickets_.at(tenant) < request.ticket ||
                       (!other.holds && MayBePassed(other)),
                   "a later command overtakes an exclusive one");
  }
  world_.Require(
      world_.most_tenants == 0 || std::ssize(tenants) <= world_.most_tenants,
      "more than max_tenants use the device");
}

void Promises::CheckCreate() {
  const Device& device = world_.device;
  world_.Require(
      !device.Any([](const Context& c) { return c.creating && !c.late; }),
      "two creations overlap");
  world_.Require(!device.probing, "a creation overlaps the probe");
  world_.Require(
      world_.mode() == Mode::kServing || world_.mode() == Mode::kDraining,
      "a context is created on a device that is in doubt");
}

// Whether a program or a command may stall is for it to judge.
void Promises::CheckDenial(const Ask& ask, Denial denial) {
  const core::Request& request = ask.request;
  bool just = false;
  if (denial == Denial::kDeadline) {
    // A creation that is under way is not interrupted.
    just = ask.slot != core::SlotId{} || ask.refused
               ? world_.now() >= request.deadline
               : world_.now() == request.deadline;
  } else if (denial == Denial::kStalled) {
    just = request.kind == Kind::kGated || request.kind == Kind::kReservation;
  } else if (denial == Denial::kOverBudget) {
    just = request.contexts > world_.budget;
  } else if (denial == Denial::kTooManyPins) {
    const auto pins = std::ranges::count(
        asks_, Kind::kPinned, [](auto& c) { return c.request.kind; });
    just = request.kind == Kind::kPinned &&
           pins + std::ssize(world_.device.contexts) >
               world_.budget - world_.policy.unpinned_slots;
  } else if (denial == Denial::kNotLoaded) {
    just = !request.may_create;
  } else if (denial == Denial::kSick) {
    just = world_.mode() == Mode::kSick;
  }
  world_.Require(just, "a request is denied without cause, or late");
}

void Promises::OnSettled() {
  CheckBudget();
  for (const Ask& ask : asks_) {
    if (ask.holds && ask.request.exclusive) {
      CheckExclusive(ask.request.tenant);
    }
    if (ask.holds || ask.slot != core::SlotId{}) continue;
    world_.Require(world_.now() < ask.request.deadline,
                   "a request waits past its deadline");
    world_.Require(world_.mode() != Mode::kSick,
                   "a request waits for a sick device");
  }
}

// Contexts, and the reserved room that has none yet.
void Promises::CheckBudget() {
  const std::list<Context>& contexts = world_.device.contexts;
  auto needed = std::ssize(contexts);
  std::vector<core::TenantId> counted;
  for (const Ask& ask : asks_) {
    const core::TenantId tenant = ask.request.tenant;
    if (ask.request.contexts == 0 || std::ranges::count(counted, tenant) > 0) {
      continue;
    }
    counted.push_back(tenant);
    needed += std::max<ptrdiff_t>(
        0, Reserved(tenant) -
               std::ranges::count(contexts, tenant, &Context::tenant));
  }
  world_.Require(needed <= world_.budget, "the budget is passed");
}

void Promises::CheckExclusive(core::TenantId tenant) {
  const bool shared =
      world_.device.Any([=](const Context& c) { return c.tenant != tenant; }) ||
      std::ranges::any_of(asks_, [=](const Ask& c) {
        return c.holds && c.request.tenant != tenant;
      });
  world_.Require(!shared, "an exclusive command is not alone");
}

}  // namespace npud::simulation
