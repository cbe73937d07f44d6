#include "tests/simulation/trace.h"

#include "absl/strings/str_cat.h"

namespace npud::simulation {
namespace {

constexpr const char* kKinds[] = {"cached", "pinned", "gated", "reservation",
                                  "turn"};
constexpr const char* kTypes[] = {"prepare", "create", "turn expired", "lease",
                                  "revoke",  "evict",  "reserved",     "deny",
                                  "turn",    "report", "swap own"};
constexpr const char* kDenials[] = {
    "deadline",   "stalled", "over budget", "too many pins",
    "not loaded", "sick",    "cancelled"};
constexpr const char* kWaits[] = {"device",  "slot",      "release",
                                  "tenancy", "exclusive", "turn"};
constexpr const char* kStates[] = {"preparing", "prepared", "creating",
                                   "live",      "evicting", "ending"};

}  // namespace

std::string Describe(const core::Request& request) {
  std::string text = absl::StrCat(
      "#", Number(request.ticket), " ", kKinds[Number(request.kind)], " T",
      Number(request.tenant), " user ", request.user);
  if (!request.key.empty()) absl::StrAppend(&text, " key ", request.key);
  if (request.contexts > 0) absl::StrAppend(&text, " of ", request.contexts);
  if (request.exclusive) text += " exclusive";
  if (request.swappable) text += " swappable";
  if (request.columns != 1) absl::StrAppend(&text, " width ", request.columns);
  if (request.priority != 0) {
    absl::StrAppend(&text, " priority ", request.priority);
  }
  if (!request.may_create) text += " only if loaded";
  if (request.deadline != absl::InfiniteFuture()) {
    absl::StrAppend(&text, " until ", absl::ToUnixMillis(request.deadline));
  }
  return text;
}

std::string Describe(const core::Decision& decision) {
  std::string text = kTypes[Number(decision.type)];
  if (decision.type == core::Decision::Type::kDeny) {
    absl::StrAppend(&text, " (", kDenials[Number(decision.denial)], ")");
  }
  if (Number(decision.ticket) != 0) {
    absl::StrAppend(&text, " #", Number(decision.ticket));
  }
  if (Number(decision.slot) != 0) {
    absl::StrAppend(&text, " s", Number(decision.slot));
  }
  return text;
}

std::string Describe(const core::Scheduler& scheduler) {
  std::string text;
  for (const auto& [id, slot] : scheduler.ledger().slots) {
    absl::StrAppend(&text, "  slot s", Number(id), " h", Number(slot.holder),
                    " T", Number(slot.tenant), " ", kKinds[Number(slot.kind)],
                    " ", kStates[Number(slot.state)], ", ", slot.leases,
                    " leases", slot.firm() ? ", firm" : "",
                    slot.stays() ? "\n" : ", to go\n");
  }
  for (const auto& [ticket, request] : scheduler.ledger().reservations) {
    absl::StrAppend(&text, "  held h", Number(request.holder), " ",
                    Describe(request), "\n");
  }
  for (const core::Waiter& waiter : scheduler.queue()) {
    absl::StrAppend(&text, "  queued h", Number(waiter.request.holder), " ",
                    Describe(waiter.request), ", for ",
                    waiter.refused() ? "driver" : kWaits[Number(waiter.wait)],
                    "\n");
  }
  return text;
}

}  // namespace npud::simulation
