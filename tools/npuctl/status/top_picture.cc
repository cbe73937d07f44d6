#include "tools/npuctl/status/top_picture.h"

#include <algorithm>
#include <map>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "common/base/text.h"
#include "tools/npuctl/common/cells.h"
#include "tools/npuctl/common/terminal.h"

namespace npud::npuctl {
namespace {

using absl::StrCat;
using Lines = std::vector<std::string>;

// So that a long name does not push the label off the screen.
constexpr size_t kUserWidth = 10;

std::string Time(uint64_t ms) { return ShortTime(absl::Milliseconds(ms)); }
template <typename Owned>
std::string User(const Owned& thing) {
  return Shorten(UserName(thing.uid(), thing.container()), kUserWidth);
}

std::string Label(const v1::Owner& owner) {
  return owner.label().empty() && !owner.share_group().empty()
             ? StrCat("(group ", owner.share_group(), ")")
             : OrDash(owner.label());
}

char Symbol(const v1::Context& context) {
  if (context.state() == "loading" || context.state() == "evicting" ||
      context.state() == "ending")
    return '~';
  if (context.kind() == "gated") return 'G';
  if (context.kind() == "pinned") return 'P';
  return context.state() == "busy" ? '#' : '=';
}

// One character for each of the device's slots that is npud's or taken.
std::string SlotBar(const v1::DaemonStatus& status) {
  const v1::Budget& budget = status.budget();
  std::string bar;
  for (const v1::Context& context : status.contexts()) bar += Symbol(context);
  std::ranges::sort(bar, {},
                    [](char c) { return std::string("GP#=~").find(c); });
  bar.resize(std::max<size_t>(bar.size(), budget.used()), 'r');
  bar.resize(std::max<size_t>(bar.size(), budget.available()), '.');
  return bar.append(budget.outsiders(), 'o').append(budget.lost(), 'x');
}

Lines Heading(const Snapshot& now, const Snapshot* earlier, bool live) {
  const v1::Device& device = now.status.device();
  const v1::Counters& counters = now.status.counters();
  std::string rate;
  if (earlier != nullptr && earlier->status.pid() == now.status.pid()) {
    const uint64_t jobs =
        counters.jobs_completed() - earlier->status.counters().jobs_completed();
    rate = absl::StrFormat(" (%.0f/s)",
                           static_cast<double>(jobs) /
                               absl::ToDoubleSeconds(now.time - earlier->time));
  }
  const bool usual_power =
      device.power_mode().empty() || device.power_mode() == "default";
  Lines lines = {
      StrCat("npud ", now.status.version().release(), "  ", device.generation(),
             " ", device.state(), device.simulated() ? " (simulated)" : "",
             usual_power ? "" : "  " + device.power_mode() + " power", "  ",
             TimeOfDay(now.time), live ? "  q quits" : "")};
  if (!device.diagnosis().empty()) lines.push_back(device.diagnosis());
  lines.push_back(StrCat("Slots [", SlotBar(now.status), "]  ",
                         DescribeSlots(now.status.budget()), ", ",
                         now.status.queue_size(), " waiting"));
  lines.emplace_back(
      "       G gated  P pinned  # busy  = idle  ~ changing  r reserved  o "
      "outsider");
  lines.push_back(StrCat("Jobs  ", counters.jobs_completed(), " completed",
                         rate, ", ", counters.jobs_failed(), " failed; ",
                         Counted(counters.contexts_created(), "context"),
                         " created, ", counters.contexts_evicted(),
                         " evicted"));
  if (counters.contexts_swapped() > 0)
    absl::StrAppend(&lines.back(), ", ", counters.contexts_swapped(),
                    " swapped");
  return lines;
}

// A row for each owner and kind, the largest first, after the reservations.
Table Holders(const v1::DaemonStatus& status) {
  Table rows = {
      {"JOB", "HOLDS", "KIND", "STATE", "FOR", "USER", "PID", "LABEL"}};
  const auto add = [&](Lines row, const v1::Owner& owner) {
    row.insert(row.end(), {User(owner), OrDash(owner.pid()), Label(owner)});
    rows.push_back(row);
  };
  for (const v1::Reservation& entry : status.reservations()) {
    const auto hold =
        std::ranges::find(status.holds(), entry.job(), &v1::Hold::job);
    add({OrDash(entry.job()),
         entry.exclusive() ? "all" : StrCat(entry.contexts()),
         entry.exclusive() ? "exclusive" : "reserved", "-",
         hold == status.holds().end() ? "-" : Time(hold->held_ms())},
        entry.owner());
  }
  using Holding = std::vector<const v1::Context*>;
  std::map<std::pair<std::string, std::string>, Holding> by_owner;
  for (const v1::Context& c : status.contexts()) {
    by_owner[{c.owner().SerializeAsString(), c.kind()}].push_back(&c);
  }
  std::vector<Holding> holdings;
  holdings.reserve(by_owner.size());
  for (const auto& [key, holding] : by_owner) holdings.push_back(holding);
  std::ranges::stable_sort(holdings, std::greater(), &Holding::size);
  for (const Holding& holding : holdings) {
    std::string state = "idle";
    uint64_t age_ms = 0;
    for (const v1::Context* context : holding) {
      if (state == "idle" || context->state() == "busy")
        state = context->state();
      age_ms = std::max(age_ms, context->age_ms());
    }
    if (state == "held" &&
        !std::ranges::all_of(holding, &v1::Context::swappable))
      state = "firm";
    if (state == "held" && holding[0]->swaps() > 0)
      state = Counted(holding[0]->swaps(), "swap");
    add({OrDash(holding[0]->job()), StrCat(holding.size()), holding[0]->kind(),
         state, Time(age_ms)},
        holding[0]->owner());
  }
  if (const uint32_t outsiders = status.budget().outsiders(); outsiders > 0) {
    rows.push_back({"-", StrCat(outsiders), "outsider", "-", "-", "-", "-",
                    "(programs outside npud)"});
  }
  return rows;
}

Table Queue(const v1::DaemonStatus& status) {
  Table rows = {
      {"JOB", "KIND", "WAITS FOR", "WAITED", "LEFT", "USER", "LABEL"}};
  for (const v1::Waiter& w : status.queue()) {
    rows.push_back({OrDash(w.id()), w.kind(),
                    WaitInWords(w.waiting_for(), w.kind()), Time(w.waited_ms()),
                    w.timeout_ms() == 0 ? "-" : Time(w.timeout_ms()),
                    User(w.owner()), Label(w.owner())});
  }
  return rows;
}

// The newest first.
Table Failures(const v1::ReadEventsResponse& failures) {
  Table rows = {{"JOB", "FAILED", "CAUSE", "USER", "LABEL"}};
  for (int i = failures.events_size() - 1; i >= 0; --i) {
    const v1::Event& e = failures.events(i);
    rows.push_back({OrDash(e.job()), TimeOfDay(EndOf(e)), e.outcome(), User(e),
                    StrCat(OrDash(e.label()), e.detail().empty() ? "" : ": ",
                           e.detail())});
  }
  return rows;
}

// Deals out `room` rows one by one, so that no table starves another.
void Trim(std::vector<Table>& tables, size_t room) {
  std::vector<size_t> shares(tables.size(), 1);
  for (size_t size = 2, dealt = 1; dealt > 0; ++size) {
    dealt = 0;
    for (size_t i = 0; i < tables.size(); ++i) {
      if (dealt < room && tables[i].size() >= size) shares[i] = size, ++dealt;
    }
    room -= dealt;
  }
  for (size_t i = 0; i < tables.size(); ++i) {
    const size_t size = tables[i].size();
    if (size <= shares[i]) continue;
    tables[i].resize(shares[i] - 1);
    tables[i].push_back({StrCat(
        "... and ", size - std::max<size_t>(shares[i] - 1, 1), " more")});
  }
}

Lines Fit(Lines lines, std::optional<ScreenSize> screen) {
  if (screen && lines.size() > screen->rows) lines.resize(screen->rows);
  for (std::string& line : lines) {
    line = Printable(line);
    if (screen) line = Shorten(line, screen->columns);
  }
  return lines;
}

}  // namespace

Lines Picture(const Snapshot& now, const Snapshot* earlier,
              std::optional<ScreenSize> screen) {
  Lines lines = Heading(now, earlier, screen.has_value());
  std::vector<Table> tables = {Holders(now.status), Queue(now.status),
                               Failures(now.failures)};
  const Lines instead = {"Nobody holds a context.", "Nobody waits.",
                         "No recent failures."};
  for (size_t i = 0; i < tables.size(); ++i) {
    if (tables[i].size() == 1) tables[i] = {{instead[i]}};
  }
  // Each table has a blank line and a header.
  const size_t fixed = lines.size() + 2 * tables.size();
  if (screen) Trim(tables, screen->rows - std::min(screen->rows, fixed));
  for (const Table& table : tables) {
    lines.emplace_back();
    const Lines rows =
        absl::StrSplit(FormatTable(table), '\n', absl::SkipEmpty());
    lines.insert(lines.end(), rows.begin(), rows.end());
  }
  return Fit(std::move(lines), screen);
}

Lines Apology(const absl::Status& cause, ScreenSize screen) {
  Lines lines = absl::StrSplit(std::string(cause.message()), "; ");
  lines.insert(lines.begin(), {"Waiting for npud.  q quits", ""});
  return Fit(std::move(lines), screen);
}

}  // namespace npud::npuctl
