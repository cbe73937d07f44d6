#include "tools/npuctl/history/timeline.h"

#include <algorithm>
#include <map>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "client/cpp/output_file.h"
#include "common/base/exit_code.h"
#include "common/base/status_macros.h"
#include "common/base/text.h"
#include "tools/npuctl/common/cells.h"
#include "tools/npuctl/common/daemon_link.h"
#include "tools/npuctl/common/terminal.h"
#include "tools/npuctl/history/event_text.h"
#include "tools/npuctl/history/filters.h"
#include "tools/npuctl/history/trace_file.h"

namespace npud {
namespace {

using absl::StrCat;
using npuctl::Span;

// A month of history would be more than a viewer can open.
constexpr int kMaxEvents = 200'000;

std::string Title(const v1::Event& event) {
  return event.label().empty() ? npuctl::DescribeOwner(event) : event.label();
}

// The event as a mark on npud's own track, for the caller to move elsewhere.
Span Mark(const v1::Event& event) {
  const absl::Time end = npuctl::EndOf(event);
  return {.group = "npud",
          .track = "events",
          .name = npuctl::Headline(event),
          .start = end,
          .end = end,
          .notes = {{"event", npuctl::Headline(event)},
                    {"owner", npuctl::DescribeOwner(event)},
                    {"design", event.design()},
                    {"detail", event.detail()}}};
}

Span SpanOf(const v1::Event& event) {
  Span span = Mark(event);
  const auto place = [&](const char* group, std::string track,
                         std::string name) {
    span.group = group;
    span.track = std::move(track);
    span.name = std::move(name);
    span.start = span.end - absl::Nanoseconds(event.duration_ns());
  };
  const std::string& type = event.type();
  const std::string owner = npuctl::DescribeOwner(event);
  if (type == "created" || type == "freed") {
    place("Slots", "slot", Title(event));
  } else if (type == "waited") {
    place("Waits", "waiter", StrCat(Title(event), ": ", event.reason()));
  } else if (type == "command") {
    place("Runs", owner, event.kind());
  } else if (type == "runs") {
    place("Runs", owner, "fast path");
    span.notes["npu"] = npuctl::ShortTime(absl::Nanoseconds(event.npu_ns()));
  } else if (type == "job" && event.count() > 0) {
    place("Runs", owner, event.detail().empty() ? "run" : event.outcome());
    span.start = span.end - absl::Nanoseconds(event.npu_ns() + event.sync_ns());
  }
  return span;
}

// What has not ended yet, as if it did at `now`.
v1::Event SoFar(const char* type, const v1::Owner& owner, uint64_t age_ms,
                absl::Time now) {
  v1::Event event;
  event.set_type(type);
  event.set_start_us(absl::ToUnixMicros(now - absl::Milliseconds(age_ms)));
  event.set_duration_ns(age_ms * 1'000'000);
  event.set_uid(owner.uid());
  event.set_container(owner.container());
  event.set_pid(owner.pid());
  event.set_label(owner.label());
  return event;
}

// A batch begins a moment before the run or batch ahead of it is recorded. Left
// so, the two would overlap, and take a row each.
void SeparateBatches(std::vector<Span>& spans) {
  constexpr absl::Duration kMoment = absl::Milliseconds(5);
  std::map<std::string, absl::Time> ends;
  for (Span& span : spans) {
    if (span.group != "Runs") continue;
    const absl::Time before = std::exchange(ends[span.track], span.end);
    if (span.name == "fast path" &&
        before < std::min(span.start + kMoment, span.end)) {
      span.start = std::max(span.start, before);
    }
  }
}

// `status` was taken at `now`, before `history`.
std::vector<Span> Arrange(const v1::DaemonStatus& status, absl::Time now,
                          const v1::ReadEventsResponse& history) {
  std::vector<Span> spans;
  // Each npud numbers its contexts from 1.
  std::map<std::pair<uint64_t, uint64_t>, Span> contexts;
  for (const v1::Context& context : status.contexts()) {
    if (context.state() == "loading") continue;
    Span& span = contexts[{history.npud_start(), context.id()}] =
        SpanOf(SoFar("freed", context.owner(), context.age_ms(), now));
    span.notes["event"] = StrCat("context ", context.id(), " still exists");
  }
  for (const v1::Waiter& waiter : status.queue()) {
    v1::Event event = SoFar("waited", waiter.owner(), waiter.waited_ms(), now);
    event.set_reason(waiter.waiting_for());
    spans.emplace_back(SpanOf(event)).notes["event"] =
        StrCat("job ", waiter.id(), " still waits");
  }
  for (const v1::Event& event : history.events()) {
    if (event.type() == "queued") continue;
    Span span = SpanOf(event);
    if (span.group != "Slots") {
      spans.push_back(std::move(span));
      continue;
    }
    if (event.swaps() > 0) spans.emplace_back(Mark(event)).track = "swaps";
    Span& context =
        contexts.try_emplace({event.npud_start(), event.context()}, span)
            .first->second;
    if (event.type() == "created") {
      context.name = span.name;
      context.start = span.start;
      context.prelude = "create";
      context.prelude_end = span.end;
    } else {
      context.end = span.end;
      context.notes = span.notes;
    }
  }
  SeparateBatches(spans);
  for (auto& [id, span] : contexts) spans.push_back(std::move(span));
  return spans;
}

absl::StatusOr<std::string> MakeTrace(const TimelineOptions& options) {
  NPUD_ASSIGN_OR_RETURN(auto request,
                        npuctl::RequestFor({.since = options.since}));
  request.set_last(kMaxEvents);
  const absl::Time since =
      absl::UnixEpoch() + absl::Microseconds(request.since_us());
  NPUD_ASSIGN_OR_RETURN(const auto link, npuctl::DaemonLink::Open());
  NPUD_ASSIGN_OR_RETURN(const auto status, link->Status(/*cached=*/true));
  const absl::Time now = absl::Now();
  NPUD_ASSIGN_OR_RETURN(const auto history,
                        npuctl::ReadHistory(*link, request));
  npuctl::SayHistoryFault(history.history_fault());
  if (history.events_size() >= kMaxEvents)
    npuctl::Say(StrCat("the trace has only the last ", kMaxEvents, " events"));
  std::vector<Span> spans = Arrange(status, now, history);
  std::erase_if(spans, [&](const Span& s) { return s.end < since; });
  for (Span& span : spans) span.start = std::max(span.start, since);
  return npuctl::ToTraceFile(std::move(spans));
}

}  // namespace

int WriteTimeline(const TimelineOptions& options) {
  const absl::StatusOr<std::string> trace = MakeTrace(options);
  if (!trace.ok()) return npuctl::Fail(trace.status());
  if (options.json) return npuctl::Print(*trace);
  const auto file = client::OutputFile::Open(options.path);
  absl::Status status = file.ok() ? (*file)->Write({*trace}) : file.status();
  if (status.ok()) status = (*file)->Commit();
  if (!status.ok()) return npuctl::Fail(status);
  if ((*file)->is_stdout()) return kExitOk;
  return npuctl::Print(StrCat("wrote ", Printable(options.path),
                              "; open it in Perfetto's UI\n"));
}

}  // namespace npud
