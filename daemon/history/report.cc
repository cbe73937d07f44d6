#include "daemon/history/report.h"

#include <algorithm>
#include <array>
#include <vector>

#include "absl/strings/str_cat.h"
#include "common/base/text.h"

namespace npud::daemon {
namespace {

constexpr std::array kGroupings = {"label", "user", "run", "test"};
constexpr std::string_view kNesting = " / ";
constexpr size_t kMaxRows = 100'000;
constexpr size_t kMaxRowBytes = 16 << 20;
constexpr size_t kWaiters = 10;

// A damaged file may have any number, and sums of these cannot overflow.
int64_t Bounded(int64_t time) {
  return std::clamp<int64_t>(time, 0, int64_t{1} << 58);
}

bool NamesFailure(std::string_view outcome) {
  return !outcome.empty() && outcome != "completed" && outcome != "ended" &&
         outcome != "cancelled";
}

// The `count` entries with the highest scores, the highest first.
template <typename Entries, typename Score>
auto Highest(const Entries& entries, size_t count, Score score) {
  using Scored = std::pair<double, typename Entries::value_type>;
  const auto before = [](const Scored& a, const Scored& b) {
    return a.first != b.first ? a.first > b.first
                              : a.second->first < b.second->first;
  };
  std::vector<Scored> scored;
  scored.reserve(entries.size());
  for (const auto* entry : entries)
    scored.emplace_back(score(entry->second), entry);
  count = std::min(count, scored.size());
  std::ranges::nth_element(scored, scored.begin() + count, before);
  scored.resize(count);
  std::ranges::sort(scored, before);
  return scored;
}

}  // namespace

Work Work::Of(const v1::Event& event) {
  const auto number = [](uint64_t n) { return static_cast<int64_t>(n); };
  const bool command = event.type() == "command";
  return {.is_command = command,
          .simulated = event.simulated(),
          .uid = event.uid(),
          .container = event.container(),
          .label = event.label(),
          .outcome = event.outcome(),
          .start_us = number(event.start_us()),
          .duration_ns = number(event.duration_ns()),
          .queue_ns = number(event.queue_ns()),
          .held_ns = number(command ? event.held_ns()
                                    : event.load_ns() + event.sync_ns() +
                                          event.npu_ns()),
          .runs = number(command ? event.submissions() : event.count()),
          .client = ClientKey(event.npud_start(), event.pid()),
          .slot_ns = number(event.slot_ns()),
          .kept_waiting_ns = number(event.kept_waiting_ns()),
          .peak_contexts = number(event.peak_contexts()),
          .is_part = event.part_of() != 0,
          .continued = event.continued(),
          .blocker_uid = event.has_blocker_uid()
                             ? std::optional(event.blocker_uid())
                             : std::nullopt,
          .blocker_container = event.blocker_container(),
          .blocker_label = event.blocker_label()};
}

absl::StatusOr<Grouping> ParseGrouping(const std::string& untrusted) {
  if (untrusted.empty()) return Grouping::kLabel;
  for (size_t i = 0; i < kGroupings.size(); ++i) {
    if (untrusted == kGroupings[i]) return static_cast<Grouping>(i);
  }
  return absl::InvalidArgumentError(
      absl::StrCat("a report cannot be by ", Quoted(untrusted),
                   "; choose label, user, run or test"));
}

void ReportBuilder::Row::Add(const Row& more) {
  waited_ns += more.waited_ns;
  held_ns += more.held_ns;
  slot_ns += more.slot_ns;
  kept_waiting_ns += more.kept_waiting_ns;
  runs += more.runs;
  commands += more.commands;
  running += more.running;
  failures += more.failures;
  peak_contexts = std::max(peak_contexts, more.peak_contexts);
  if (more.longest_hold_ns > longest_hold_ns) {
    longest_hold_ns = more.longest_hold_ns;
    longest_hold_end_us = more.longest_hold_end_us;
  }
}

void ReportBuilder::Row::Fill(std::string_view name, v1::ReportRow& out) const {
  out.set_name(Printable(name));
  if (uid) out.set_uid(*uid);
  out.set_commands(commands);
  out.set_waited_s(waited_ns / 1e9);
  out.set_held_s(held_ns / 1e9);
  out.set_slot_s(slot_ns / 1e9);
  out.set_peak_contexts(peak_contexts);
  out.set_failures(failures);
  out.set_kept_waiting_s(kept_waiting_ns / 1e9);
  out.set_runs(runs);
  out.set_running(running);
  out.set_blocker(Printable(blocker));
  out.set_longest_hold_s(static_cast<double>(longest_hold_ns) / 1e9);
  out.set_longest_hold_end_us(longest_hold_end_us);
}

std::string_view ReportBuilder::NameOf(uint32_t uid, std::string_view container,
                                       std::string_view label) {
  switch (grouping_) {
    case Grouping::kUser:
      user_name_ = absl::StrCat(uid, container.empty() ? "" : "@");
      return user_name_ += container;
    case Grouping::kRun:
      return label.substr(0, label.find(kNesting));
    case Grouping::kTest:
      if (const size_t at = label.find(kNesting); at != std::string_view::npos)
        return label.substr(at + kNesting.size());
      break;
    case Grouping::kLabel:
      break;
  }
  return label;
}

std::string_view ReportBuilder::Keep(std::string_view text) {
  auto* copy = static_cast<char*>(memory_.allocate(text.size() + 1, 1));
  return {copy, text.copy(copy, text.size())};
}

ReportBuilder::Row& ReportBuilder::RowOf(const Work& work) {
  const std::string_view name = NameOf(work.uid, work.container, work.label);
  auto it = rows_.find(name);
  if (it == rows_.end()) {
    // Rehashing and long chains would be most of the time for a million rows.
    if (rows_.size() * 2 > rows_.bucket_count())
      rows_.rehash(rows_.size() * 12);
    it = rows_.emplace(Keep(name), Row{.uid = work.uid}).first;
    listed_.push_back(&*it);
  }
  if (it->second.uid != work.uid) it->second.uid.reset();
  return it->second;
}

void ReportBuilder::Add(const Work& work) {
  const int64_t start_us = Bounded(work.start_us);
  const int64_t end_us = start_us + Bounded(work.duration_ns) / 1000;
  Row& row = RowOf(work);
  Row sums =
      work.is_command ? SumsOfCommand(work, row) : SumsOfJob(work, end_us, row);
  sums.runs = work.runs;
  sums.longest_hold_ns = static_cast<int64_t>(sums.held_ns);
  sums.longest_hold_end_us = end_us;
  if (NamesFailure(work.outcome) &&
      viewer_.Oversees({work.uid, std::string(work.container)})) {
    sums.failures = 1;
    ++failures_[std::string(work.outcome)];
  }
  row.Add(sums);
  total_.Add(sums);
  from_us_ = std::min(from_us_, std::max(start_us, since_us_));
  until_us_ = std::max(until_us_, end_us);
  simulated_ |= work.simulated;

  // An entry does not say when it waited and held, so the one is taken to come
  // first and the other last.
  const int64_t waited_until = start_us + Bounded(work.queue_ns) / 1000;
  Plot(Chart::kWaiters,
       waited_until - static_cast<int64_t>(sums.waited_ns / 1000), waited_until,
       sums.waited_ns);
  Plot(Chart::kSlots,
       std::min(waited_until, end_us - sums.longest_hold_ns / 1000), end_us,
       sums.slot_ns);
}

ReportBuilder::Row ReportBuilder::SumsOfJob(const Work& job, int64_t end_us,
                                            Row& row) {
  // A process that takes a new label counts again, however rows are grouped.
  const uint64_t client = job.client ^ std::hash<std::string_view>()(job.label)
                                           << 1;
  if (row.first_client == 0) row.first_client = client;
  int64_t& last_end_us =
      row.first_client == client ? row.first_client_end_us : clients_[client];
  Row sums = {.commands = last_end_us == 0 ? 1U : 0U,
              .peak_contexts = job.runs > 0 ? 1U : 0U};
  sums.held_ns = sums.slot_ns = static_cast<double>(Bounded(job.held_ns));
  // The time behind its own client's earlier jobs is not a wait for the NPU.
  double waited_ns = static_cast<double>(Bounded(job.queue_ns));
  if (last_end_us <= end_us && last_end_us > Bounded(job.start_us))
    waited_ns -= 1e3 * static_cast<double>(last_end_us - Bounded(job.start_us));
  sums.waited_ns = std::max(0.0, waited_ns);
  last_end_us = end_us;
  return sums;
}

ReportBuilder::Row ReportBuilder::SumsOfCommand(const Work& command, Row& row) {
  Row sums = {
      .waited_ns = static_cast<double>(Bounded(command.queue_ns)),
      .kept_waiting_ns = static_cast<double>(Bounded(command.kept_waiting_ns)),
      .peak_contexts = static_cast<uint32_t>(command.peak_contexts)};
  if (command.blocker_uid && command.queue_ns > row.blocked_ns) {
    row.blocked_ns = command.queue_ns;
    row.blocker = Keep(NameOf(*command.blocker_uid, command.blocker_container,
                              command.blocker_label));
  }
  if (command.is_part) return sums;
  sums.commands = command.continued ? 0 : 1;
  sums.running = command.running ? 1 : 0;
  sums.held_ns = static_cast<double>(Bounded(command.held_ns));
  sums.slot_ns = static_cast<double>(Bounded(command.slot_ns));
  return sums;
}

void ReportBuilder::Plot(Chart::Series series, int64_t from_us,
                         int64_t until_us, double total_ns) {
  if (total_ns <= 0 || until_us <= from_us) return;
  chart_.Add(series, std::max(from_us, since_us_), until_us,
             total_ns / 1e3 / static_cast<double>(until_us - from_us));
}

v1::Report ReportBuilder::Finish(uint32_t rows) const {
  v1::Report report;
  report.set_by(kGroupings[static_cast<size_t>(grouping_)]);
  report.set_simulated(simulated_);
  if (!rows_.empty()) report.set_from_us(from_us_);
  report.set_until_us(until_us_);
  size_t bytes = 0;
  for (const auto& [score, entry] : Highest(
           listed_, std::min<size_t>(rows, kMaxRows),
           [](const Row& row) { return row.held_ns + row.kept_waiting_ns; })) {
    bytes += 100 + entry->first.size() + entry->second.blocker.size();
    if (bytes > kMaxRowBytes) break;
    entry->second.Fill(entry->first, *report.add_rows());
  }
  report.set_rows_left_out(rows_.size() - report.rows_size());
  total_.Fill("", *report.mutable_total());
  for (const auto& [waited, entry] : Highest(
           listed_, kWaiters, [](const Row& row) { return row.waited_ns; })) {
    if (waited > 0) entry->second.Fill(entry->first, *report.add_waiters());
  }
  for (const auto& [outcome, count] : failures_) {
    v1::Report::Failures& failures = *report.add_failures();
    failures.set_outcome(Printable(outcome));
    failures.set_count(count);
  }
  std::stable_sort(
      report.mutable_failures()->pointer_begin(),
      report.mutable_failures()->pointer_end(),
      [](const auto* a, const auto* b) { return a->count() > b->count(); });
  *report.mutable_chart() = chart_.Finish();
  return report;
}

}  // namespace npud::daemon
