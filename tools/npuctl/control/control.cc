#include "tools/npuctl/control/control.h"

#include <algorithm>
#include <set>

#include "absl/functional/function_ref.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "common/base/exit_code.h"
#include "common/base/status_macros.h"
#include "common/base/text.h"
#include "common/base/units.h"
#include "tools/npuctl/common/daemon_link.h"
#include "tools/npuctl/common/json.h"
#include "tools/npuctl/common/terminal.h"
#include "tools/npuctl/control/device_users.h"

namespace npud {
namespace {

using absl::StrCat;
using npuctl::DaemonLink;
using npuctl::Fail;
using npuctl::kNoticeAfter;
using npuctl::Print;

absl::StatusOr<v1::DaemonStatus> AwaitStatus(
    DaemonLink& link, absl::FunctionRef<bool(const v1::DaemonStatus&)> done) {
  for (absl::Duration pause = absl::Milliseconds(2);;
       pause = std::min(pause * 2, absl::Milliseconds(100))) {
    auto status = link.Status(/*cached=*/true);
    if (!status.ok() || done(*status)) return status;
    absl::SleepFor(pause);
  }
}

absl::StatusOr<std::vector<v1::CancelRequest>> CancelRequests(
    const CancelOptions& options) {
  std::vector<v1::CancelRequest> requests;
  for (const uint64_t job : options.jobs) requests.emplace_back().set_job(job);
  if (options.pid != 0) requests.emplace_back().set_pid(options.pid);
  if (!options.user.empty()) {
    NPUD_ASSIGN_OR_RETURN(const uint32_t uid, npuctl::ParseUser(options.user));
    requests.emplace_back().set_uid(uid);
  }
  if (!requests.empty()) return requests;
  return absl::InvalidArgumentError(
      "nothing to cancel; give a JOB from `npuctl status`, --pid or --user");
}

// The first failure's exit code outranks that of printing.
int Conclude(int failure, const std::string& text) {
  const int printed = Print(text);
  return failure != kExitOk ? failure : printed;
}

absl::StatusOr<v1::DaemonStatus> DrainDevice(const DrainOptions& options,
                                             v1::DrainResponse& report) {
  absl::Duration timeout = absl::InfiniteDuration();
  if (!options.timeout.empty()) {
    NPUD_ASSIGN_OR_RETURN(
        timeout, npuctl::ForFlag("--timeout", ParseTime(options.timeout)));
  }
  NPUD_ASSIGN_OR_RETURN(const auto link,
                        timeout < DaemonLink::kPatience
                            ? DaemonLink::Open(std::max(timeout, kNoticeAfter))
                            : DaemonLink::Open());
  // So that a silent npud is not taken for a slow drain.
  NPUD_RETURN_IF_ERROR(link->Status(/*cached=*/true).status());
  auto drained = link->Drain(std::min(timeout, kNoticeAfter));
  if (absl::IsDeadlineExceeded(drained.status()) && timeout > kNoticeAfter) {
    npuctl::Say(
        "waiting for the holders that `npuctl top` shows; "
        "only `npuctl resume` ends the drain");
    drained = link->Drain(timeout - kNoticeAfter);
  }
  if (!absl::IsDeadlineExceeded(drained.status()))
    NPUD_RETURN_IF_ERROR(drained.status());
  report = drained.value_or(report);
  NPUD_ASSIGN_OR_RETURN(auto status, link->Status(/*cached=*/true));
  if (drained.ok() || status.device().state() == "drained") return status;
  return absl::DeadlineExceededError(StrCat(
      "the NPU is ", status.device().state(), " with ",
      Counted(status.budget().used(), "slot"),
      " in use; `npuctl status` shows whose, and `npuctl resume` gives up"));
}

absl::StatusOr<v1::DaemonStatus> ResumeDevice() {
  NPUD_ASSIGN_OR_RETURN(const auto link, DaemonLink::Open());
  NPUD_RETURN_IF_ERROR(link->Resume());
  return AwaitStatus(*link, [](const v1::DaemonStatus& status) {
    return status.device().state() != "checking";
  });
}

}  // namespace

int Cancel(const CancelOptions& options) {
  const auto requests = CancelRequests(options);
  if (!requests.ok()) return Fail(requests.status());
  const auto link = DaemonLink::Open();
  if (!link.ok()) return Fail(link.status());
  int failure = kExitOk;
  v1::CancelResponse total;
  for (const v1::CancelRequest& request : *requests) {
    if (const auto response = (*link)->Cancel(request); response.ok()) {
      total.set_cancelled(total.cancelled() + response->cancelled());
    } else if (absl::IsUnavailable(response.status())) {
      return Fail(response.status());
    } else if (const int code = Fail(response.status()); failure == kExitOk) {
      failure = code;
    }
  }
  return Conclude(
      failure, options.json ? npuctl::ToJson(total)
                            : StrCat("cancelled ",
                                     Counted(total.cancelled(), "job"), "\n"));
}

int Evict(const EvictOptions& options) {
  std::vector<v1::EvictContextsRequest> requests;
  for (const uint64_t id : options.contexts) {
    requests.emplace_back().set_context(id);
  }
  if (options.all) requests.emplace_back().set_all(true);
  if (requests.empty()) {
    return Fail(absl::InvalidArgumentError(
        "nothing to evict; give a CONTEXT from `npuctl status`, or --all"));
  }
  const auto link = DaemonLink::Open();
  if (!link.ok()) return Fail(link.status());
  int failure = kExitOk;
  std::set<uint64_t> leaving;
  for (const v1::EvictContextsRequest& request : requests) {
    if (const auto response = (*link)->Evict(request); response.ok()) {
      leaving.insert(response->contexts().begin(), response->contexts().end());
    } else if (absl::IsUnavailable(response.status())) {
      return Fail(response.status());
    } else if (const int code = Fail(response.status()); failure == kExitOk) {
      failure = code;
    }
  }
  const auto status = AwaitStatus(**link, [&](const v1::DaemonStatus& now) {
    return std::ranges::none_of(now.contexts(), [&](const v1::Context& c) {
      return leaving.contains(c.id());
    });
  });
  if (!status.ok()) return Fail(status.status());
  v1::EvictContextsResponse total;
  total.mutable_contexts()->Assign(leaving.begin(), leaving.end());
  return Conclude(
      failure, options.json ? npuctl::ToJson(total)
                            : StrCat("evicted ",
                                     Counted(leaving.size(), "context"), "\n"));
}

int Drain(const DrainOptions& options) {
  v1::DrainResponse report;
  const absl::StatusOr<v1::DaemonStatus> status = DrainDevice(options, report);
  if (!status.ok()) return Fail(status.status());
  const npuctl::DeviceUsers users = npuctl::FindDeviceUsers(
      {report.outsider_pids().data(),
       static_cast<size_t>(report.outsider_pids_size())});
  if (options.json) return Print(npuctl::ToJson(*status, users.names));
  std::string text =
      "drained: npud has closed the NPU, and jobs wait for `npuctl resume`\n";
  if (const uint32_t outsiders = status->budget().outsiders(); outsiders > 0) {
    absl::StrAppend(&text, "programs outside npud hold ",
                    Counted(outsiders, "context"), "\n");
  }
  for (const auto& [pid, name] : users.names) {
    absl::StrAppend(&text, "pid ", pid, name.empty() ? "" : " (" + name + ")",
                    " keeps the driver loaded\n");
  }
  if (users.incomplete)
    text +=
        "the driver is in use; run this as root to see other users' processes "
        "too\n";
  return Print(text);
}

int Resume(const ResumeOptions& options) {
  const absl::StatusOr<v1::DaemonStatus> status = ResumeDevice();
  if (!status.ok()) return Fail(status.status());
  const v1::Device& device = status->device();
  const std::string json = options.json ? npuctl::ToJson(*status) : "";
  if (device.state() == "sick") {
    return Conclude(
        Fail(absl::InternalError("the drain has ended, but the NPU is sick: " +
                                 device.diagnosis())),
        json);
  }
  return Print(options.json
                   ? json
                   : StrCat("resumed: the NPU is ", device.state(), "\n"));
}

}  // namespace npud
