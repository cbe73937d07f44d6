#include "tools/npuctl/history/history.h"

#include <memory>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "common/base/exit_code.h"
#include "common/base/status_macros.h"
#include "common/base/text.h"
#include "tools/npuctl/common/cells.h"
#include "tools/npuctl/common/daemon_link.h"
#include "tools/npuctl/common/json.h"
#include "tools/npuctl/common/terminal.h"
#include "tools/npuctl/history/event_text.h"

namespace npud {
namespace {

using npuctl::DaemonLink;

constexpr absl::Duration kReconnectPeriod = absl::Milliseconds(250);
constexpr uint32_t kUsualCount = 20;

struct Reader {
  std::unique_ptr<DaemonLink> link;
  v1::ReadEventsRequest request;
  uint32_t npud_pid = 0;  // Only when following.
};

absl::StatusOr<Reader> Start(const HistoryOptions& options, bool jobs_only) {
  Reader reader;
  v1::ReadEventsRequest& request = reader.request;
  NPUD_ASSIGN_OR_RETURN(request, npuctl::RequestFor(options.filters));
  if (options.last || (!options.all && options.filters.since.empty()))
    request.set_last(options.last.value_or(kUsualCount));
  request.set_jobs_only(jobs_only);
  request.set_failures_only(options.failed);
  request.set_job(options.job);
  NPUD_ASSIGN_OR_RETURN(reader.link, DaemonLink::Open());
  if (options.follow) {
    NPUD_ASSIGN_OR_RETURN(const auto status,
                          reader.link->Status(/*cached=*/true));
    reader.npud_pid = status.pid();
  }
  return reader;
}

// Makes the request ask for what follows `page`, and wait if that is nothing.
void MovePast(const v1::ReadEventsResponse& page,
              v1::ReadEventsRequest& request) {
  request.clear_last();
  request.set_wait(!page.more());
  request.set_after(page.cursor());
  request.set_npud_start(page.npud_start());
}

// The history may be far too long to hold, so `print` gets each page as it
// comes. Returns the exit code, and leaves the reader past the last page.
int PrintPages(Reader& reader,
               absl::FunctionRef<int(const v1::ReadEventsResponse&)> print) {
  int code = kExitOk;
  std::string fault;
  bool has_since = reader.request.since_us() != 0;
  const absl::Status status =
      npuctl::ReadPages(*reader.link, reader.request, [&](const auto& page) {
        if (std::exchange(fault, page.history_fault()) != page.history_fault())
          npuctl::SayHistoryFault(fault);
        if (page.npud_start() == 0 && std::exchange(has_since, false))
          npuctl::Say("the running npud is too old to apply --since");
        MovePast(page, reader.request);
        code = print(page);
        return code == kExitOk;
      });
  return status.ok() ? code : npuctl::Fail(status);
}

int PrintEvents(const v1::ReadEventsResponse& page, bool json) {
  std::string text;
  for (const v1::Event& event : page.events()) {
    absl::StrAppend(&text,
                    json ? npuctl::ToJsonLine(event) : npuctl::EventLine(event),
                    "\n");
  }
  return npuctl::Print(text);
}

absl::Status TryToReconnect(Reader& reader) {
  NPUD_ASSIGN_OR_RETURN(reader.link, DaemonLink::Open());
  NPUD_ASSIGN_OR_RETURN(const auto status,
                        reader.link->Status(/*cached=*/true));
  // npud knows what to make of such a cursor, unless it is an older release.
  if (reader.request.npud_start() != 0) return absl::OkStatus();
  v1::ReadEventsRequest nothing;
  nothing.set_last(0);
  NPUD_ASSIGN_OR_RETURN(const auto end, reader.link->ReadEvents(nothing));
  // In a container a new npud may have the old pid, but its log is shorter.
  if (status.pid() != reader.npud_pid ||
      end.cursor() < reader.request.after()) {
    reader.request.set_after(0);
  }
  reader.npud_pid = status.pid();
  return absl::OkStatus();
}

// Fails only if the new npud's version does not suit this npuctl.
absl::Status Reconnect(Reader& reader) {
  while (true) {
    absl::SleepFor(kReconnectPeriod);
    absl::Status status = TryToReconnect(reader);
    if (status.ok() || absl::IsUnimplemented(status)) return status;
  }
}

int Follow(Reader reader, bool json) {
  v1::ReadEventsRequest& request = reader.request;
  while (true) {
    const auto page = reader.link->ReadEvents(request);
    if (absl::IsUnavailable(page.status())) {
      npuctl::Say("npud has gone; waiting for it to return");
      if (const absl::Status status = Reconnect(reader); !status.ok()) {
        return npuctl::Fail(status);
      }
      continue;
    }
    if (!page.ok()) return npuctl::Fail(page.status());
    if (page->missed() > 0) {
      npuctl::Say("fell behind, and missed " +
                  Counted(page->missed(), "event"));
    }
    if (const int code = PrintEvents(*page, json); code != kExitOk) return code;
    MovePast(*page, request);
  }
}

}  // namespace

int ShowJobs(const HistoryOptions& options) {
  absl::StatusOr<Reader> reader = Start(options, /*jobs_only=*/true);
  if (!reader.ok()) return npuctl::Fail(reader.status());
  if (!options.json) {
    // The columns' widths depend on every row.
    npuctl::JobsTable table;
    const int code = PrintPages(*reader, [&table](const auto& page) {
      for (const v1::Event& job : page.events()) table.Add(job);
      return kExitOk;
    });
    return code == kExitOk ? npuctl::Print(table.Format()) : code;
  }
  std::string text = "{\"jobs\": [";
  const char* separator = "\n";
  const int code = PrintPages(*reader, [&](const auto& page) {
    for (const v1::Event& job : page.events())
      absl::StrAppend(&text, std::exchange(separator, ",\n"),
                      npuctl::ToJsonLine(job));
    return npuctl::Print(std::exchange(text, ""));
  });
  return code == kExitOk ? npuctl::Print("]}\n") : code;
}

int ShowEvents(const HistoryOptions& options) {
  absl::StatusOr<Reader> reader = Start(options, /*jobs_only=*/false);
  if (!reader.ok()) return npuctl::Fail(reader.status());
  const int code = PrintPages(*reader, [&](const auto& page) {
    return PrintEvents(page, options.json);
  });
  if (code != kExitOk || !options.follow) return code;
  return Follow(*std::move(reader), options.json);
}

}  // namespace npud
