// The daemon's one thread of control.
//
// All of the daemon's state is guarded by the loop's lock. Callbacks run with
// it held, and another thread takes it through Call(), which spares each RPC a
// hop between threads. Except where noted, the types here need the lock, and
// may be destroyed from within any callback, their own included.

#ifndef NPUD_COMMON_LOOP_EVENT_LOOP_H_
#define NPUD_COMMON_LOOP_EVENT_LOOP_H_

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <unordered_map>
#include <utility>

#include "absl/base/thread_annotations.h"
#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "common/os/lock.h"
#include "common/os/unique_fd.h"

namespace npud {

class EventLoop {
 public:
  using Callback = std::function<void()>;

  // Keeps a callback registered for as long as it lives.
  class [[nodiscard]] Handle {
   public:
    Handle() = default;
    Handle(Handle&& other) noexcept
        : cancel_(std::exchange(other.cancel_, nullptr)) {}
    Handle& operator=(Handle other) noexcept {
      std::swap(cancel_, other.cancel_);
      return *this;
    }
    ~Handle() {
      if (cancel_) cancel_();
    }

   private:
    friend EventLoop;
    explicit Handle(Callback cancel) : cancel_(std::move(cancel)) {}

    Callback cancel_;
  };

  static absl::StatusOr<std::unique_ptr<EventLoop>> Create();

  // For tests: one that watches no descriptor, and whose clock only Advance()
  // moves.
  static std::unique_ptr<EventLoop> CreateManual();

  // Monotonic, so comparable only with itself.
  absl::Time Now() const;

  // Calls back for as long as `fd` has one of the epoll `events`, an error or a
  // hang-up. One watch a descriptor, and the handle must go before it closes.
  absl::StatusOr<Handle> Watch(int fd, uint32_t events, Callback callback);

  // Calls back once, no earlier than `time`, which may be infinite.
  Handle At(absl::Time time, Callback callback);
  Handle After(absl::Duration delay, Callback callback) {
    return At(Now() + delay, std::move(callback));
  }

  // Calls back once the current callback has returned, before the lock is let
  // go. This is how one part tells another without being re-entered.
  Handle Soon(Callback callback);

  // Runs `work`, which must need no lock and takes time in proportion to
  // `bytes`, and `then`. If that is slow, `work` runs in the background and
  // `then` later, under the lock. Each is destroyed where it ran. Before the
  // loop goes, call AwaitBackground().
  void Offload(size_t bytes, Callback work, Callback then);

  // Runs `work` under the lock. For threads that do not hold it.
  void Call(absl::FunctionRef<void()> work) ABSL_LOCKS_EXCLUDED(mutex_);

  // Serves callbacks until one calls Stop().
  void Run() ABSL_LOCKS_EXCLUDED(mutex_);
  void Stop();

  // Moves a manual loop's clock, and serves each timer at its time.
  void Advance(absl::Duration time) ABSL_LOCKS_EXCLUDED(mutex_);

 private:
  EventLoop(UniqueFd epoll, UniqueFd timer)
      : epoll_(std::move(epoll)), timer_(std::move(timer)) {}

  void FireTimers() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Settle() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const UniqueFd epoll_;
  const UniqueFd timer_;

  std::optional<absl::Time> manual_time_;

  Mutex mutex_;
  uint64_t next_id_ ABSL_GUARDED_BY(mutex_) = 1;
  std::unordered_map<uint64_t, Callback> watches_ ABSL_GUARDED_BY(mutex_);
  std::map<std::pair<absl::Time, uint64_t>, Callback> timers_
      ABSL_GUARDED_BY(mutex_);
  std::map<uint64_t, Callback> soon_ ABSL_GUARDED_BY(mutex_);
  absl::Time armed_for_ ABSL_GUARDED_BY(mutex_) = absl::InfiniteFuture();
  bool stopped_ ABSL_GUARDED_BY(mutex_) = false;
};

}  // namespace npud

#endif  // NPUD_COMMON_LOOP_EVENT_LOOP_H_
