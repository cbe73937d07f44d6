#include "daemon/worker/sandbox.h"

#include <fcntl.h>
#include <sched.h>
#include <seccomp.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <cerrno>
#include <cstdint>
#include <initializer_list>
#include <memory>

namespace npud::worker {
namespace {

// By name, since not every architecture has them all.
constexpr const char* kHarmless[] = {
    // Descriptors that it has.
    "close", "fstat", "lseek", "poll", "ppoll", "read", "recvmsg", "sendmsg",
    "write", "writev",
    // Memory.
    "brk", "madvise", "mlock", "mlock2", "mmap", "mprotect", "mremap",
    "munlock", "munmap",
    // Threads and time.
    "clock_getres", "clock_gettime", "clock_nanosleep", "futex", "futex_waitv",
    "gettimeofday", "nanosleep", "pause", "restart_syscall", "rseq",
    "sched_getaffinity", "sched_yield", "set_robust_list",
    // Itself.
    "capget", "exit", "exit_group", "getcpu", "getegid", "geteuid", "getgid",
    "getpid", "getrandom", "gettid", "getuid", "rt_sigaction", "rt_sigpending",
    "rt_sigprocmask", "rt_sigreturn", "sigaltstack"};

class Filter {
 public:
  void Add(uint32_t action, const char* name,
           std::initializer_list<scmp_arg_cmp> conditions = {}) {
    const int number = seccomp_syscall_resolve_name(name);
    if (error_ != 0 || number < 0) return;
    error_ = seccomp_rule_add_array(context_.get(), action, number,
                                    conditions.size(), conditions.begin());
  }

  // Only if argument `index` is one of `values`.
  void AllowWith(const char* name, unsigned index,
                 std::initializer_list<scmp_datum_t> values) {
    for (const scmp_datum_t value : values) {
      Add(SCMP_ACT_ALLOW, name,
          {{index, SCMP_CMP_MASKED_EQ, UINT32_MAX, value}});
    }
  }

  // Returns 0 or an errno. libseccomp also sets no_new_privs.
  int Load() {
    if (error_ == 0) {
      error_ = seccomp_attr_set(context_.get(), SCMP_FLTATR_CTL_TSYNC, 1);
    }
    return -(error_ != 0 ? error_ : seccomp_load(context_.get()));
  }

 private:
  const std::unique_ptr<void, void (*)(void*)> context_{
      seccomp_init(SCMP_ACT_ERRNO(EPERM)), seccomp_release};
  int error_ = context_ == nullptr ? -ENOMEM : 0;
};

}  // namespace

absl::Status EnterSandbox(int device_fd) {
  // Keeps other processes of npud's user out of clients' buffers, and those
  // buffers out of core files.
  prctl(PR_SET_DUMPABLE, 0);

  Filter filter;
  for (const char* name : kHarmless) filter.Add(SCMP_ACT_ALLOW, name);
#ifdef __SANITIZE_ADDRESS__
  // UBSan tells whether an address can be read by writing it to a pipe.
  filter.Add(SCMP_ACT_ALLOW, "pipe2");
#endif
  filter.AllowWith("ioctl", 0, {static_cast<scmp_datum_t>(device_fd)});
  // F_SETOWN would signal other processes.
  filter.AllowWith("fcntl", 1,
                   {F_GETFD, F_GETFL, F_OFD_GETLK, F_OFD_SETLK, F_OFD_SETLKW});
  filter.AllowWith("prctl", 0,
                   {PR_SET_NAME, PR_GET_TIMERSLACK, PR_SET_TIMERSLACK});
  filter.AllowWith("prlimit64", 0, {0});
  filter.AllowWith("tgkill", 0, {static_cast<scmp_datum_t>(getpid())});
  // Some versions of glibc implement fstat with it.
  filter.AllowWith("newfstatat", 3, {AT_EMPTY_PATH});
  filter.Add(SCMP_ACT_ALLOW, "clone",
             {{0, SCMP_CMP_MASKED_EQ, CLONE_THREAD, CLONE_THREAD}});
  // Its flags cannot be checked, and this errno makes glibc use clone.
  filter.Add(SCMP_ACT_ERRNO(ENOSYS), "clone3");
  const int error = filter.Load();
  if (error == 0) return absl::OkStatus();
  return absl::ErrnoToStatus(
      error,
      "cannot confine a worker; npud needs a kernel with seccomp filters");
}

}  // namespace npud::worker
