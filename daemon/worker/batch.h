#ifndef NPUD_DAEMON_WORKER_BATCH_H_
#define NPUD_DAEMON_WORKER_BATCH_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "daemon/worker/plan.h"
#include "daemon/worker/routes.h"
#include "daemon/worker/submission.h"

namespace npud::worker {

// Consecutive entries of a ring as one chain, since a further run in a
// runlist costs a fraction of a dispatch. A batch is short, so that neither a
// revocation nor a result waits long for it. A job of several legs goes alone,
// one leg at a time.
//
// It has at most 24 runs of one opcode, within 4 KiB, and only as many as last
// took 5 ms. With more waiting, a second batch is submitted behind the first,
// but only if neither writes what another job of the other uses, since the NPU
// goes on with it after a failure. Where tile state may matter (a pin,
// only_if_loaded or exclusivity), that is done only for repeats of one job.
class Batch {
 public:
  // `side` chooses among each route's run sets.
  explicit Batch(size_t side) : side_(side) {}

  // Takes the first of `entries`, which must be planned, and as many more as
  // suit. These can throw what XRT throws.
  void Fill(std::span<const std::shared_ptr<Route>> entries);
  void TurnToLeg(size_t leg);
  // Lets go of its routes and their runs.
  void Clear();

  // As StartRuns.
  absl::StatusOr<bool> Start(absl::FunctionRef<bool()> claim);
  // Waits, says in outcome() what failed and what did not start, and returns
  // how many entries completed the leg.
  size_t Finish();

  // After Finish: those of the entries from `first` on.
  void AddFates(size_t first, wire::RingEnded& ended) const;

  // Several entries that use nothing which another batch would need too.
  bool IsSelfContained() const;
  // Whether it makes no difference which of the two runs first.
  bool CommutesWith(const Batch& other) const;
  // Whether all entries of both are of one route, and so can stand in for each
  // other.
  bool IsOneJobWith(const Batch& other) const {
    return plans_.size() == 1 && plans_ == other.plans_;
  }

  size_t size() const { return entries_.size(); }
  const std::shared_ptr<Route>& last() const { return entries_.back(); }
  uint64_t slot() const { return plans_.front()->slot(); }
  // A job of several legs goes in alone.
  uint64_t entry_key() const;
  wire::Finished& outcome() { return outcome_; }

 private:
  const std::vector<Run>& RunSet(Route& route, size_t use) const;
  size_t SuitableCount(std::span<const std::shared_ptr<Route>> entries) const;
  void Load();

  const size_t side_;
  std::vector<std::shared_ptr<Route>> entries_;
  size_t leg_ = 0;
  // Each plan once.
  std::vector<Plan*> plans_;
  Submission submission_;
  wire::Finished outcome_;
  size_t completed_ = 0;
};

}  // namespace npud::worker

#endif  // NPUD_DAEMON_WORKER_BATCH_H_
