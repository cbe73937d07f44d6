// The real executor, pool and core, over fake workers and a manual clock.

#ifndef NPUD_TESTS_EXECUTOR_RIG_H_
#define NPUD_TESTS_EXECUTOR_RIG_H_

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "daemon/executor/executor.h"
#include "daemon/executor/job_queue.h"
#include "daemon/executor/open_ring.h"
#include "tests/executor/fake_npu.h"

namespace npud::daemon {

struct Rig {
  explicit Rig(int budget, const core::Policy& policy = {});

  const std::unique_ptr<EventLoop> loop = EventLoop::CreateManual();
  FakeNpu npu{*loop};
  EventLog events;
  Arbiter arbiter;
  WorkerPool pool;
  Executor executor{{*loop, arbiter, pool, events}};
};

// What a session is to the executor. Destroying it is its client's death.
class FakeClient {
 public:
  // A `faulty` client's workers are asked for their fates.
  FakeClient(Rig& rig, bool faulty, const std::string& share_group = "");
  FakeClient(const FakeClient&) = delete;
  FakeClient& operator=(const FakeClient&) = delete;
  ~FakeClient() { ring_->Abandon(); }

  // A job with npud's default timeouts, for queue().Add once it has its
  // `on_end`.
  std::shared_ptr<Job> MakeJob(const std::string& design,
                               bool with_ring = false);

  void AddLeg(Job& job, const std::string& design);

  JobQueue& queue() { return queue_; }
  ring::Ring& ring() const { return *ring::Ring::In(mapping_.bytes()); }
  uint64_t ring_blob() const { return ring_->blob->id(); }

  std::function<void(const v1::RingClosed&)> on_ring_closed;

 private:
  Rig& rig_;
  const std::shared_ptr<const Owner> owner_;
  const std::shared_ptr<Blob> design_;
  const std::shared_ptr<const Executor::Membership> membership_;
  const std::shared_ptr<RingPort> ring_ = std::make_shared<RingPort>();
  Mapping mapping_;
  JobQueue queue_;
};

}  // namespace npud::daemon

#endif  // NPUD_TESTS_EXECUTOR_RIG_H_
