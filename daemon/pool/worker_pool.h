#ifndef NPUD_DAEMON_POOL_WORKER_POOL_H_
#define NPUD_DAEMON_POOL_WORKER_POOL_H_

#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "daemon/loop/event_loop.h"
#include "daemon/pool/worker_process.h"
#include "proto/worker.pb.h"

namespace npud {

// Starts workers, and keeps a few spare with the device already open. A failed
// open is tried again in a new process, with back-off. No worker is reused.
class WorkerPool {
 public:
  enum class State { kOpening, kReady, kSick };

  using Delivery =
      std::function<void(absl::StatusOr<std::unique_ptr<WorkerProcess>>)>;
  // Dropping it withdraws the order.
  using Order = std::shared_ptr<const Delivery>;
  // Called once: with what the first worker learned of the device, or with why
  // none could open it.
  using StartHandler = std::function<void(const absl::StatusOr<wire::Opened>&)>;

  WorkerPool(EventLoop& loop, std::string pci_address, int spares,
             StartHandler on_start);

  // Delivers later, never from within this call. The receiver must set the
  // worker's handlers at once. Fails in bounded time if the device is sick.
  Order Acquire(Delivery delivery);

  // Kills a worker that has no context, without waiting for it.
  void Retire(std::unique_ptr<WorkerProcess> worker);

  State state() const { return state_; }
  // The latest failure to open; OK once a worker has succeeded since.
  const absl::Status& diagnosis() const { return diagnosis_; }

 private:
  struct Member {
    enum class Phase { kOpening, kSpare, kRetired };

    std::unique_ptr<WorkerProcess> process;
    Phase phase = Phase::kOpening;
    EventLoop::Handle timeout;
  };

  void Rebalance();
  void StartOne();
  Member& Keep(std::unique_ptr<WorkerProcess> worker);
  void OnOpened(Member& member, const wire::Opened& report);
  void OnFailure(const absl::Status& cause, bool permanent);
  void RebalanceSoon();
  int Count(Member::Phase phase) const;

  EventLoop& loop_;
  const std::string pci_address_;
  const int spares_;
  StartHandler on_start_;
  State state_ = State::kOpening;
  absl::Status diagnosis_;
  int failures_ = 0;  // In a row.
  absl::Time next_try_ = absl::InfinitePast();
  std::map<pid_t, Member> members_;
  std::deque<std::weak_ptr<const Delivery>> orders_;
  EventLoop::Handle rebalance_;
};

}  // namespace npud

#endif  // NPUD_DAEMON_POOL_WORKER_POOL_H_
