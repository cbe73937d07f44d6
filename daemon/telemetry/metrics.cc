#include "daemon/telemetry/metrics.h"

#include <prometheus/counter.h>
#include <prometheus/gauge.h>
#include <prometheus/histogram.h>
#include <prometheus/registry.h>
#include <prometheus/text_serializer.h>

#include <algorithm>
#include <array>
#include <initializer_list>
#include <string_view>
#include <vector>

#include "common/base/waits.h"
#include "daemon/telemetry/log.h"

namespace npud::daemon {
namespace {

using prometheus::Counter;
using prometheus::Histogram;
using prometheus::Registry;
using Words = std::initializer_list<const char*>;

constexpr std::array kWaitBuckets = {1e-4, 1e-3, 0.01, 0.03, 0.1,   0.3,  1.0,
                                     3.0,  10.0, 30.0, 60.0, 180.0, 600.0};
constexpr std::array kCreationBuckets = {1e-3, 3e-3, 0.01, 0.02, 0.04, 0.08,
                                         0.16, 0.32, 0.64, 1.28, 2.56, 5.12};
constexpr std::array kRunBuckets = {3e-5, 1e-4, 3e-4, 1e-3, 3e-3, 0.01, 0.03,
                                    0.1,  0.3,  1.0,  3.0,  10.0, 60.0};

// A family of counters whose series all exist from the start, so that an alert
// on an increase sees the first one.
class CounterFamily {
 public:
  CounterFamily(Registry& registry, const char* name, const char* help,
                const char* label, const std::vector<const char*>& values) {
    auto& family =
        prometheus::BuildCounter().Name(name).Help(help).Register(registry);
    for (const char* value : values) {
      counters_.emplace_back(value, &family.Add({{label, value}}));
    }
  }

  // Ignores a value that the label does not have.
  void Add(std::string_view value, uint64_t amount = 1) {
    for (const auto& [known, counter] : counters_) {
      if (known == value)
        return counter->Increment(static_cast<double>(amount));
    }
  }

  // That of one value of the label, or with none their sum.
  uint64_t Total(std::string_view value = "") const {
    double total = 0;
    for (const auto& [known, counter] : counters_) {
      if (value.empty() || known == value) total += counter->Value();
    }
    return static_cast<uint64_t>(total);
  }

 private:
  std::vector<std::pair<std::string_view, Counter*>> counters_;
};

template <size_t N>
Histogram& AddHistogram(Registry& registry, const char* name, const char* help,
                        const std::array<double, N>& buckets,
                        const prometheus::Labels& labels = {}) {
  return prometheus::BuildHistogram()
      .Name(name)
      .Help(help)
      .Register(registry)
      .Add(labels, Histogram::BucketBoundaries(buckets.begin(), buckets.end()));
}

Histogram& AddWaits(Registry& registry, const char* kind) {
  return AddHistogram(registry, "npud_wait_seconds",
                      "How long a job or gated command waited in all.",
                      kWaitBuckets, {{"kind", kind}});
}

std::vector<const char*> FailureCauses() {
  std::vector<const char*> causes;
  for (auto i = static_cast<int>(Outcome::kRejected);
       i <= static_cast<int>(Outcome::kLost); ++i) {
    causes.push_back(Name(static_cast<Outcome>(i)));
  }
  return causes;
}

void AddGauges(const v1::DaemonStatus& status, Registry& registry) {
  const auto set = [&](const char* name, const char* help, double value,
                       const prometheus::Labels& labels = {}) {
    auto& family =
        prometheus::BuildGauge().Name(name).Help(help).Register(registry);
    family.Add(labels).Set(value);
  };
  const auto count = [&](const char* name, const char* help, const char* label,
                         Words values, const auto& entries, auto value_of) {
    for (const char* value : values) {
      const auto n = std::ranges::count(entries, value, value_of);
      set(name, help, static_cast<double>(n), {{label, value}});
    }
  };
  const v1::Device& device = status.device();
  const v1::Budget& budget = status.budget();
  set("npud_history_fault", "1 while the history file needs attention.",
      status.history_fault().empty() ? 0 : 1);
  set("npud_info", "npud's version and its device.", 1,
      {{"version", status.version().release()},
       {"generation", device.generation()},
       {"simulated", device.simulated() ? "true" : "false"}});
  count("npud_device_state", "1 for the state that the device is in.", "state",
        {"opening", "ready", "checking", "sick", "draining", "drained"},
        std::array{device.state()}, std::identity());
  set("npud_slots_limit", "Slots that npud hands out.", budget.limit());
  set("npud_slots_available", "What outsiders and leaks leave of the limit.",
      budget.available());
  set("npud_slots_used", "Slots with a context or a reservation.",
      budget.used());
  set("npud_slots_lost", "Slots that the driver has leaked.", budget.lost());
  set("npud_outsiders", "Contexts that npud did not grant, as last counted.",
      budget.outsiders());
  count("npud_contexts", "Contexts that npud granted.", "kind",
        {"cached", "pinned", "gated"}, status.contexts(), &v1::Context::kind);
  for (const WaitWords& wait : kWaits) {
    count("npud_queue_depth", "Requests in the queue.", "waiting_for",
          {wait.name}, status.queue(), &v1::Waiter::waiting_for);
  }
  uint64_t longest = 0;
  for (const v1::Waiter& waiter : status.queue()) {
    longest = std::max(longest, waiter.waited_ms());
  }
  set("npud_queue_oldest_seconds", "The longest wait in the queue so far.",
      static_cast<double>(longest) / 1e3);
  const auto worst =
      std::ranges::max_element(status.holds(), {}, &v1::Hold::blocking_ms);
  const bool any = worst != status.holds().end() && worst->blocks() > 0;
  set("npud_blocking_seconds",
      "The longest that one holder has been keeping others waiting.",
      any ? static_cast<double>(worst->blocking_ms()) / 1e3 : 0);
  if (any) {
    set("npud_blocker_info", "That holder, while there is one.", 1,
        {{"holder", std::to_string(worst->job())},
         {"uid", std::to_string(worst->owner().uid())},
         {"pid", std::to_string(worst->owner().pid())}});
  }
  set("npud_connections", "Clients' connections.", status.connections());
}

}  // namespace

struct Metrics::Totals {
  Registry registry;
  CounterFamily jobs{registry,
                     "npud_jobs_total",
                     "Jobs and gated commands that ended.",
                     "result",
                     {"completed", "ended", "cancelled", "failed"}};
  CounterFamily failures{registry, "npud_failures_total",
                         "Jobs and gated commands that failed.", "cause",
                         FailureCauses()};
  CounterFamily evictions{registry,
                          "npud_evictions_total",
                          "Contexts that npud had destroyed.",
                          "reason",
                          {"room", "columns", "exclusive", "idle", "discarded",
                           "requested", "drain", "sick"}};
  CounterFamily swaps{registry,
                      "npud_swaps_total",
                      "Gated contexts that were swapped out.",
                      "reason",
                      {"room", "columns", "tenancy", "exclusive"}};
  CounterFamily retries{registry,
                        "npud_gate_retries_total",
                        "Gated programs' calls that failed and were repeated.",
                        "call",
                        {"open", "query"}};
  CounterFamily refusals{
      registry,
      "npud_refusals_total",
      "Contexts that the driver refused although npud had room.",
      "kind",
      {"cached", "pinned", "gated"}};
  Histogram& job_waits = AddWaits(registry, "job");
  Histogram& command_waits = AddWaits(registry, "command");
  Histogram& creations =
      AddHistogram(registry, "npud_creation_seconds",
                   "How long creating a context took.", kCreationBuckets);
  Histogram& runs = AddHistogram(registry, "npud_run_seconds",
                                 "How long a job ran on the NPU.", kRunBuckets);
};

Metrics::Metrics() : totals_(std::make_unique<Totals>()) {}
Metrics::~Metrics() = default;

void Metrics::Count(const Event& event) {
  Totals& totals = *totals_;
  const double npu = absl::ToDoubleSeconds(event.npu);
  switch (event.type) {
    case EventType::kRuns: {
      // Only their sum is known, so all count as the mean.
      const auto count = static_cast<double>(event.count);
      std::vector<double> increments(kRunBuckets.size() + 1);
      increments[std::ranges::lower_bound(kRunBuckets, npu / count) -
                 kRunBuckets.begin()] = count;
      totals.runs.ObserveMultiple(increments, npu);
      return totals.jobs.Add(Name(event.outcome), event.count);
    }
    case EventType::kJob:
      if (event.count > 0) totals.runs.Observe(npu);
      break;
    case EventType::kCommand:
      break;
    case EventType::kCreated:
      return totals.creations.Observe(
          absl::ToDoubleSeconds(event.end - event.start));
    case EventType::kRefused:
      return totals.refusals.Add(event.kind);
    case EventType::kFreed:
      return (event.swaps > 0 ? totals.swaps : totals.evictions)
          .Add(event.reason);
    case EventType::kRetried:
      return totals.retries.Add(event.kind);
    default:
      return;
  }
  const bool failed = IsFailure(event.outcome);
  totals.jobs.Add(failed ? "failed" : Name(event.outcome));
  if (failed) totals.failures.Add(Name(event.outcome));
  if (event.outcome == Outcome::kRejected) return;
  (event.type == EventType::kJob ? totals.job_waits : totals.command_waits)
      .Observe(absl::ToDoubleSeconds(event.queue));
}

v1::Counters Metrics::Counters() const {
  v1::Counters counters;
  counters.set_jobs_completed(totals_->jobs.Total("completed"));
  counters.set_jobs_failed(totals_->jobs.Total("failed"));
  counters.set_contexts_created(
      totals_->creations.Collect().histogram.sample_count);
  counters.set_contexts_evicted(totals_->evictions.Total());
  counters.set_contexts_swapped(totals_->swaps.Total());
  return counters;
}

std::string Metrics::Render(const v1::DaemonStatus& status,
                            uint64_t history_dropped) const {
  Registry gauges;
  AddGauges(status, gauges);
  prometheus::BuildCounter()
      .Name("npud_log_lines_dropped_total")
      .Help("Lines that npud dropped because its log was not being read.")
      .Register(gauges)
      .Add({})
      .Increment(static_cast<double>(DroppedLogLines()));
  prometheus::BuildCounter()
      .Name("npud_history_dropped_total")
      .Help("Events that npud could not store in its history file.")
      .Register(gauges)
      .Add({})
      .Increment(static_cast<double>(history_dropped));
  const prometheus::TextSerializer text;
  return text.Serialize(gauges.Collect()) +
         text.Serialize(totals_->registry.Collect());
}

}  // namespace npud::daemon
