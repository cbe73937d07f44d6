#include "daemon/worker/batch.h"

#include <algorithm>
#include <cerrno>
#include <utility>

#include "absl/strings/str_cat.h"
#include "daemon/worker/runner.h"

namespace npud::worker {
namespace {

constexpr uint64_t kMaxBatchNs = 5'000'000;

}  // namespace

const std::vector<Run>& Batch::RunSet(Route& route, size_t use) const {
  Route::Leg& leg = route.legs[leg_];
  auto& sets = leg.run_sets.at(side_);
  if (use == sets.size()) sets.push_back(leg.plan->MakeRuns());
  return sets[use];
}

size_t Batch::SuitableCount(
    std::span<const std::shared_ptr<Route>> entries) const {
  if (entries.size() == 1) return 1;
  Chain chain;
  uint64_t time = 0;
  for (size_t i = 0; i < entries.size(); ++i) {
    Route& route = *entries[i];
    const Plan& plan = *route.legs.front().plan;
    time += route.npu_ns.value_or(kMaxBatchNs);
    // Two jobs may have separate copies of one buffer.
    const bool apart = route.legs.size() > 1 || plan.has_scratchpad() ||
                       plan.slot() != entries[0]->legs.front().plan->slot() ||
                       (plan.copies() && entries[i] != entries[0]);
    const auto fits = [&](const Run& run) { return chain.Add(run); };
    if (apart || time > kMaxBatchNs ||
        !std::ranges::all_of(RunSet(route, 0), fits))
      return std::max<size_t>(i, 1);
  }
  return entries.size();
}

void Batch::Fill(std::span<const std::shared_ptr<Route>> entries) {
  const bool at_first_leg = std::exchange(leg_, 0) == 0;
  entries = entries.first(SuitableCount(entries));
  if (at_first_leg && std::ranges::equal(entries, entries_)) return;
  Clear();
  entries_.assign(entries.begin(), entries.end());
  Load();
}

void Batch::TurnToLeg(size_t leg) {
  leg_ = leg;
  Load();
}

void Batch::Clear() {
  submission_.Clear();
  plans_.clear();
  entries_.clear();
}

void Batch::Load() {
  plans_.clear();
  std::vector<Run> runs;
  for (auto entry = entries_.begin(); entry != entries_.end(); ++entry) {
    const size_t use = std::count(entries_.begin(), entry, *entry);
    if (use == 0) plans_.push_back((*entry)->legs[leg_].plan.get());
    const std::vector<Run>& set = RunSet(**entry, use);
    runs.insert(runs.end(), set.begin(), set.end());
  }
  submission_.Set(plans_.front()->context().handle(), std::move(runs));
}

absl::StatusOr<bool> Batch::Start(absl::FunctionRef<bool()> claim) {
  return StartRuns(plans_, submission_, claim, *outcome_.mutable_timing());
}

size_t Batch::Finish() {
  FinishRuns(plans_, submission_, outcome_);
  const auto [completed, started] = submission_.progress();
  size_t ended = 0;
  size_t begun = 0;
  size_t first_run = 0;
  for (const auto& route : entries_) {
    route->npu_ns = outcome_.timing().npu_ns() / size();
    const Plan& plan = *route->legs[leg_].plan;
    const size_t steps = plan.steps();
    begun += first_run < started || leg_ > 0 ? 1 : 0;
    if (first_run + steps <= completed) {
      ++ended;
    } else if (first_run <= completed) {
      ExplainFailure(
          plan, {completed - first_run, std::min(started - first_run, steps)},
          outcome_);
    }
    first_run += steps;
  }
  // A job that the driver refused has failed, unless the device is gone.
  if (outcome_.driver_errno() != ENODEV)
    begun = std::max(begun, std::min(ended + 1, size()));
  outcome_.set_not_started(size() - begun);
  if (begun > ended + 1) {
    absl::StrAppend(outcome_.mutable_detail(), "; this is one of ",
                    begun - ended,
                    " jobs in one submission, and the driver does not say "
                    "which of them failed or ran");
  }
  return completed_ = ended;
}

void Batch::AddFates(size_t first, wire::RingEnded& ended) const {
  for (size_t i = first; i < size(); ++i) {
    ended.add_fates(i < completed_ ? v1::ENTRY_FATE_COMPLETED
                    : i < size() - outcome_.not_started()
                        ? v1::ENTRY_FATE_FAILED
                        : v1::ENTRY_FATE_NOT_STARTED);
  }
}

bool Batch::CommutesWith(const Batch& other) const {
  if (IsOneJobWith(other)) return true;
  const auto keeps_order = [](const auto& route) {
    return route->request->keeps_order();
  };
  if (std::ranges::any_of(entries_, keeps_order) ||
      std::ranges::any_of(other.entries_, keeps_order))
    return false;
  return std::ranges::none_of(plans_, [&](const Plan* mine) {
    return std::ranges::any_of(other.plans_, [=](const Plan* theirs) {
      return mine != theirs && mine->ConflictsWith(*theirs);
    });
  });
}

bool Batch::IsSelfContained() const {
  return size() > 1 && std::ranges::none_of(plans_, [](const Plan* plan) {
           return plan->copies() || plan->shares_runs();
         });
}

uint64_t Batch::entry_key() const {
  return last()->legs.size() > 1 ? reinterpret_cast<uintptr_t>(this)
                                 : EntryKey(plans_, submission_);
}

}  // namespace npud::worker
