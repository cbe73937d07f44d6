#include "daemon/gate/obstacle.h"

#include <algorithm>
#include <functional>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "common/base/text.h"
#include "common/os/process.h"

namespace npud::daemon {
namespace {

// With these, the line fits a reply.
constexpr size_t kHoldersShown = 4;
constexpr size_t kLabelBytesShown = 60;

struct Holding {
  const Owner* owner = nullptr;
  int contexts = 0;
  int reserved = 0;
  bool exclusive = false;
  bool firm = false;
  bool stopped = false;
  bool ending = false;
};

std::string Describe(const Holding& holding) {
  const Owner& owner = *holding.owner;
  // A share group's name is for its own user only.
  std::string text =
      owner.share_group.empty() || owner.pid != 0
          ? absl::StrCat(Quoted(owner.label, kLabelBytesShown), " (")
          : absl::StrCat("share groups (uid ", owner.uid, ", ");
  if (owner.pid != 0) absl::StrAppend(&text, "pid ", owner.pid, ", ");
  absl::StrAppend(&text, Counted(holding.contexts,
                                 holding.firm ? "firm context" : "context"));
  if (holding.reserved > 0) {
    absl::StrAppend(&text, ", ", holding.reserved, " reserved");
  }
  if (holding.ending) absl::StrAppend(&text, ", dead but its run goes on");
  if (!holding.ending && (holding.stopped || IsStopped(owner.pid)))
    absl::StrAppend(&text, ", stopped");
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
    if (slot.state < core::Slot::State::kCreating) continue;
    Holding& holding = of(slot.holder);
    ++holding.contexts;
    holding.ending |= slot.ending();
    holding.firm |= slot.kind == core::Kind::kGated && !slot.swappable;
    holding.stopped |= slot.stopped;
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

}  // namespace

std::string DescribeObstacle(const Arbiter& arbiter) {
  if (arbiter.watcher().Draining()) {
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

}  // namespace npud::daemon
