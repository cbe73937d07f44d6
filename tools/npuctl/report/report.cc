#include "tools/npuctl/report/report.h"

#include <memory>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "client/cpp/output_file.h"
#include "common/base/exit_code.h"
#include "common/base/status_macros.h"
#include "common/base/text.h"
#include "tools/npuctl/common/cells.h"
#include "tools/npuctl/common/daemon_link.h"
#include "tools/npuctl/common/json.h"
#include "tools/npuctl/common/terminal.h"
#include "tools/npuctl/report/document.h"
#include "tools/npuctl/report/html.h"
#include "tools/npuctl/report/text.h"

namespace npud {
namespace {

constexpr uint32_t kRowsForPeople = 20;
constexpr uint32_t kRowsInJson = 10'000;
constexpr uint32_t kLatestFailures = 20;

// Takes "UID" or "UID@CONTAINER".
std::string NameUser(const std::string& text) {
  const std::pair<std::string, std::string> parts =
      absl::StrSplit(text, absl::MaxSplits('@', 1));
  uint32_t uid = 0;
  return absl::SimpleAtoi(parts.first, &uid)
             ? Printable(npuctl::UserName(uid, parts.second))
             : text;
}

// npud may be in a container that does not know the names.
void NameUsers(v1::Report& report) {
  for (auto* rows : {report.mutable_rows(), report.mutable_waiters()}) {
    for (v1::ReportRow& row : *rows) {
      row.set_name(NameUser(row.name()));
      row.set_blocker(NameUser(row.blocker()));
    }
  }
}

absl::StatusOr<std::string> MakeReport(const ReportOptions& options) {
  NPUD_ASSIGN_OR_RETURN(v1::ReadEventsRequest events,
                        npuctl::RequestFor(options.filters));
  v1::ReportRequest request;
  request.set_by(options.by);
  request.set_rows(
      options.rows.value_or(options.json ? kRowsInJson : kRowsForPeople));
  request.set_since_us(events.since_us());
  request.set_label(events.label());
  if (events.has_uid()) request.set_uid(events.uid());
  NPUD_ASSIGN_OR_RETURN(const auto link, npuctl::DaemonLink::Open());
  NPUD_ASSIGN_OR_RETURN(v1::Report report, link->Report(request));
  if (report.by() == "user") NameUsers(report);
  if (options.json) {
    npuctl::SayHistoryFault(report.history_fault());
    return npuctl::ToJson(report);
  }
  events.set_jobs_only(true);
  events.set_failures_only(true);
  events.set_last(kLatestFailures);
  NPUD_ASSIGN_OR_RETURN(const auto failures,
                        npuctl::ReadHistory(*link, events));
  const npuctl::Document document =
      npuctl::Compose(report, failures, options.filters);
  if (options.html) return npuctl::ToHtml(document, report);
  return options.markdown ? npuctl::ToMarkdown(document)
                          : npuctl::ToTables(document);
}

absl::Status WritePage(const std::string& page, client::OutputFile& file) {
  NPUD_RETURN_IF_ERROR(file.Write({page}));
  return file.Commit();
}

}  // namespace

int ShowReport(const ReportOptions& options) {
  const absl::StatusOr<std::string> text = MakeReport(options);
  if (!text.ok()) return npuctl::Fail(text.status());
  if (!options.html) return npuctl::Print(*text);
  const auto file = client::OutputFile::Open(*options.html);
  const absl::Status status =
      file.ok() ? WritePage(*text, **file) : file.status();
  if (!status.ok()) return npuctl::Fail(status);
  if ((*file)->is_stdout()) return kExitOk;
  return npuctl::Print(absl::StrCat("wrote ", Printable(*options.html), "\n"));
}

}  // namespace npud
