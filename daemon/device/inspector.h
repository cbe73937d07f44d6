#ifndef NPUD_DAEMON_DEVICE_INSPECTOR_H_
#define NPUD_DAEMON_DEVICE_INSPECTOR_H_

#include <functional>
#include <memory>
#include <string>

#include "common/loop/event_loop.h"
#include "daemon/device/worker.h"
#include "daemon/device/worker_pool.h"
#include "daemon/scheduler/arbiter.h"
#include "proto/worker.pb.h"

namespace npud::daemon {

// npud's own questions to the driver. They go through a worker that no client
// has touched, so the answers can be trusted and a stuck driver blocks nothing.
class Inspector {
 public:
  using Answer = std::function<void(const wire::Inspection&)>;

  Inspector(EventLoop& loop, WorkerPool& pool, Arbiter& arbiter)
      : loop_(loop), pool_(pool), arbiter_(arbiter) {}

  // Makes each question wait for the turn, and keep it until the answer.
  void set_needs_turn(bool needs_turn) { needs_turn_ = needs_turn; }
  // Call it whenever the core has settled.
  void OnSettled();

  // One question at a time. The answer comes later, in bounded time; whatever
  // goes wrong on the way is its `failure`.
  void Ask(const wire::Question& question, Answer answer);

  // Lets go of the device, and drops any question unanswered.
  void Close();

  bool busy() const { return answer_ != nullptr; }

 private:
  enum class Turn { kNone, kAwaited, kHeld };

  void Send();
  void EndQuestion();
  void Fail(const std::string& failure, bool hung = false);

  EventLoop& loop_;
  WorkerPool& pool_;
  Arbiter& arbiter_;
  bool needs_turn_ = false;
  Turn turn_ = Turn::kNone;
  WorkerPool::Order order_;
  std::unique_ptr<Worker> worker_;
  wire::Question question_;
  Answer answer_;
  EventLoop::Handle timeout_;
};

}  // namespace npud::daemon

#endif  // NPUD_DAEMON_DEVICE_INSPECTOR_H_
