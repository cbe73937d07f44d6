#include "tools/npuctl/history/event_text.h"

#include <cstring>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "common/base/text.h"
#include "tools/npuctl/common/cells.h"
#include "tools/npuctl/common/terminal.h"

namespace npud::npuctl {
namespace {

using absl::StrCat;

std::string Time(uint64_t ns) {
  return ns == 0 ? "-" : ShortTime(absl::Nanoseconds(ns));
}

std::string Ending(const v1::Event& event) {
  const std::string& outcome = event.outcome();
  if (outcome.empty()) return "ended";
  return outcome == "completed" || outcome == "ended" || outcome == "cancelled"
             ? outcome
             : StrCat("failed (", outcome, ")");
}

std::string KindOf(const v1::Event& job) {
  std::string kind = job.kind();
  if (job.count() > 1) absl::StrAppend(&kind, " x", job.count());
  if (job.submissions() > 0)
    absl::StrAppend(&kind, ", ", Counted(job.submissions(), "run"));
  if (job.swaps() > 0)
    absl::StrAppend(&kind, ", ", Counted(job.swaps(), "swap"));
  return kind;
}

// The detail, and what else is out of the ordinary.
std::string Remarks(const v1::Event& event) {
  std::vector<std::string> remarks;
  const auto add = [&remarks](bool wanted, const auto&... pieces) {
    if (wanted) remarks.push_back(StrCat(pieces...));
  };
  add(!event.detail().empty(), event.detail());
  if (event.has_blocker_uid()) {
    add(true, "waited for job ", event.blocker_job(), " (",
        UserName(event.blocker_uid(), event.blocker_container()), ", ",
        Quoted(event.blocker_label()), ")");
  }
  add(event.kept_waiting_ns() > 0, "kept others waiting for ",
      Time(event.kept_waiting_ns()));
  add(event.hung_runs() > 0, Counted(event.hung_runs(), "run"), " hung");
  add(event.outsiders() > 0, "outsiders had ",
      Counted(event.outsiders(), "context"), " meanwhile");
  add(event.type() != "power" && !event.power_mode().empty() &&
          event.power_mode() != "default",
      "power mode ", event.power_mode());
  add(event.continued(), "began under an earlier npud");
  return absl::StrJoin(remarks, "; ");
}

std::string CommandFigures(const v1::Event& command) {
  std::string text;
  if (command.swaps() > 0) text = " and " + Counted(command.swaps(), "swap");
  if (command.held_ns() > 0)
    absl::StrAppend(&text, ", held ", Time(command.held_ns()));
  if (command.submissions() > 0)
    absl::StrAppend(&text, ", ", Counted(command.submissions(), "run"));
  return text;
}

std::string AdminHeadline(const v1::Event& event) {
  if (event.kind() == "evict") {
    return StrCat("asked to evict context ", event.context());
  }
  if (event.kind() == "kill") return StrCat("asked to kill job ", event.job());
  if (event.kind() != "cancel") return StrCat("asked to ", event.kind());
  return StrCat("cancelled ", event.job() != 0 ? StrCat("job ", event.job())
                                               : Counted(event.count(), "job"));
}

}  // namespace

std::string Headline(const v1::Event& event) {
  const std::string& type = event.type();
  const std::string job = StrCat("job ", event.job());
  const std::string context =
      StrCat(event.kind(), " context ", event.context());
  const std::string time = ShortTime(absl::Nanoseconds(event.duration_ns()));
  const std::string wait = WaitInWords(event.reason(), event.kind());
  if (type == "job") return StrCat(job, " ", Ending(event), " after ", time);
  if (type == "command") {
    return StrCat(job, " (", event.kind(), ") ", Ending(event), " after ", time,
                  CommandFigures(event));
  }
  if (type == "runs") {
    return StrCat(Counted(event.count(), "run"), " on the fast path in ", time);
  }
  if (type == "queued") return StrCat(job, " waits for ", wait);
  if (type == "waited") return StrCat(job, " waited ", time, " for ", wait);
  if (type == "created") {
    return StrCat(context,
                  event.swaps() > 0 ? " brought back in " : " created in ",
                  time, " for ", job);
  }
  if (type == "refused") {
    return StrCat("the driver refused ", context, " for ", job);
  }
  if (type == "freed") {
    return StrCat(context,
                  event.swaps() > 0 ? " swapped out after " : " freed after ",
                  time, " (", event.reason(), ")");
  }
  if (type == "retried") {
    return StrCat("the gate repeats a failed ", event.kind(), " (",
                  std::strerror(static_cast<int>(event.count())), ")");
  }
  if (type == "device") return StrCat("the device is ", event.kind());
  if (type == "power") return StrCat("the power mode is ", event.power_mode());
  if (type == "outsiders") {
    return StrCat("outsiders hold ", Counted(event.count(), "context"));
  }
  return type == "admin" ? AdminHeadline(event) : type;
}

std::string DescribeOwner(const v1::Event& event) {
  if (!event.has_uid()) return "";
  std::string text = UserName(event.uid(), event.container());
  if (event.pid() != 0) absl::StrAppend(&text, ", pid ", event.pid());
  if (!event.label().empty())
    absl::StrAppend(&text, ", ", Quoted(event.label()));
  return text;
}

std::string EventLine(const v1::Event& event) {
  std::string line = absl::StrFormat(
      "%s  %-9s  %s", TimeOfDay(EndOf(event), /*milliseconds=*/true),
      event.type(), Headline(event));
  if (event.has_uid()) absl::StrAppend(&line, " [", DescribeOwner(event), "]");
  if (const std::string remarks = Remarks(event); !remarks.empty())
    absl::StrAppend(&line, ": ", remarks);
  return Printable(line);
}

void JobsTable::Add(const v1::Event& job) {
  rows_.push_back({OrDash(job.job()), TimeOfDay(EndOf(job)),
                   OrDash(job.outcome()), KindOf(job), Time(job.queue_ns()),
                   Time(job.load_ns()), Time(job.sync_ns()), Time(job.npu_ns()),
                   Time(job.held_ns()), Time(job.duration_ns()),
                   UserName(job.uid(), job.container()), OrDash(job.pid()),
                   OrDash(job.label())});
  if (const std::string remarks = Remarks(job); !remarks.empty())
    rows_.push_back({"", remarks});
}

}  // namespace npud::npuctl
