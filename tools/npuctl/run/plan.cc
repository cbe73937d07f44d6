#include "tools/npuctl/run/plan.h"

#include <cmath>
#include <cstdlib>
#include <set>

#include "absl/functional/function_ref.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/time/time.h"
#include "common/base/endpoints.h"
#include "common/base/status_macros.h"
#include "common/base/text.h"
#include "common/base/units.h"
#include "common/formats/artifact_limits.h"
#include "tools/npuctl/common/terminal.h"

namespace npud::npuctl {
namespace {

// Each run's times are kept for the summary.
constexpr uint64_t kMaxRepeat = 10'000'000;
constexpr size_t kMaxDimensions = 32;

absl::Status Refuse(absl::string_view flag, absl::string_view value,
                    absl::string_view wanted) {
  return absl::InvalidArgumentError(absl::StrCat(
      flag, " takes ", wanted, ", not ", Quoted(std::string(value))));
}

std::optional<uint64_t> ToNumber(absl::string_view text) {
  uint64_t number;
  const bool parsed = absl::StartsWithIgnoreCase(text, "0x")
                          ? absl::SimpleHexAtoi(text, &number)
                          : absl::SimpleAtoi(text, &number);
  return parsed ? std::optional(number) : std::nullopt;
}

absl::StatusOr<uint64_t> ParseNumber(absl::string_view flag,
                                     absl::string_view text, uint64_t least,
                                     uint64_t most) {
  const std::optional<uint64_t> number = ToNumber(text);
  if (number && *number >= least && *number <= most) return *number;
  return Refuse(flag, text,
                absl::StrCat("a whole number from ", least, " to ", most));
}

absl::StatusOr<std::vector<uint64_t>> ParseShape(absl::string_view text) {
  std::vector<uint64_t> shape;
  for (const absl::string_view extent :
       absl::StrSplit(text, absl::ByAnyChar("x,"))) {
    if (shape.size() == kMaxDimensions ||
        !absl::SimpleAtoi(extent, &shape.emplace_back()) || shape.back() == 0) {
      return Refuse("--shape", text, "sizes above 0, such as 128x128");
    }
  }
  return shape;
}

absl::StatusOr<std::chrono::milliseconds> ParseTimeout(
    const char* flag, const std::string& text) {
  if (text.empty()) return std::chrono::milliseconds(0);
  constexpr absl::Duration kYear = absl::Hours(24 * 365);
  NPUD_ASSIGN_OR_RETURN(absl::Duration time, ForFlag(flag, ParseTime(text)));
  if (time == absl::InfiniteDuration()) time = kYear;
  if (time > kYear) return Refuse(flag, text, "a time up to a year, or inf");
  return absl::ToChronoMilliseconds(absl::Ceil(time, absl::Milliseconds(1)));
}

absl::StatusOr<double> ParseTolerance(absl::string_view flag,
                                      absl::string_view text) {
  double value = 0;
  if (text.empty() ||
      (absl::SimpleAtod(text, &value) && std::isfinite(value) && value >= 0)) {
    return value;
  }
  return Refuse(flag, text, "a number of 0 or more, such as 1e-3");
}

// Calls `apply` for each N=VALUE of one flag.
absl::Status ForEachBuffer(
    absl::string_view flag, const std::vector<std::string>& words,
    RunPlan& plan,
    absl::FunctionRef<absl::Status(BufferPlan&, absl::string_view)> apply) {
  std::set<uint64_t> seen;
  for (const std::string& word : words) {
    const std::pair<absl::string_view, absl::string_view> parts =
        absl::StrSplit(word, absl::MaxSplits('=', 1));
    const uint64_t index = ToNumber(parts.first).value_or(UINT64_MAX);
    if (index >= formats::kMaxBuffers || parts.second.empty()) {
      return Refuse(flag, word,
                    absl::StrCat("N=VALUE, where N is a buffer from 0 to ",
                                 formats::kMaxBuffers - 1));
    }
    if (!seen.insert(index).second) {
      return absl::InvalidArgumentError(
          absl::StrCat(flag, " names buffer ", index, " twice; keep one"));
    }
    NPUD_RETURN_IF_ERROR(apply(plan.buffers[index], parts.second));
  }
  return absl::OkStatus();
}

absl::Status PlanFiles(const RunCommandOptions& options, RunPlan& plan) {
  const auto into = [](std::string BufferPlan::* field) {
    const char* stream =
        field == &BufferPlan::output ? "/dev/stdout" : "/dev/stdin";
    return [field, stream](BufferPlan& buffer, absl::string_view file) {
      buffer.*field = file == "-" ? stream : std::string(file);
      return absl::OkStatus();
    };
  };
  NPUD_RETURN_IF_ERROR(
      ForEachBuffer("--in", options.inputs, plan, into(&BufferPlan::input)));
  NPUD_RETURN_IF_ERROR(
      ForEachBuffer("--out", options.outputs, plan, into(&BufferPlan::output)));
  NPUD_RETURN_IF_ERROR(ForEachBuffer("--expect", options.expected, plan,
                                     into(&BufferPlan::expected)));
  return ForEachBuffer(
      "--inout", options.inouts, plan,
      [](BufferPlan& buffer, absl::string_view file) {
        if (!buffer.input.empty() || !buffer.output.empty()) {
          return absl::InvalidArgumentError(absl::StrCat(
              "the buffer of --inout ", Quoted(std::string(file)),
              " also has --in or --out; use those two, or --inout alone"));
        }
        buffer.input = buffer.output = std::string(file);
        return absl::OkStatus();
      });
}

absl::Status PlanLayouts(const RunCommandOptions& options, RunPlan& plan) {
  NPUD_RETURN_IF_ERROR(ForEachBuffer(
      "--size", options.sizes, plan,
      [](BufferPlan& buffer, absl::string_view text) -> absl::Status {
        NPUD_ASSIGN_OR_RETURN(buffer.size,
                              ForFlag("--size", ParseSize(std::string(text))));
        return absl::OkStatus();
      }));
  NPUD_RETURN_IF_ERROR(ForEachBuffer(
      "--shape", options.shapes, plan,
      [](BufferPlan& buffer, absl::string_view text) -> absl::Status {
        NPUD_ASSIGN_OR_RETURN(buffer.shape, ParseShape(text));
        return absl::OkStatus();
      }));
  return ForEachBuffer("--dtype", options.dtypes, plan,
                       [](BufferPlan& buffer, absl::string_view name) {
                         buffer.dtype = FindDtype(std::string(name));
                         return buffer.dtype != nullptr
                                    ? absl::OkStatus()
                                    : Refuse("--dtype", name,
                                             "one of " + DtypeNames());
                       });
}

absl::Status PlanTolerance(const RunCommandOptions& options, RunPlan& plan) {
  if (options.atol.empty() && options.rtol.empty()) return absl::OkStatus();
  if (options.expected.empty()) {
    return absl::InvalidArgumentError("a tolerance needs --expect N=FILE");
  }
  Tolerance& tolerance = plan.tolerance.emplace();
  NPUD_ASSIGN_OR_RETURN(tolerance.absolute,
                        ParseTolerance("--atol", options.atol));
  NPUD_ASSIGN_OR_RETURN(tolerance.relative,
                        ParseTolerance("--rtol", options.rtol));
  return absl::OkStatus();
}

absl::Status PlanTrace(const RunCommandOptions& options, RunPlan& plan) {
  if (options.trace.empty()) return absl::OkStatus();
  plan.trace = {.file = OutputPath(options.trace)};
  if (!options.trace_size.empty()) {
    NPUD_ASSIGN_OR_RETURN(
        plan.trace->size,
        ForFlag("--trace-size", ParseSize(options.trace_size)));
    if (*plan.trace->size % 4 != 0) {
      return Refuse("--trace-size", options.trace_size, "a multiple of 4");
    }
  }
  if (!options.trace_buffer.empty()) {
    NPUD_ASSIGN_OR_RETURN(plan.trace->index,
                          ParseNumber("--trace-buffer", options.trace_buffer, 0,
                                      formats::kMaxBuffers - 1));
  }
  return absl::OkStatus();
}

absl::Status PlanKernel(const RunCommandOptions& options,
                        KernelOptions& kernel) {
  kernel = {.name = options.kernel,
            .pinned = options.pinned,
            .dpu_sequence = options.dpu_sequence,
            .preflight = !options.no_preflight};
  if (!options.opcode.empty()) {
    NPUD_ASSIGN_OR_RETURN(
        kernel.opcode, ParseNumber("--opcode", options.opcode, 0, UINT64_MAX));
  }
  if (options.count_unit == "words") {
    kernel.count_unit = CountUnit::kWords;
  } else if (options.count_unit == "bytes") {
    kernel.count_unit = CountUnit::kBytes;
  } else if (!options.count_unit.empty()) {
    return Refuse("--count-unit", options.count_unit, "words or bytes");
  }
  return absl::OkStatus();
}

absl::Status PlanJob(const RunCommandOptions& options, RunOptions& run) {
  if (options.fresh && (options.pinned || options.only_if_loaded)) {
    return absl::InvalidArgumentError(
        absl::StrCat("--fresh contradicts ",
                     options.pinned ? "--pinned" : "--only-if-loaded",
                     "; drop one of them"));
  }
  // A failed run comes back as a result, so that its state can be reported.
  run = {.fail_on_error = false,
         .only_if_loaded = options.only_if_loaded,
         .fresh_context = options.fresh};
  if (!options.priority.empty() &&
      (!absl::SimpleAtoi(options.priority, &run.priority) ||
       run.priority < -2 || run.priority > 2)) {
    return Refuse("--priority", options.priority, "a number from -2 to 2");
  }
  NPUD_ASSIGN_OR_RETURN(run.queue_timeout,
                        ParseTimeout("--queue-timeout", options.queue_timeout));
  NPUD_ASSIGN_OR_RETURN(run.run_timeout,
                        ParseTimeout("--run-timeout", options.run_timeout));
  return absl::OkStatus();
}

std::string LabelOf(const RunCommandOptions& options) {
  const char* inherited = std::getenv(kLabelVariable);
  return options.label.empty() && (inherited == nullptr || *inherited == '\0')
             ? "npuctl run " + options.design
             : options.label;
}

}  // namespace

absl::StatusOr<RunPlan> PlanRun(const RunCommandOptions& options) {
  RunPlan plan = {.client = {.share_group = options.share_group,
                             .label = LabelOf(options)}};
  NPUD_RETURN_IF_ERROR(PlanFiles(options, plan));
  NPUD_RETURN_IF_ERROR(PlanLayouts(options, plan));
  NPUD_RETURN_IF_ERROR(PlanTolerance(options, plan));
  NPUD_RETURN_IF_ERROR(PlanTrace(options, plan));
  NPUD_RETURN_IF_ERROR(PlanKernel(options, plan.kernel));
  NPUD_RETURN_IF_ERROR(PlanJob(options, plan.run));
  if (!options.repeat.empty()) {
    NPUD_ASSIGN_OR_RETURN(
        plan.repeat, ParseNumber("--repeat", options.repeat, 1, kMaxRepeat));
  }
  return plan;
}

}  // namespace npud::npuctl
