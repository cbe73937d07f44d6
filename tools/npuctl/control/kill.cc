#include "tools/npuctl/control/kill.h"

#include <algorithm>
#include <csignal>
#include <map>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "common/base/exit_code.h"
#include "common/base/status_macros.h"
#include "common/base/text.h"
#include "common/os/process.h"
#include "tools/npuctl/common/daemon_link.h"
#include "tools/npuctl/common/json.h"
#include "tools/npuctl/common/terminal.h"

namespace npud {
namespace {

using absl::StrCat;
using npuctl::DaemonLink;
// By job.
using Targets = std::map<uint64_t, v1::KillResponse>;

// A keeper sends SIGKILL after 2 s, and npud takes a reservation back after 5.
constexpr absl::Duration kTimeToAnswer = absl::Seconds(3);
constexpr absl::Duration kPause = absl::Milliseconds(20);

// A dead process's contexts go by themselves, once the driver lets go.
bool Holds(const v1::DaemonStatus& status, uint64_t job) {
  return std::ranges::count(status.holds(), job, &v1::Hold::job) > 0 &&
         std::ranges::none_of(status.contexts(), [=](const v1::Context& c) {
           return c.job() == job && c.state() == "ending";
         });
}

// Returns those that still hold after a while.
absl::StatusOr<Targets> AwaitRelease(DaemonLink& link, Targets targets) {
  const absl::Time end = absl::Now() + kTimeToAnswer;
  while (true) {
    NPUD_ASSIGN_OR_RETURN(const auto status, link.Status(/*cached=*/true));
    std::erase_if(targets, [&](const auto& entry) {
      return !Holds(status, entry.first);
    });
    if (targets.empty() || absl::Now() >= end) return targets;
    absl::SleepFor(kPause);
  }
}

// In another pid namespace, the number would name a stranger.
bool IsHere(const v1::KillResponse& target) {
  const std::optional<ProcessStat> stat =
      ReadProcessStat(static_cast<pid_t>(target.pid()));
  return stat && !stat->dead && stat->start_time == target.start_time();
}

std::string Advice(uint64_t job, const v1::KillResponse& target, bool holds) {
  const std::string start =
      holds ? StrCat("job ", job, " still holds the NPU")
            : StrCat("job ", job, " has lost its reservation, but runs on");
  if (target.pid() == 0) {
    return start +
           ": npud has no process to name. A run ends at its timeout; for a "
           "program that does not answer, stop "
           "its container";
  }
  return StrCat(
      start, ": pid ", target.pid(),
      " does not answer, as when it is stopped, and ",
      IsHere(target) ? "you may not signal it" : "it cannot be seen from here",
      "; run `sudo kill -KILL ", target.pid(), "` on npud's host");
}

// Returns those that are not done with, having said why.
absl::StatusOr<Targets> SeeThrough(DaemonLink& link, const Targets& targets) {
  NPUD_ASSIGN_OR_RETURN(const Targets silent, AwaitRelease(link, targets));
  Targets unreached;
  for (const auto& [job, target] : silent) {
    if (!IsHere(target) || kill(static_cast<pid_t>(target.pid()), SIGKILL) != 0)
      unreached[job] = target;
  }
  NPUD_ASSIGN_OR_RETURN(Targets left, AwaitRelease(link, silent));
  for (const auto& [job, target] : silent) {
    const bool holds = left.contains(job);
    if (holds && !unreached.contains(job)) {
      npuctl::Say(StrCat("job ", job, " has been sent SIGKILL, but pid ",
                         target.pid(),
                         " is stuck in the kernel; look for amdxdna in dmesg"));
    } else if (holds || (unreached.contains(job) && IsHere(target))) {
      npuctl::Say(Advice(job, target, holds));
      left[job] = target;
    }
  }
  return left;
}

}  // namespace

int Kill(const KillOptions& options) {
  if (options.jobs.empty()) {
    return npuctl::Fail(absl::InvalidArgumentError(
        "nothing to kill; give a holder's JOB from `npuctl top`"));
  }
  const auto link = DaemonLink::Open();
  if (!link.ok()) return npuctl::Fail(link.status());
  int failure = kExitOk;
  Targets targets;
  for (const uint64_t job : options.jobs) {
    if (targets.contains(job)) continue;
    if (const auto response = (*link)->Kill(job); response.ok()) {
      targets[job] = *response;
    } else if (absl::IsUnavailable(response.status())) {
      return npuctl::Fail(response.status());
    } else if (const int code = npuctl::Fail(response.status());
               failure == kExitOk) {
      failure = code;
    }
  }
  const absl::StatusOr<Targets> left = SeeThrough(**link, targets);
  if (!left.ok()) return npuctl::Fail(left.status());
  if (failure == kExitOk && !left->empty()) failure = kExitJobFailed;
  npuctl::Json result = {{"ended", npuctl::Json::array()},
                         {"left", npuctl::Json::array()}};
  for (const auto& [job, target] : targets)
    result[left->contains(job) ? "left" : "ended"].push_back(job);
  const int printed = npuctl::Print(
      options.json
          ? npuctl::Dump(result)
          : StrCat("ended ", Counted(result["ended"].size(), "holder"), "\n"));
  return failure != kExitOk ? failure : printed;
}

}  // namespace npud
