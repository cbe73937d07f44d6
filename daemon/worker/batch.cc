#include "daemon/worker/batch.h"

#include <algorithm>
#include <cerrno>
#include <map>
#include <utility>

#include "absl/strings/str_cat.h"
#include "daemon/worker/runner.h"

namespace npud::worker {
namespace {

constexpr uint64_t kMaxBatchNs = 5'000'000;

const std::vector<Run>& RunSet(Route& route, size_t use) {
  if (use == route.run_sets.size())
    route.run_sets.push_back(route.plan->MakeRuns());
  return route.run_sets[use];
}

size_t SuitableCount(std::span<Route* const> entries) {
  Chain chain;
  uint64_t time = 0;
  for (size_t i = 0; i < entries.size(); ++i) {
    time += entries[i]->npu_ns.value_or(kMaxBatchNs);
    const bool fits = std::ranges::all_of(
        RunSet(*entries[i], 0), [&](const Run& run) { return chain.Add(run); });
    // Two jobs may have separate copies of one buffer.
    const bool apart = entries[i]->plan->copies() && entries[i] != entries[0];
    if (!fits || time > kMaxBatchNs || apart) return std::max<size_t>(i, 1);
  }
  return entries.size();
}

}  // namespace

void Batch::Fill(std::span<Route* const> entries) {
  entries = entries.first(SuitableCount(entries));
  if (std::ranges::equal(entries, entries_)) return;
  entries_.clear();
  plans_.clear();
  std::map<Route*, size_t> uses;
  std::vector<Run> runs;
  for (Route* route : entries) {
    const size_t use = uses[route]++;
    if (use == 0) plans_.push_back(route->plan.get());
    const std::vector<Run>& set = RunSet(*route, use);
    runs.insert(runs.end(), set.begin(), set.end());
  }
  submission_.Set(std::move(runs));
  entries_.assign(entries.begin(), entries.end());
}

size_t Batch::Conclude(wire::Finished& outcome) {
  const auto [completed, started] = submission_.progress();
  size_t ended = 0;
  size_t begun = 0;
  size_t first_run = 0;
  for (Route* route : entries_) {
    route->npu_ns = outcome.timing().npu_ns() / size();
    const size_t steps = route->plan->steps();
    begun += first_run < started ? 1 : 0;
    if (first_run + steps <= completed) {
      ++ended;
    } else if (first_run <= completed) {
      NameFailedStep(
          *route->plan,
          {completed - first_run, std::min(started - first_run, steps)},
          outcome);
    }
    first_run += steps;
  }
  // A job that the driver refused has failed, unless the device is gone.
  if (outcome.driver_errno() != ENODEV)
    begun = std::max(begun, std::min(ended + 1, size()));
  outcome.set_not_started(size() - begun);
  if (begun > ended + 1) {
    absl::StrAppend(outcome.mutable_detail(), "; this is one of ",
                    begun - ended,
                    " jobs in one submission, and the driver does not say "
                    "which of them failed or ran");
  }
  return ended;
}

}  // namespace npud::worker
