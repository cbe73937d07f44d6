#include "daemon/device/strangers.h"

#include <optional>
#include <set>
#include <utility>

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
  spare_ = false;
  Observe();
}

void Strangers::Observe() {
  const core::Ledger& ledger = arbiter_.scheduler().ledger();
  for (const auto& [id, slot] : ledger.slots) {
    const pid_t pid = arbiter_.FindHolder(slot.holder)->process();
    // Read now, since it may have ended when the list comes.
    if (!holders_.contains(pid)) holders_[pid] = Lineage(pid);
  }
  spare_ |= std::cmp_greater(ledger.Used(), ledger.slots.size());
}

std::vector<pid_t> Strangers::In(const wire::Inspection& result) const {
  // The driver names whoever opened the device, and a forked child may be the
  // one that has asked npud.
  std::set<pid_t> known;
  for (const auto& [pid, lineage] : holders_) {
    known.insert(pid);
    known.insert(lineage.begin(), lineage.end());
  }
  std::vector<pid_t> pids;
  for (const auto& context : result.listed()) {
    if (!known.contains(context.pid()) && ReadProcessStat(context.pid()))
      pids.push_back(context.pid());
  }
  return pids;
}

}  // namespace npud::daemon
