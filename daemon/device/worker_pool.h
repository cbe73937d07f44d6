#ifndef NPUD_DAEMON_DEVICE_WORKER_POOL_H_
#define NPUD_DAEMON_DEVICE_WORKER_POOL_H_

#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "common/loop/event_loop.h"
#include "daemon/device/worker.h"
#include "proto/worker.pb.h"

namespace npud::daemon {

// Starts workers, and keeps a few spare with the device already open. A failed
// open is tried again in a new process, with back-off. No worker is reused.
class WorkerPool {
 public:
  using Delivery = std::function<void(absl::StatusOr<std::unique_ptr<Worker>>)>;
  // Dropping it withdraws the order.
  using Order = std::shared_ptr<const Delivery>;
  // Called once: with what the first worker learned of the device, or with why
  // none could open it.
  using StartHandler = std::function<void(const absl::StatusOr<wire::Opened>&)>;

  using Launcher = std::function<absl::StatusOr<std::unique_ptr<Worker>>()>;

  WorkerPool(EventLoop& loop, Launcher launch, int spares,
             StartHandler on_start);

  // Delivers later, never from within this call. The receiver must set the
  // worker's handlers at once. Fails in bounded time if the device does not
  // open.
  Order Acquire(Delivery delivery);

  // Kills a worker that has no context, without waiting for it.
  void Retire(std::unique_ptr<Worker> worker);

  // While closed it keeps no spares, and starts workers only for orders.
  void SetOpen(bool open);
  void ReplaceSpares();

  // How many workers are alive, delivered ones included.
  int processes() const { return static_cast<int>(census_.use_count()) - 1; }
  // Hears when one that was not delivered, or was retired, has ended.
  void OnExit(std::function<void()> callback) {
    on_exit_ = std::move(callback);
  }

  // Hears when an open has not returned in time, before any order does.
  void OnHang(std::function<void(const std::string&)> callback) {
    on_hang_ = std::move(callback);
  }
  // How many workers have ended since the start.
  uint64_t ended() const { return started_ - processes(); }

  // The latest failure to open; OK once a worker has succeeded since.
  const absl::Status& diagnosis() const { return diagnosis_; }

 private:
  struct Member {
    enum class Phase { kOpening, kSpare, kRetired };

    std::unique_ptr<Worker> process;
    Phase phase = Phase::kOpening;
    EventLoop::Handle timeout;
  };

  void Rebalance();
  void StartOne();
  Member& Keep(std::unique_ptr<Worker> worker);
  void OnOpened(Member& member, const wire::Opened& report);
  void OnTimeout(Member& member);
  void OnFailure(const absl::Status& cause, bool permanent);
  void RebalanceSoon();
  int Count(Member::Phase phase) const;

  EventLoop& loop_;
  const Launcher launch_;
  const int spares_;
  StartHandler on_start_;
  bool open_ = true;
  // One share for each live worker, wherever it is.
  const std::shared_ptr<int> census_ = std::make_shared<int>();
  uint64_t started_ = 0;
  std::function<void()> on_exit_;
  std::function<void(const std::string&)> on_hang_;
  absl::Status diagnosis_;
  int failures_ = 0;  // In a row.
  absl::Time next_try_ = absl::InfinitePast();
  std::map<pid_t, Member> members_;
  std::deque<std::weak_ptr<const Delivery>> orders_;
  EventLoop::Handle rebalance_;
};

}  // namespace npud::daemon

#endif  // NPUD_DAEMON_DEVICE_WORKER_POOL_H_
