#include "daemon/worker/batch.h"

#include <algorithm>
#include <map>
#include <utility>

#include "absl/strings/str_cat.h"
#include "daemon/worker/runner.h"

namespace npud::worker {
namespace {

constexpr uint64_t kMaxBatchNs = 5'000'000;
// Runs from an ELF take room in the device's heap, so fewer are kept.
constexpr size_t kElfWeight = 4;

size_t SuitableCount(std::span<Route* const> entries) {
  size_t runs = 0;
  uint64_t time = 0;
  for (size_t i = 0; i < entries.size(); ++i) {
    const Plan& plan = *entries[i]->plan;
    runs += plan.steps() * (plan.from_elf() ? kElfWeight : 1);
    time += entries[i]->npu_ns.value_or(kMaxBatchNs);
    // Two jobs may have separate copies of one buffer.
    const bool apart = plan.copies() && entries[i] != entries[0];
    if (i > 0 && (runs > Batch::kMaxRuns || time > kMaxBatchNs || apart)) {
      return i;
    }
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
  std::vector<xrt::run> runs;
  for (Route* route : entries) {
    const size_t use = uses[route]++;
    if (use == 0) plans_.push_back(route->plan.get());
    if (use == route->run_sets.size()) {
      route->run_sets.push_back(route->plan->MakeRuns());
    }
    const std::vector<xrt::run>& set = route->run_sets[use];
    runs.insert(runs.end(), set.begin(), set.end());
  }
  submission_.Set(std::move(runs));
  entries_.assign(entries.begin(), entries.end());
}

size_t Batch::Conclude(wire::Finished& outcome) {
  size_t runs = submission_.completed();
  for (size_t i = 0; i < size(); ++i) {
    Route& route = *entries_[i];
    route.npu_ns = outcome.timing().npu_ns() / size();
    if (runs >= route.plan->steps()) {
      runs -= route.plan->steps();
      continue;
    }
    NameFailedStep(*route.plan, runs, outcome);
    if (i + 1 < size()) {
      absl::StrAppend(outcome.mutable_detail(), "; this is one of ", size() - i,
                      " jobs in one submission, of which the first failed and "
                      "the rest may or may not have run");
    }
    return i;
  }
  return size();
}

}  // namespace npud::worker
