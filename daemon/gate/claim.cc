#include "daemon/gate/claim.h"

#include <algorithm>
#include <functional>
#include <limits>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "common/base/exit_code.h"
#include "common/base/text.h"

namespace npud::gate {
namespace {

constexpr absl::Duration kNoticeAfter = absl::Seconds(2);
// With these, the line fits a reply.
constexpr size_t kHoldersShown = 4;
constexpr size_t kLabelBytesShown = 60;

const char* Describe(const core::Waiter& waiter) {
  if (waiter.refused()) return "the driver to have room";
  switch (waiter.wait) {
    case core::Wait::kDevice:
      return "the NPU to become ready";
    case core::Wait::kSlot:
    case core::Wait::kHeadroom:
      return "room for contexts on the NPU";
    case core::Wait::kTenancy:
      return "another command to leave the NPU (max_tenants)";
    case core::Wait::kExclusive:
      return waiter.request.exclusive ? "the NPU to be empty"
                                      : "an exclusive command";
    case core::Wait::kTurn:
      return "the turn to create a context";
  }
  return "the NPU";
}

struct Holding {
  const Owner* owner = nullptr;
  int contexts = 0;
  int reserved = 0;
  bool exclusive = false;
};

std::string Describe(const Holding& holding) {
  const Owner& owner = *holding.owner;
  // A share group's name is for its own user only.
  std::string text =
      owner.share_group.empty() || owner.pid != 0
          ? absl::StrCat("'", Printable(owner.label, kLabelBytesShown), "' (")
          : absl::StrCat("share groups (uid ", owner.uid, ", ");
  if (owner.pid != 0) absl::StrAppend(&text, "pid ", owner.pid, ", ");
  absl::StrAppend(&text, Counted(holding.contexts, "context"));
  if (holding.reserved > 0) {
    absl::StrAppend(&text, ", ", holding.reserved, " reserved");
  }
  return absl::StrCat(text, holding.exclusive ? ", exclusive)" : ")");
}

// One entry for each process, and for each user's share groups, the largest
// first.
std::vector<Holding> ListHoldings(const Arbiter& arbiter) {
  std::vector<Holding> holdings;
  const auto of = [&](core::HolderId holder) -> Holding& {
    const Owner& owner = arbiter.FindHolder(holder)->owner();
    for (Holding& holding : holdings) {
      if (holding.owner->uid == owner.uid && holding.owner->pid == owner.pid &&
          holding.owner->label == owner.label) {
        return holding;
      }
    }
    return holdings.emplace_back(Holding{.owner = &owner});
  };
  const core::Ledger& ledger = arbiter.scheduler().ledger();
  for (const auto& [id, slot] : ledger.slots) {
    if (slot.state >= core::Slot::State::kCreating) ++of(slot.holder).contexts;
  }
  for (const auto& [ticket, reservation] : ledger.reservations) {
    Holding& holding = of(reservation.holder);
    holding.reserved = std::max(holding.reserved, reservation.contexts);
    holding.exclusive |= reservation.exclusive;
  }
  std::ranges::stable_sort(holdings, std::greater(), [](const Holding& h) {
    return std::pair(h.exclusive, std::max(h.contexts, h.reserved));
  });
  return holdings;
}

// What keeps a waiter from the NPU.
std::string DescribeObstacle(const Arbiter& arbiter) {
  if (arbiter.scheduler().mode() == core::Mode::kDraining) {
    return "a drain holds it back until `npuctl resume`";
  }
  const std::vector<Holding> holdings = ListHoldings(arbiter);
  if (holdings.empty()) return "no program under npud holds a context";
  std::vector<std::string> parts;
  for (size_t i = 0; i < std::min(holdings.size(), kHoldersShown); ++i) {
    parts.push_back(Describe(holdings[i]));
  }
  if (holdings.size() > kHoldersShown) {
    parts.push_back(
        absl::StrCat("and ", holdings.size() - kHoldersShown, " more"));
  }
  return absl::StrCat("held by ", absl::StrJoin(parts, ", "));
}

}  // namespace

Owner OwnerOf(const Request& untrusted, const Peer& peer) {
  return {.uid = peer.uid,
          .pid = peer.pid,
          .label = Printable(GetText(untrusted.label))};
}

int CountOf(const Request& untrusted) {
  return static_cast<int>(
      std::clamp<int64_t>(untrusted.count, 1, std::numeric_limits<int>::max()));
}

std::shared_ptr<const core::TenantId> TenantOf(Arbiter& arbiter,
                                               const Request& untrusted,
                                               const Peer& peer) {
  const std::string_view token = GetText(untrusted.command);
  return token.empty()
             ? std::make_shared<const core::TenantId>(arbiter.NewTenant())
             : arbiter.JoinCommand(peer.uid, token);
}

Claim::Claim(const Environment& environment, Connection* connection,
             const Request& untrusted)
    : environment_(environment),
      asked_(untrusted),
      deadline_(EventLoop::Now() +
                absl::Milliseconds(std::clamp<int64_t>(untrusted.timeout_ms, 0,
                                                       kLongestTimeoutMs))) {
  if (connection == nullptr) return;
  Redirect(*connection);
  notice_ = environment.loop.After(kNoticeAfter, [this] { SendNotice(); });
}

core::SlotId Claim::Restore(Holder& holder, core::Request request,
                            bool creating) {
  const auto [ticket, slot] = holder.Restore(std::move(request), creating);
  ticket_ = ticket;
  return slot;
}

void Claim::Submit(Holder& holder, core::Request request) {
  request.deadline = deadline_;
  ticket_ = holder.Request(std::move(request));
}

void Claim::Redirect(Connection& connection) {
  connection_ = connection.weak_from_this();
}

bool Claim::RepliesTo(const Connection& connection) const {
  return connection_.lock().get() == &connection;
}

bool Claim::Send(Reply::Type type, std::string_view text, int exit_code) {
  const int limit = environment_.device_limit;
  Reply reply = {
      .type = type,
      .id = id(),
      .exit_code = exit_code,
      .device_limit =
          limit > 0 ? limit : environment_.arbiter.scheduler().budget()};
  SetText(reply.text, text);
  const auto connection = connection_.lock();
  return connection != nullptr && connection->Send(reply);
}

void Claim::SendDenial(core::Denial denial) {
  const Arbiter& arbiter = environment_.arbiter;
  if (denial == core::Denial::kCancelled) {
    Send(Reply::Type::kFailed,
         "cancelled by `npuctl cancel` while it waited for the NPU",
         kExitJobFailed);
    return;
  }
  if (denial == core::Denial::kSick) {
    Send(Reply::Type::kFailed,
         absl::StrCat("the NPU is sick: ", arbiter.watcher().Diagnosis()),
         kExitSickDevice);
    return;
  }
  Send(Reply::Type::kFailed,
       absl::StrCat("gave up waiting for the NPU; ", DescribeObstacle(arbiter),
                    "; `npuctl exec --timeout` allows a longer wait"),
       kExitQueueDeadline);
}

void Claim::SendNotice() {
  const Arbiter& arbiter = environment_.arbiter;
  const auto& queue = arbiter.scheduler().queue();
  const auto waiter = std::ranges::find(
      queue, ticket_, [](const core::Waiter& w) { return w.request.ticket; });
  if (waiter == queue.end()) return;
  Send(
      Reply::Type::kNotice,
      absl::StrCat("waiting for ", Describe(*waiter), ", at position ",
                   std::distance(queue.begin(), waiter) + 1, " of ",
                   queue.size(), " in the queue; ", DescribeObstacle(arbiter)));
}

}  // namespace npud::gate
