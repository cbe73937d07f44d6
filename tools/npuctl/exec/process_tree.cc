#include "tools/npuctl/exec/process_tree.h"

#include <unistd.h>

#include <csignal>
#include <optional>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/time/clock.h"
#include "client/gate/settings.h"
#include "common/os/file.h"
#include "common/os/process.h"

namespace npud::npuctl {
namespace {

constexpr absl::Duration kTimeToCleanUp = absl::Seconds(2);
// One that is stuck in the driver dies when that returns.
constexpr absl::Duration kTimeToDie = absl::Seconds(1);
constexpr absl::Duration kPause = absl::Milliseconds(20);

std::map<pid_t, ProcessStat> OtherProcesses() {
  std::map<pid_t, ProcessStat> processes;
  for (const pid_t pid : ListProcesses()) {
    const std::optional<ProcessStat> stat = ReadProcessStat(pid);
    if (stat && !stat->dead && pid != getpid()) processes[pid] = *stat;
  }
  return processes;
}

bool IsMarked(pid_t pid, const std::string& mark) {
  const std::string variables =
      ReadFile(absl::StrCat("/proc/", pid, "/environ"), 16 << 20).value_or("");
  for (const absl::string_view variable : absl::StrSplit(variables, '\0')) {
    if (absl::StartsWith(variable, gate::kScopesVariable) &&
        absl::StrContains(variable, mark)) {
      return true;
    }
  }
  return false;
}

}  // namespace

ProcessTree::ProcessTree(pid_t first, uint64_t scope)
    : first_(first), mark_(absl::StrCat(scope, ":")) {
  if (const std::optional<ProcessStat> stat = ReadProcessStat(first))
    members_[first] = stat->start_time;
}

void ProcessTree::End(bool kill_first) {
  Refresh();
  if (kill_first && members_.contains(first_)) kill(first_, SIGKILL);
  Signal(SIGTERM);
  Signal(SIGCONT);
  const absl::Time patience = absl::Now() + kTimeToCleanUp;
  while (!members_.empty() && absl::Now() < patience + kTimeToDie) {
    absl::SleepFor(kPause);
    Refresh();
    if (absl::Now() >= patience) Signal(SIGKILL);
  }
}

void ProcessTree::Refresh() {
  const std::map<pid_t, ProcessStat> processes = OtherProcesses();
  const std::map<pid_t, uint64_t> known = std::exchange(members_, {});
  for (const auto& [pid, stat] : processes) {
    const auto it = known.find(pid);
    if ((it != known.end() && it->second == stat.start_time) ||
        IsMarked(pid, mark_)) {
      members_[pid] = stat.start_time;
    }
  }
  for (size_t size = 0;
       std::exchange(size, members_.size()) != members_.size();) {
    for (const auto& [pid, stat] : processes) {
      if (members_.contains(stat.parent)) members_[pid] = stat.start_time;
    }
  }
}

void ProcessTree::Signal(int signal) const {
  for (const auto& [pid, start_time] : members_) kill(pid, signal);
}

}  // namespace npud::npuctl
