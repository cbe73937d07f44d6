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

struct Reader {
  std::unique_ptr<DaemonLink> link;
  v1::ReadEventsRequest request;
  v1::ReadEventsResponse history;
  uint32_t npud_pid = 0;  // Only when following.
};

absl::StatusOr<Reader> Start(const HistoryOptions& options, bool jobs_only) {
  Reader reader;
  v1::ReadEventsRequest& request = reader.request;
  if (!options.all) request.set_last(options.last);
  request.set_jobs_only(jobs_only);
  request.set_failures_only(options.failed);
  request.set_job(options.job);
  // As npud keeps labels.
  request.set_label(Printable(options.label));
  if (!options.user.empty()) {
    NPUD_ASSIGN_OR_RETURN(const uint32_t uid, npuctl::ParseUser(options.user));
    request.set_uid(uid);
  }
  NPUD_ASSIGN_OR_RETURN(reader.link, DaemonLink::Open());
  if (options.follow) {
    NPUD_ASSIGN_OR_RETURN(const auto status,
                          reader.link->Status(/*cached=*/true));
    reader.npud_pid = status.pid();
  }
  NPUD_ASSIGN_OR_RETURN(reader.history,
                        npuctl::ReadHistory(*reader.link, request));
  return reader;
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

// Keeps the reader's place in the log, unless npud has restarted.
absl::Status TryToReconnect(Reader& reader) {
  NPUD_ASSIGN_OR_RETURN(reader.link, DaemonLink::Open());
  NPUD_ASSIGN_OR_RETURN(const auto status,
                        reader.link->Status(/*cached=*/true));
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
  request.clear_last();
  request.set_wait(true);
  request.set_after(reader.history.cursor());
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
    request.set_after(page->cursor());
  }
}

}  // namespace

int ShowJobs(const HistoryOptions& options) {
  const absl::StatusOr<Reader> reader = Start(options, /*jobs_only=*/true);
  if (!reader.ok()) return npuctl::Fail(reader.status());
  const auto& events = reader->history.events();
  if (options.json) {
    return npuctl::Print(
        absl::StrCat("{\"jobs\": ", npuctl::ToJsonList(events), "}\n"));
  }
  return npuctl::Print(npuctl::JobsTable(reader->history));
}

int ShowEvents(const HistoryOptions& options) {
  absl::StatusOr<Reader> reader = Start(options, /*jobs_only=*/false);
  if (!reader.ok()) return npuctl::Fail(reader.status());
  const int code = PrintEvents(reader->history, options.json);
  if (code != kExitOk || !options.follow) return code;
  return Follow(*std::move(reader), options.json);
}

}  // namespace npud
