#include "tools/npusim/driver/attendant.h"

#include <pthread.h>

#include <algorithm>
#include <csignal>
#include <utility>
#include <vector>

namespace npud::sim {
namespace {

// While jobs keep coming the thread looks this often, which spares each
// submission the cost of waking it.
constexpr Nanos kTick = 2 * kMillisecond;
constexpr Nanos kTicking = 10 * kMillisecond;
constexpr Nanos kLinger = kSecond;

class Attendant {
 public:
  // Never destroyed, because the thread may outlive `main`.
  static Attendant& Get() {
    static Attendant* const attendant = [] {
      pthread_atfork(nullptr, nullptr, [] { Get().Disown(); });
      return new Attendant;
    }();
    return *attendant;
  }

  void Attend(std::shared_ptr<Queue> queue, int fd) {
    if (std::ranges::find(charges_, queue, &Charge::queue) == charges_.end()) {
      charges_.push_back({std::move(queue), fd});
    }
    last_call_ = Now();
    if (!running_) {
      Start();
    } else if (polled_ || wakes_at_ > last_call_ + kTick) {
      wakes_at_ = last_call_;
      called_.Notify();
    }
  }

  void NoteWaiter() { polled_ = false; }

 private:
  struct Charge {
    std::shared_ptr<Queue> queue;
    int fd;
  };

  // On failure, jobs still finish whenever someone waits for them.
  void Start() {
    sigset_t all, previous;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    pthread_t thread;
    const auto run = [](void*) -> void* {
      Get().Run();
      return nullptr;
    };
    running_ = pthread_create(&thread, nullptr, run, nullptr) == 0;
    if (running_) pthread_detach(thread);
    pthread_sigmask(SIG_SETMASK, &previous, nullptr);
  }

  void Run() {
    Lock lock = LockDriver();
    while (!charges_.empty() || Now() < last_call_ + kLinger) {
      const Nanos call = last_call_;
      Queue::Alarm alarm = ServeAll(lock);
      if (last_call_ != call) continue;
      const Nanos now = Now();
      const Nanos latest =
          now + (now < last_call_ + kTicking ? kTick : kLinger);
      if (latest < alarm.time) alarm = {latest};
      wakes_at_ = alarm.time;
      called_.WaitUntil(lock, alarm.time, polled_ ? alarm.spin : 0);
    }
    running_ = false;
  }

  Queue::Alarm ServeAll(Lock& lock) {
    Queue::Alarm first;
    // A copy, because serving releases the lock.
    for (const auto& [queue, fd] : std::vector(charges_)) {
      if (!queue->unattended()) continue;
      const uint64_t before = queue->reported();
      const Queue::Alarm alarm = queue->Serve(lock, fd);
      polled_ |= queue->reported() != before;
      if (alarm.time < first.time) first = alarm;
    }
    // A waiter that leaves jobs behind calls Attend again.
    std::erase_if(charges_, [](const Charge& charge) {
      return !charge.queue->unattended();
    });
    return first;
  }

  void Disown() {
    charges_.clear();
    running_ = false;
  }

  std::vector<Charge> charges_;
  bool running_ = false;
  bool polled_ = false;  // The latest job ended with nobody waiting for it.
  Nanos last_call_ = 0;
  Nanos wakes_at_ = 0;
  Event called_;
};

}  // namespace

void Attend(std::shared_ptr<Queue> queue, int fd) {
  if (queue->unattended()) Attendant::Get().Attend(std::move(queue), fd);
}

void NoteWaiter() { Attendant::Get().NoteWaiter(); }

}  // namespace npud::sim
