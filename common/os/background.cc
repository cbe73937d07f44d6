#include "common/os/background.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/stat.h>

#include <array>
#include <condition_variable>
#include <deque>
#include <system_error>
#include <thread>

#include "common/os/lock.h"

namespace npud {
namespace {

// This also bounds how many large requests are being parsed at once.
constexpr size_t kMaxThreads = 2;
constexpr size_t kManyBytes = 4 << 20;

class Pool {
 public:
  // They are never destroyed, since their threads never end.
  static Pool& For(size_t bytes) {
    static auto* const pools = new std::array<Pool, 2>;
    return pools->at(bytes > kManyBytes ? 1 : 0);
  }

  void Add(std::function<void()> work) {
    const Locked lock(mutex_);
    queue_.push_back(std::move(work));
    if (++unfinished_ > threads_ && threads_ < kMaxThreads &&
        StartThread([this] { Serve(); })) {
      ++threads_;
    }
    added_.notify_one();
  }

  // Returns whether it had to wait.
  bool Await() {
    const Locked lock(mutex_);
    const bool busy = unfinished_ > 0 && threads_ > 0;
    while (busy && unfinished_ > 0) mutex_.Wait(finished_);
    return busy;
  }

 private:
  void Serve() {
    const Locked lock(mutex_);
    while (true) {
      while (queue_.empty()) mutex_.Wait(added_);
      std::function<void()> work = std::move(queue_.front());
      queue_.pop_front();
      {
        const Unlocked unlocked(mutex_);
        std::exchange(work, nullptr)();
      }
      if (--unfinished_ == 0) finished_.notify_all();
    }
  }

  Mutex mutex_;
  std::condition_variable added_;
  std::condition_variable finished_;
  std::deque<std::function<void()>> queue_ ABSL_GUARDED_BY(mutex_);
  size_t unfinished_ ABSL_GUARDED_BY(mutex_) = 0;
  size_t threads_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace

bool StartThread(std::function<void()> work) {
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, &before);
  bool started = true;
  try {
    std::thread(std::move(work)).detach();
  } catch (const std::system_error&) {
    started = false;
  }
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  return started;
}

void RunInBackground(std::function<void()> work, size_t bytes) {
  Pool::For(bytes).Add(std::move(work));
}

void AwaitBackground() {
  // Work in one may add work to the other.
  while (Pool::For(0).Await() || Pool::For(SIZE_MAX).Await()) {
  }
}

void CloseQuickly(UniqueFd fd) {
  // Only a memfd has seals. Asking about another file could block.
  struct stat info;
  if (fd.valid() && fcntl(fd.get(), F_GET_SEALS) >= 0 &&
      fstat(fd.get(), &info) == 0 &&
      static_cast<size_t>(info.st_blocks) * S_BLKSIZE > kSlowBytes) {
    DropInBackground(std::move(fd));
  }
}

}  // namespace npud
