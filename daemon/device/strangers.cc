#include "daemon/device/strangers.h"

#include <algorithm>
#include <optional>
#include <set>

#include "common/os/process.h"

namespace npud::daemon {
namespace {

// The process and its ancestors, as far as they can be seen.
std::vector<pid_t> Lineage(pid_t pid) {
  constexpr size_t kMost = 64;
  std::vector<pid_t> line;
  while (line.size() < kMost) {
    const std::optional<ProcessStat> stat = ReadProcessStat(pid);
    if (!stat) break;
    line.push_back(pid);
    pid = stat->parent;
  }
  return line;
}

}  // namespace

void Strangers::Begin() {
  std::set<pid_t> holding;
  for (const auto& [id, slot] : arbiter_.scheduler().ledger().slots)
    holding.insert(arbiter_.FindHolder(slot.holder)->process());
  std::erase_if(holders_, [&](const auto& held) {
    return !holding.contains(held.first);
  });
  spare_ = 0;
  Observe();
}

void Strangers::Observe() {
  const core::Ledger& ledger = arbiter_.scheduler().ledger();
  for (const auto& [id, slot] : ledger.slots) {
    const pid_t pid = arbiter_.FindHolder(slot.holder)->process();
    // Read now, since it may have ended when the list comes.
    if (!holders_.contains(pid)) holders_[pid] = Lineage(pid);
  }
  spare_ =
      std::max(spare_, ledger.Used() - static_cast<int>(ledger.slots.size()));
}

Strangers::Found Strangers::In(const wire::Inspection& result) const {
  // The driver names whoever opened the device, and a forked child may be the
  // one that has asked npud.
  std::set<pid_t> known;
  for (const auto& [pid, lineage] : holders_) {
    known.insert(pid);
    known.insert(lineage.begin(), lineage.end());
  }
  Found found;
  for (const auto& context : result.listed()) {
    if (!known.contains(context.pid()) && ReadProcessStat(context.pid()))
      found.pids.push_back(context.pid());
  }
  found.outsiders = std::max(0, static_cast<int>(found.pids.size()) - spare_);
  return found;
}

}  // namespace npud::daemon
