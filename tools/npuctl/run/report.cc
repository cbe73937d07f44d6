#include "tools/npuctl/run/report.h"

#include <algorithm>
#include <cstring>
#include <nlohmann/json.hpp>
#include <numeric>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "common/base/text.h"
#include "tools/npuctl/common/json.h"
#include "tools/npuctl/common/terminal.h"

namespace npud::npuctl {
namespace {

using absl::StrCat;
using std::chrono::nanoseconds;

struct Spread {
  std::chrono::nanoseconds min, median, mean, p99, max;
};

// Of all samples but the first, which includes loading, unless it is alone.
// There must be one.
Spread SpreadOf(std::vector<nanoseconds> samples) {
  if (samples.size() > 1) samples.erase(samples.begin());
  std::ranges::sort(samples);
  const size_t count = samples.size();
  const auto rank = [&](size_t percent) {
    return samples[(count * percent + 99) / 100 - 1];
  };
  const nanoseconds sum = std::reduce(samples.begin(), samples.end());
  return {.min = samples.front(),
          .median = rank(50),
          .mean = sum / static_cast<int64_t>(count),
          .p99 = rank(99),
          .max = samples.back()};
}

std::vector<std::string> SpreadRow(const char* name,
                                   const std::vector<nanoseconds>& samples) {
  const Spread spread = SpreadOf(samples);
  return {name,
          FormatTime(spread.min),
          FormatTime(spread.median),
          FormatTime(spread.mean),
          FormatTime(spread.p99),
          FormatTime(spread.max)};
}

void AddFailure(const RunResult& failed, Table& rows) {
  if (failed.job_id != 0) rows.push_back({"Job", StrCat(failed.job_id)});
  if (failed.blame != Blame::kNone) {
    rows.push_back({"Blame", failed.blame == Blame::kCertain
                                 ? "certain: nothing else was running"
                                 : "possible: it may have been a bystander"});
  }
  if (failed.driver_errno != 0) {
    rows.push_back({"Driver", StrCat("errno ", failed.driver_errno, " (",
                                     std::strerror(failed.driver_errno), ")")});
  }
  if (const auto& health = failed.health) {
    rows.push_back(
        {"Health",
         absl::StrFormat("instruction %d, context PC %#x, fatal error %d, "
                         "exception %d at PC %#x, module %d",
                         health->instruction_index, health->context_pc,
                         health->fatal_error_type, health->exception_type,
                         health->exception_pc, health->module)});
  }
}

Json Summary(const std::vector<std::chrono::nanoseconds>& samples) {
  const Spread spread = SpreadOf(samples);
  return {{"min_ns", spread.min.count()},
          {"median_ns", spread.median.count()},
          {"mean_ns", spread.mean.count()},
          {"p99_ns", spread.p99.count()},
          {"max_ns", spread.max.count()}};
}

void AddRuns(const RunReport& report, Json& object) {
  const Timing& timing = report.first->timing;
  object["state"] = ToString(report.state);
  object["context"] = ToString(report.first->context);
  object["timing"] = {{"queue_ns", timing.queue.count()},
                      {"load_ns", timing.load.count()},
                      {"sync_ns", timing.sync.count()},
                      {"npu_ns", timing.npu.count()},
                      {"total_ns", report.total[0].count()}};
  object["latency"] = {{"total", Summary(report.total)},
                       {"npu", Summary(report.npu)}};
  if (!report.failed) return;
  object["job"] = report.failed->job_id;
  object["blame"] = ToString(report.failed->blame);
  object["driver_errno"] = report.failed->driver_errno;
  if (const auto& health = report.failed->health) {
    object["health"] = {{"instruction_index", health->instruction_index},
                        {"context_pc", health->context_pc},
                        {"fatal_error_type", health->fatal_error_type},
                        {"exception_type", health->exception_type},
                        {"exception_pc", health->exception_pc},
                        {"module", health->module}};
  }
}

}  // namespace

std::string Describe(const RunReport& report) {
  if (!report.first) return "";
  const Timing& timing = report.first->timing;
  Table rows = {
      {"Device",
       StrCat(report.device->generation,
              report.device->simulated ? ", simulated by npusim" : "")},
      {"Power", ToString(report.first->power_mode)},
      {"Kernel", report.kernel},
      {"State", ToString(report.state)},
      {"Context", ToString(report.first->context)},
      {"Time",
       StrCat(FormatTime(report.total[0]), " (queue ", FormatTime(timing.queue),
              ", load ", FormatTime(timing.load), ", sync ",
              FormatTime(timing.sync), ", NPU ", FormatTime(timing.npu), ")")}};
  if (const size_t repeats = report.total.size() - 1; repeats > 0) {
    rows.push_back(
        {"Tile state", StrCat("known to have lasted for ", report.state_kept,
                              " of ", Counted(repeats, "repeat"))});
  }
  if (report.failed) AddFailure(*report.failed, rows);
  for (const size_t index : report.matched) {
    rows.push_back({StrCat("Buffer ", index), "as expected"});
  }
  for (const RunReport::Output& output : report.outputs) {
    rows.push_back({StrCat("Buffer ", output.index),
                    StrCat("wrote ", Quoted(output.file), " (",
                           output.type ? Describe(*output.type) : output.format,
                           ", ", FormatBytes(output.bytes), ")")});
  }
  std::string text = FormatTable(rows);
  if (report.total.size() > 1) {
    absl::StrAppend(&text, "\nRuns 2 to ", report.total.size(), ":\n",
                    FormatTable({{"", "MIN", "MEDIAN", "MEAN", "P99", "MAX"},
                                 SpreadRow("Total", report.total),
                                 SpreadRow("NPU", report.npu)}));
  }
  return text;
}

std::string ToJson(const RunReport& report, const absl::Status& outcome) {
  Json object = {{"ok", outcome.ok()}, {"exit_code", ExitCodeFor(outcome)}};
  if (!outcome.ok()) object["error"] = std::string(outcome.message());
  if (report.device) {
    object["generation"] = report.device->generation;
    object["simulated"] = report.device->simulated;
  }
  if (!report.kernel.empty()) object["kernel"] = report.kernel;
  object["runs"] = report.total.size();
  object["runs_with_state_kept"] = report.state_kept;
  if (report.first) object["power_mode"] = ToString(report.first->power_mode);
  if (report.first) AddRuns(report, object);
  object["warnings"] = report.warnings;
  object["outputs"] = Json::array();
  for (const RunReport::Output& output : report.outputs) {
    Json entry = {{"index", output.index},
                  {"file", output.file},
                  {"bytes", output.bytes},
                  {"format", output.format}};
    if (output.type) {
      entry["dtype"] = output.type->dtype->name;
      entry["shape"] = output.type->shape;
    }
    object["outputs"].push_back(std::move(entry));
  }
  object["matched"] = report.matched;
  return Dump(object);
}

}  // namespace npud::npuctl
