#include "common/loop/event_loop.h"

#include <sys/epoll.h>
#include <sys/timerfd.h>

#include <array>
#include <cerrno>
#include <ctime>

#include "common/os/background.h"
#include "common/os/errors.h"

namespace npud {
namespace {

// Watch ids start at 1.
constexpr uint64_t kTimerId = 0;

}  // namespace

absl::StatusOr<std::unique_ptr<EventLoop>> EventLoop::Create() {
  UniqueFd epoll(epoll_create1(EPOLL_CLOEXEC));
  UniqueFd timer(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK));
  epoll_event event = {.events = EPOLLIN, .data = {.u64 = kTimerId}};
  if (!epoll.valid() || !timer.valid() ||
      epoll_ctl(epoll.get(), EPOLL_CTL_ADD, timer.get(), &event) != 0) {
    return ErrnoError(errno, "cannot create the event loop");
  }
  return std::unique_ptr<EventLoop>(
      new EventLoop(std::move(epoll), std::move(timer)));
}

std::unique_ptr<EventLoop> EventLoop::CreateManual() {
  std::unique_ptr<EventLoop> loop(new EventLoop({}, {}));
  loop->manual_time_ = absl::UnixEpoch();
  return loop;
}

absl::Time EventLoop::Now() const {
  if (manual_time_) return *manual_time_;
  timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return absl::TimeFromTimespec(now);
}

absl::StatusOr<EventLoop::Handle> EventLoop::Watch(int fd, uint32_t events,
                                                   Callback callback) {
  mutex_.AssumeHeld();
  const uint64_t id = next_id_++;
  epoll_event event = {.events = events, .data = {.u64 = id}};
  if (epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, fd, &event) != 0) {
    return ErrnoError(errno, "cannot watch a descriptor");
  }
  watches_[id] = std::move(callback);
  return Handle([this, fd, id] {
    mutex_.AssumeHeld();
    epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, fd, nullptr);
    watches_.extract(id);
  });
}

EventLoop::Handle EventLoop::At(absl::Time time, Callback callback) {
  mutex_.AssumeHeld();
  const std::pair key(time, next_id_++);
  timers_[key] = std::move(callback);
  return Handle([this, key] {
    mutex_.AssumeHeld();
    timers_.extract(key);
  });
}

EventLoop::Handle EventLoop::Soon(Callback callback) {
  mutex_.AssumeHeld();
  const uint64_t id = next_id_++;
  soon_[id] = std::move(callback);
  return Handle([this, id] {
    mutex_.AssumeHeld();
    soon_.extract(id);
  });
}

void EventLoop::Offload(size_t bytes, Callback work, Callback then) {
  if (bytes <= kSlowBytes) {
    work();
    return then();
  }
  RunInBackground(
      [this, work = std::move(work), then = std::move(then)]() mutable {
        std::exchange(work, nullptr)();
        Call([&] { std::exchange(then, nullptr)(); });
      },
      bytes);
}

void EventLoop::Call(absl::FunctionRef<void()> work) {
  const Locked lock(mutex_);
  work();
  Settle();
}

void EventLoop::Stop() {
  mutex_.AssumeHeld();
  stopped_ = true;
  // Wakes Run() if this is another thread.
  timers_[{Now(), next_id_++}] = [] {};
}

void EventLoop::Run() {
  std::array<epoll_event, 64> events;
  while (true) {
    const int count =
        epoll_wait(epoll_.get(), events.data(), events.size(), -1);
    const Locked lock(mutex_);
    for (int i = 0; i < count; ++i) {
      const uint64_t id = events[i].data.u64;
      if (id == kTimerId) {
        FireTimers();
      } else if (const auto it = watches_.find(id); it != watches_.end()) {
        // A copy, because the callback may remove itself.
        const Callback callback = it->second;
        callback();
      }
      Settle();
    }
    if (stopped_) return;
  }
}

void EventLoop::Advance(absl::Duration time) {
  const Locked lock(mutex_);
  const absl::Time until = Now() + time;
  while (!timers_.empty() && timers_.begin()->first.first <= until) {
    manual_time_ = std::max(Now(), timers_.begin()->first.first);
    timers_.extract(timers_.begin()).mapped()();
    Settle();
  }
  manual_time_ = until;
}

void EventLoop::FireTimers() {
  uint64_t expirations;
  if (read(timer_.get(), &expirations, sizeof(expirations)) > 0) {
    armed_for_ = absl::InfiniteFuture();
  }
  const absl::Time now = Now();
  while (!timers_.empty() && timers_.begin()->first.first <= now) {
    timers_.extract(timers_.begin()).mapped()();
    Settle();
  }
}

void EventLoop::Settle() {
  while (!soon_.empty()) soon_.extract(soon_.begin()).mapped()();
  // Only an earlier time re-arms: most timers are cancelled, and one early
  // wake-up is cheaper than a system call for each.
  if (manual_time_ || timers_.empty() ||
      timers_.begin()->first.first >= armed_for_)
    return;
  armed_for_ = timers_.begin()->first.first;
  // Zero would disarm the timer.
  const itimerspec setting = {
      .it_value = absl::ToTimespec(std::max(armed_for_, Now()))};
  timerfd_settime(timer_.get(), TFD_TIMER_ABSTIME, &setting, nullptr);
}

}  // namespace npud
