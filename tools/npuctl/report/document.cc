#include "tools/npuctl/report/document.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/time/time.h"
#include "common/base/text.h"
#include "tools/npuctl/common/cells.h"

namespace npud::npuctl {
namespace {

using absl::StrAppend;
using absl::StrCat;
using Kind = Column::Kind;

// A label can be a whole command line. The JSON has all of it.
constexpr size_t kMaxTextBytes = 300;

std::string Cut(const std::string& text) {
  return Printable(text, kMaxTextBytes);
}

std::string NameOf(const std::string& name) {
  return name.empty() ? "(no label)" : Cut(name);
}

// "Label", "User", "Run" or "Test".
std::string NameTitle(const v1::Report& report) {
  std::string title = Printable(report.by());
  if (!title.empty()) title[0] = absl::ascii_toupper(title[0]);
  return title;
}

std::string Scope(const v1::Report& report, const HistoryFilters& filters) {
  const auto date = [](uint64_t us, const char* format) {
    return absl::FormatTime(format, absl::UnixEpoch() + absl::Microseconds(us),
                            absl::LocalTimeZone());
  };
  std::string scope = "No work is recorded";
  if (report.until_us() != 0) {
    scope = StrCat(date(report.from_us(), "%Y-%m-%d %H:%M:%S"), " to ",
                   date(report.until_us(), "%Y-%m-%d %H:%M:%S %Z"));
  } else if (!filters.since.empty()) {
    scope += " in that time";
  }
  if (!filters.user.empty()) StrAppend(&scope, ", for ", Cut(filters.user));
  if (!filters.label.empty())
    StrAppend(&scope, ", with ", Quoted(filters.label), " in the label");
  return scope + ".";
}

std::string Deeds(const v1::ReportRow& hog) {
  std::string text = StrCat("held the NPU for ", Seconds(hog.held_s()));
  if (hog.commands() > 1) StrAppend(&text, " in ", hog.commands(), " commands");
  if (hog.kept_waiting_s() > 0)
    StrAppend(&text, " and kept others waiting for ",
              Seconds(hog.kept_waiting_s()));
  return text + (hog.running() > 0 ? ". It is still running." : ".");
}

Section Holders(const v1::Report& report) {
  Section section = {.title = "Who held the NPU",
                     .columns = {{NameTitle(report), Kind::kName},
                                 {"Held", Kind::kNumber},
                                 {"Kept waiting", Kind::kNumber},
                                 {"Waited", Kind::kNumber},
                                 {"Slot time", Kind::kNumber},
                                 {"Peak", Kind::kNumber},
                                 {"Commands", Kind::kNumber},
                                 {"Runs", Kind::kNumber},
                                 {"Failures", Kind::kNumber}}};
  double most = 0;
  for (const v1::ReportRow& row : report.rows()) {
    section.rows.push_back({NameOf(row.name()), Seconds(row.held_s()),
                            Seconds(row.kept_waiting_s()),
                            Seconds(row.waited_s()), Seconds(row.slot_s()),
                            OrDash(row.peak_contexts()), OrDash(row.commands()),
                            OrDash(row.runs()), OrDash(row.failures())});
    const double weight = row.held_s() + row.kept_waiting_s();
    most = std::max(most, weight);
    section.weights.push_back(most > 0 ? weight / most : 0);
  }
  if (report.rows_left_out() > 0) {
    section.note =
        StrCat("Not listed: ", Counted(report.rows_left_out(), "lighter row"),
               ". The flag -n shows more.");
  }
  return section;
}

Section Waiters(const v1::Report& report) {
  Section section = {.title = "Who waited",
                     .note = report.waiters().empty() ? "Nobody." : "",
                     .columns = {{NameTitle(report), Kind::kName},
                                 {"Waited", Kind::kNumber},
                                 {"Blocked by", Kind::kName}}};
  for (const v1::ReportRow& row : report.waiters()) {
    section.rows.push_back({NameOf(row.name()), Seconds(row.waited_s()),
                            OrDash(Cut(row.blocker()))});
  }
  return section;
}

Section Failures(const v1::Report& report,
                 const v1::ReadEventsResponse& failures) {
  Section section = {
      .title = "What failed",
      .note = "No failures. Other users' show only to administrators.",
      .columns = {{"Label", Kind::kName},
                  {"Outcome", Kind::kWord},
                  {"Ended", Kind::kWord},
                  {"Job", Kind::kNumber},
                  {"User", Kind::kWord},
                  {"Cause", Kind::kProse}}};
  for (const v1::Event& event : failures.events()) {
    section.rows.push_back({NameOf(event.label()), Cut(event.outcome()),
                            TimeOfDay(EndOf(event)), OrDash(event.job()),
                            Cut(UserName(event.uid(), event.container())),
                            OrDash(Cut(event.detail()))});
  }
  std::ranges::reverse(section.rows);
  if (report.failures().empty() && section.rows.empty()) return section;
  std::vector<std::string> counts;
  for (const v1::Report::Failures& some : report.failures())
    counts.push_back(StrCat(some.count(), " ", Cut(some.outcome())));
  section.note = StrCat("In all: ", absl::StrJoin(counts, ", "), ".");
  if (report.total().failures() > section.rows.size())
    StrAppend(&section.note, " The latest are listed.");
  return section;
}

}  // namespace

std::string Seconds(double seconds) {
  return seconds > 0 ? ShortTime(absl::Seconds(seconds)) : "-";
}

Document Compose(const v1::Report& report,
                 const v1::ReadEventsResponse& failures,
                 const HistoryFilters& filters) {
  Document document = {
      .title = report.simulated() ? "NPU usage (simulated)" : "NPU usage",
      .scope = Scope(report, filters)};
  if (!report.history_fault().empty()) {
    document.caveats.push_back(StrCat("Some history may be missing: ",
                                      Printable(report.history_fault()), "."));
  }
  if (!report.stored()) {
    document.caveats.emplace_back(
        "This npud has no history file, so this is only the latest work since "
        "it started.");
  }
  if (report.until_us() == 0) return document;
  const v1::ReportRow& total = report.total();
  const std::string held = ShortTime(absl::Seconds(total.held_s()));
  const std::string waited = ShortTime(absl::Seconds(total.waited_s()));
  document.totals = {{"Commands", StrCat(total.commands())},
                     {"Held", held},
                     {"Waited", waited},
                     {"Failures", StrCat(total.failures())}};
  document.summary =
      StrCat(Counted(total.commands(), "command"), " held the NPU for ", held,
             " and waited ", waited, ", with ",
             Counted(total.failures(), "failure"), ".");
  if (!report.rows().empty() && report.rows(0).held_s() > 0) {
    document.hog = NameOf(report.rows(0).name());
    document.hog_deeds = Deeds(report.rows(0));
  }
  document.sections = {Holders(report), Waiters(report),
                       Failures(report, failures)};
  return document;
}

}  // namespace npud::npuctl
