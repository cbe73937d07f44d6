#include "daemon/device/strangers.h"

#include <algorithm>
#include <optional>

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
  holders_.clear();
  reservers_.clear();
  Observe();
}

void Strangers::Observe() {
  const core::Ledger& ledger = arbiter_.scheduler().ledger();
  for (const auto& [id, slot] : ledger.slots)
    holders_.insert(arbiter_.FindHolder(slot.holder)->process());
  for (const auto& [ticket, request] : ledger.reservations) {
    if (request.contexts > 0)
      reservers_.insert(arbiter_.FindHolder(request.holder)->process());
  }
}

std::vector<pid_t> Strangers::In(const wire::Inspection& result) const {
  std::vector<pid_t> pids;
  for (const auto& context : result.listed()) {
    if (!holders_.contains(context.pid())) pids.push_back(context.pid());
  }
  if (pids.empty()) return pids;
  // The driver names whoever opened the device, and a forked child may be the
  // one that has asked npud.
  std::set<pid_t> openers;
  for (const pid_t holder : holders_) {
    for (const pid_t pid : Lineage(holder)) openers.insert(pid);
  }
  std::erase_if(pids, [&](pid_t pid) {
    const std::vector<pid_t> line = Lineage(pid);
    // A program that the gate cannot see may be using its reservation.
    return line.empty() || openers.contains(pid) ||
           std::ranges::any_of(
               line, [this](pid_t p) { return reservers_.contains(p); });
  });
  return pids;
}

}  // namespace npud::daemon
