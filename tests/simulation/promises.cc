#include "tests/simulation/promises.h"

#include <algorithm>

#include "tests/simulation/world.h"

namespace npud::simulation {

using core::Denial;
using core::Kind;
using core::Mode;
using Type = core::Decision::Type;

void Promises::OnSubmit(const core::Request& request) {
  claims_.push_back({.request = request, .submitted = world_.now()});
  first_tickets_.emplace(request.tenant, request.ticket);
}

void Promises::OnRestore(const core::Request& request, core::SlotId slot) {
  claims_.push_back({.request = request,
                     .slot = slot,
                     .holds = true,
                     .turn_began = world_.now()});
  first_tickets_[request.tenant] = {};
}

void Promises::OnRelease(core::TicketId ticket) {
  std::erase_if(claims_, [=](Claim& c) { return c.request.ticket == ticket; });
}

void Promises::OnRefused(core::SlotId slot) {
  for (Claim& claim : claims_) {
    if (claim.slot != slot) continue;
    claim.holds = false;
    claim.refused = true;
  }
}

void Promises::OnTakenBack(core::TicketId ticket) {
  Claim& claim = *Find(ticket);
  claim.holds = false;
  claim.slot = {};
  claim.refused = true;
}

void Promises::OnStopped(core::HolderId holder, bool stopped) {
  stopped ? void(stopped_.insert(holder)) : void(stopped_.erase(holder));
}

void Promises::OnFreed(core::SlotId slot) {
  std::erase_if(claims_, [=](Claim& c) { return c.slot == slot; });
}

void Promises::OnRemove(core::HolderId holder) {
  std::erase_if(claims_, [=](Claim& c) { return c.request.holder == holder; });
}

void Promises::OnRestart() {
  claims_.clear();
  stopped_.clear();
  first_tickets_.clear();
}

Promises::Claim* Promises::Find(core::TicketId ticket) {
  for (Claim& claim : claims_) {
    if (claim.request.ticket == ticket) return &claim;
  }
  return nullptr;
}

int Promises::Reserved(core::TenantId tenant) const {
  int largest = 0;
  for (const Claim& claim : claims_) {
    if (!claim.holds || claim.request.tenant != tenant) continue;
    largest = std::max(largest, claim.request.contexts);
  }
  return largest;
}

void Promises::OnDecision(const core::Decision& decision) {
  for (const Claim& claim : claims_) {
    if (claim.request.kind == Kind::kReservation && !claim.holds &&
        world_.now() >= claim.submitted + world_.policy.patience) {
      last_long_wait_ = world_.now();
    }
  }
  if (decision.type == Type::kReport) return;
  if (decision.type == Type::kEvict || decision.type == Type::kTurnExpired) {
    for (Claim& claim : claims_) {
      if (claim.slot != decision.slot) continue;
      if (decision.type == Type::kTurnExpired) {
        world_.Require(
            world_.now() >= claim.turn_began + world_.policy.turn_timeout,
            "a turn expires early");
      } else if (claim.request.kind == Kind::kGated) {
        world_.Require(claim.request.swappable, "a firm context is evicted");
      } else {
        world_.Require(!claim.holds, "a context that is in use is evicted");
        claim.slot = {};
      }
    }
    return;
  }
  Claim* claim = Find(decision.ticket);
  if (!world_.Require(claim != nullptr, "a command names an ended request")) {
    return;
  }
  if (decision.type == Type::kRevoke) {
    world_.Require(claim->holds, "a lease is revoked before it is granted");
    return;
  }
  world_.Require(!claim->holds, "a request is answered twice");
  if (decision.type == Type::kSwapOwn) return;
  world_.Require(claim->request.kind == Kind::kReservation ||
                     world_.now() < claim->submitted + kLongestWait,
                 "a request is kept waiting by one that is blocked");
  if (decision.type == Type::kDeny) {
    CheckDenial(*claim, decision.denial);
    return OnRelease(decision.ticket);
  }
  if (decision.type == Type::kCreate) {
    CheckCreate();
    claim->turn_began = world_.now();
  }
  if (decision.type == Type::kPrepare && Reserved(claim->request.tenant) == 0) {
    world_.Require(
        std::ssize(world_.device.contexts) < world_.budget - world_.withheld(),
        "a slot is granted that outsiders have, or nobody");
  }
  world_.Require(!stopped_.contains(decision.holder),
                 "a grant goes to a program that does not answer");
  CheckGrant(*claim);
  claim->slot = decision.slot;
  claim->holds = decision.type == Type::kLease ||
                 decision.type == Type::kReserved ||
                 claim->request.kind == Kind::kGated;
}

// Behind another reservation that has waited long, it has no patience itself.
bool Promises::MayBePassed(const Claim& exclusive) const {
  return exclusive.submitted <= last_long_wait_;
}

void Promises::CheckGrant(const Claim& claim) {
  const core::TenantId tenant = claim.request.tenant;
  std::vector<core::TenantId> tenants = {tenant};
  for (const Claim& other : claims_) {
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
void Promises::CheckDenial(const Claim& claim, Denial denial) {
  const core::Request& request = claim.request;
  bool just = false;
  if (denial == Denial::kDeadline) {
    // A creation that is under way is not interrupted.
    just = claim.slot != core::SlotId{} || claim.refused
               ? world_.now() >= request.deadline
               : world_.now() == request.deadline;
  } else if (denial == Denial::kStalled) {
    just = request.kind == Kind::kGated || request.kind == Kind::kReservation;
  } else if (denial == Denial::kOverBudget) {
    just = request.contexts > world_.budget;
  } else if (denial == Denial::kTooManyPins) {
    const auto pins = std::ranges::count(
        claims_, Kind::kPinned, [](auto& c) { return c.request.kind; });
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
  for (const Claim& claim : claims_) {
    if (claim.holds && claim.request.exclusive) {
      CheckExclusive(claim.request.tenant);
    }
    if (claim.holds || claim.slot != core::SlotId{}) continue;
    world_.Require(world_.now() < claim.request.deadline,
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
  for (const Claim& claim : claims_) {
    const core::TenantId tenant = claim.request.tenant;
    if (claim.request.contexts == 0 ||
        std::ranges::count(counted, tenant) > 0) {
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
      std::ranges::any_of(claims_, [=](const Claim& c) {
        return c.holds && c.request.tenant != tenant;
      });
  world_.Require(!shared, "an exclusive command is not alone");
}

}  // namespace npud::simulation
