// The gate's dealings with the kernel. They may run in a signal handler or just
// after a fork, so they allocate nothing, and they pass by the gate's own
// hooks.

#ifndef NPUD_CLIENT_GATE_SYSTEM_H_
#define NPUD_CLIENT_GATE_SYSTEM_H_

#include <pthread.h>
#include <sys/mman.h>
#include <sys/types.h>

#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdint>
#include <ctime>
#include <initializer_list>
#include <string_view>

namespace npud::gate {

inline constexpr int64_t kNsPerMs = 1'000'000;

int64_t MonotonicNs();
inline int64_t MonotonicMs() { return MonotonicNs() / kNsPerMs; }

constexpr timespec ToTimespec(int64_t ms) {
  return {.tv_sec = ms / 1000, .tv_nsec = ms % 1000 * kNsPerMs};
}

// Differs from every other that this process has used, across execs too, and
// as a rule from those of other processes.
uint64_t NewId();

void CloseOwn(int fd);

// Writes "npud: " and the parts to stderr as one line, and raises no SIGPIPE.
void Say(std::initializer_list<std::string_view> parts);
// A kind of line that a process gets only once. Make it static.
class Once {
 public:
  void Say(std::initializer_list<std::string_view> parts) {
    if (!said_.exchange(true)) gate::Say(parts);
  }

 private:
  std::atomic<bool> said_ = false;
};

// Not exit(), whose handlers would destroy what the caller is in the middle of.
[[noreturn]] void Quit(int exit_code);

// Has the kernel send this process SIGKILL.
void KillAfter(int64_t ms);

// A static T that is all zeros again in the child of a fork. So the child finds
// no lock held by a thread that it lacks, and no fork handler is needed.
template <typename T>
class alignas(4096) WipedOnFork {
 public:
  T* operator->() {
    if (!advised_.load(std::memory_order_acquire)) [[unlikely]] {
      madvise(this, sizeof(*this), MADV_WIPEONFORK);
      advised_ = true;
    }
    return &value_;
  }

 private:
  std::atomic<bool> advised_ = false;
  T value_ = {};
};

// Zero for a descriptor that is not open.
struct Inode {
  dev_t device = 0;
  ino_t number = 0;

  static Inode Of(int fd);
  bool operator==(const Inode&) const = default;
};

// Blocks signals in this thread for as long as it lives.
class BlockedSignals {
 public:
  explicit BlockedSignals(const sigset_t& signals) {
    sigprocmask(SIG_BLOCK, &signals, &before_);
  }
  BlockedSignals(const BlockedSignals&) = delete;
  BlockedSignals& operator=(const BlockedSignals&) = delete;
  ~BlockedSignals() { sigprocmask(SIG_SETMASK, &before_, nullptr); }

  static sigset_t All();
  const sigset_t& before() const { return before_; }

 private:
  sigset_t before_;
};

// Hides the gate's work from the calling thread: it is no cancellation point,
// and it leaves errno as it was or as it is told to.
class PreserveThreadState {
 public:
  PreserveThreadState() {
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &state_);
  }
  PreserveThreadState(const PreserveThreadState&) = delete;
  PreserveThreadState& operator=(const PreserveThreadState&) = delete;
  ~PreserveThreadState() {
    pthread_setcancelstate(state_, nullptr);
    errno = errno_;
  }

  // Takes the result of a call, and keeps its errno if it failed.
  int Result(int result) {
    if (result < 0) errno_ = errno;
    return result;
  }

 private:
  int errno_ = errno;
  int state_ = 0;
};

}  // namespace npud::gate

#endif  // NPUD_CLIENT_GATE_SYSTEM_H_
