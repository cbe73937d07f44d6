#ifndef NPUD_DAEMON_WORKER_ROUTES_H_
#define NPUD_DAEMON_WORKER_ROUTES_H_

#include <array>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/functional/function_ref.h"
#include "common/os/lock.h"
#include "common/ring/ring.h"
#include "daemon/worker/plan.h"
#include "proto/worker.pb.h"

namespace npud::worker {

// A job that a ring repeats. Only the thread that serves the ring changes it.
struct Route {
  struct Leg {
    std::unique_ptr<Plan> plan;
    // Reused. Each of the two batches in flight needs one set for each time
    // that it has this job.
    std::array<std::vector<std::vector<Run>>, 2> run_sets;
  };

  std::shared_ptr<const wire::Route> request;
  // Empty until its first use.
  std::vector<Leg> legs;
  // What it last took on the NPU.
  std::optional<uint64_t> npu_ns;
  // Of the wait for the entry that follows it.
  ring::Pace pace;
};

// The routes of all rings, open or not. Whoever has been handed one may go on
// using it after it has been dropped here. Thread-safe.
class Routes {
 public:
  void Add(wire::Route request) ABSL_LOCKS_EXCLUDED(mutex_);

  // Null unless the ring in this blob has such a route, and may use all its
  // contexts. A client can hear of a route first, so this waits a little.
  std::shared_ptr<Route> Find(uint64_t blob, uint32_t untrusted_number)
      ABSL_LOCKS_EXCLUDED(mutex_);
  // As of the latest route of the ring in this blob.
  uint32_t KnownContexts(uint64_t blob) ABSL_LOCKS_EXCLUDED(mutex_);

  // These drop the routes that use it.
  void ForgetBlob(uint64_t blob);
  void ForgetContext(uint64_t slot);
  // Frees what the routes have in the device's heap, until they are next used.
  void DropPlans() ABSL_LOCKS_EXCLUDED(mutex_);

 private:
  struct Table {
    std::shared_ptr<const wire::Route> latest;
    std::map<uint32_t, std::shared_ptr<Route>> routes;
  };

  void Forget(absl::FunctionRef<bool(const wire::Run&)> uses_it)
      ABSL_LOCKS_EXCLUDED(mutex_);

  Mutex mutex_;
  std::condition_variable added_;
  // By the ring's blob.
  std::map<uint64_t, Table> tables_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace npud::worker

#endif  // NPUD_DAEMON_WORKER_ROUTES_H_
