// Starts runs and waits for them, as the NPU shim really behaves: a wait can
// throw while its run goes on, and dropping such a run aborts the process.

#ifndef NPUD_DAEMON_WORKER_SUBMISSION_H_
#define NPUD_DAEMON_WORKER_SUBMISSION_H_

#include <xrt/experimental/xrt_kernel.h>
#include <xrt/xrt_kernel.h>

#include <cstddef>
#include <map>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "daemon/worker/chain.h"
#include "daemon/worker/xrt_call.h"
#include "proto/worker.pb.h"

namespace npud::worker {

// Runs that follow one another, in as few chains as the driver allows, up to
// the first that fails. It can be executed again.
class Submission {
 public:
  // Which runs had which fate. Those from `started` on never reached the NPU.
  struct Progress {
    size_t completed = 0;
    size_t started = 0;
  };

  // These two can throw what XRT throws. Nothing reaches the device yet.
  void Set(const xrt::hw_context& context, std::vector<Run> runs);
  // Takes hold of any shared runs, until Release.
  void Prepare() { Load(0); }
  void Release();
  // Lets go of all runs, which may then go into another submission.
  void Clear();

  // Submits the first chain. Finish must follow.
  void Start();
  // Sees the rest through, without limit, and fills in the state and its
  // detail. If it sets `stuck`, this object must never be destroyed.
  void Finish(wire::Finished& outcome);

  const Progress& progress() const { return progress_; }
  // Their results are lost after all.
  void Disown() { progress_.completed = 0; }

 private:
  // Readies the chain that begins with this run.
  void Load(size_t first);
  void StartChain();
  void FinishChain(wire::Finished& outcome);
  void Wait(wire::Finished& outcome);
  bool listed() const {
    return chain_.size() > 1 || chain_.front().needs_chain();
  }

  xrt::hw_context context_;
  std::vector<Run> runs_;
  std::span<Run> chain_;  // What is loaded.
  // One for each context is kept, since it caches its packets.
  std::map<const void*, xrt::runlist> lists_;
  xrt::runlist* list_ = nullptr;
  Progress progress_;
  // Why the driver would not take the chain.
  std::optional<XrtFailure> refusal_;
};

}  // namespace npud::worker

#endif  // NPUD_DAEMON_WORKER_SUBMISSION_H_
