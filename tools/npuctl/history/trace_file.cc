#include "tools/npuctl/history/trace_file.h"

#include <algorithm>
#include <cstdint>
#include <nlohmann/json.hpp>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace npud::npuctl {
namespace {

using Json = nlohmann::ordered_json;

// So that no row has its group's id, which would make it a "main thread".
constexpr int kFirstGroupId = 10001;

// Groups are written as processes, and rows as threads. Viewers show a thread's
// id after its name, so the ids count the rows of each group.
class Writer {
 public:
  explicit Writer(absl::Time origin) : origin_(origin) {}

  void Add(const Span& span) {
    const int64_t start = Microseconds(span.start);
    const int64_t end = std::max(start, Microseconds(span.end));
    Group& group = GroupOf(span);
    Json event = {{"name", span.name},
                  {"ph", "X"},
                  {"pid", group.pid},
                  {"tid", RowOf(span, group, start, end)},
                  {"ts", start}};
    if (span.start == span.end) {
      event.update({{"ph", "i"}, {"s", "t"}});
    } else {
      event["dur"] = end - start;
    }
    for (const auto& [key, value] : span.notes) {
      if (!value.empty()) event["args"][key] = value;
    }
    Emit(event);
    if (span.prelude_end <= span.start) return;
    event["name"] = span.prelude;
    event["dur"] = std::min(end, Microseconds(span.prelude_end)) - start;
    Emit(event);
  }

  std::string Finish() const {
    return absl::StrCat(R"({"displayTimeUnit":"ms","otherData":{"start":")",
                        absl::FormatTime(origin_), "\"},\"traceEvents\":[\n",
                        absl::StrJoin(lines_, ",\n"), "\n]}\n");
  }

 private:
  struct Row {
    int tid;
    int64_t free_from;
  };

  struct Group {
    int pid;
    int rows = 0;
    std::map<std::string, std::vector<Row>> tracks;
  };

  int64_t Microseconds(absl::Time time) const {
    return absl::ToInt64Microseconds(time - origin_);
  }

  Group& GroupOf(const Span& span) {
    const int pid = kFirstGroupId + static_cast<int>(groups_.size());
    const auto [it, added] = groups_.try_emplace(span.group, Group{pid});
    if (added) Name("process_name", pid, pid, span.group);
    return it->second;
  }

  int RowOf(const Span& span, Group& group, int64_t start, int64_t end) {
    std::vector<Row>& rows = group.tracks[span.track];
    auto row = std::ranges::find_if(
        rows, [=](const Row& r) { return r.free_from <= start; });
    if (row == rows.end()) {
      row = rows.insert(rows.end(), Row{++group.rows, 0});
      Name("thread_name", group.pid, row->tid, span.track);
    }
    row->free_from = end;
    return row->tid;
  }

  void Name(const char* what, int pid, int tid, const std::string& name) {
    Emit({{"name", what},
          {"ph", "M"},
          {"pid", pid},
          {"tid", tid},
          {"args", {{"name", name}}}});
  }

  void Emit(const Json& event) {
    lines_.push_back(
        event.dump(-1, ' ', false, Json::error_handler_t::replace));
  }

  const absl::Time origin_;
  std::map<std::string, Group> groups_;
  std::vector<std::string> lines_;
};

}  // namespace

std::string ToTraceFile(std::vector<Span> spans) {
  std::ranges::stable_sort(spans, {}, &Span::start);
  Writer writer(spans.empty() ? absl::UnixEpoch() : spans.front().start);
  for (const Span& span : spans) writer.Add(span);
  return writer.Finish();
}

}  // namespace npud::npuctl
