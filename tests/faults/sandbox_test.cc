// What a process can still do under a worker's filter.

#include "daemon/worker/sandbox.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstdint>
#include <thread>

#include "absl/functional/function_ref.h"
#include "gtest/gtest.h"

namespace npud::worker {
namespace {

// Makes the call in a confined child, whose device is a pipe. Returns its
// errno, 0 for success, or minus the signal that killed the child.
int Confined(absl::FunctionRef<int64_t(int device)> call) {
  const pid_t child = fork();
  if (child == 0) {
    std::array<int, 2> ends;
    if (pipe(ends.data()) != 0 || !EnterSandbox(ends[0]).ok()) _exit(255);
    _exit(call(ends[0]) < 0 ? errno : 0);
  }
  int status = 0;
  waitpid(child, &status, 0);
  return WIFSIGNALED(status) ? -WTERMSIG(status) : WEXITSTATUS(status);
}

#define EXPECT_DENIED(call) \
  EXPECT_EQ(Confined([&]([[maybe_unused]] int device) { return call; }), EPERM)

TEST(SandboxTest, OpensNoFileOrSocket) {
  EXPECT_DENIED(open("/dev/null", O_RDONLY));
  EXPECT_DENIED(syscall(SYS_openat2, AT_FDCWD, "/dev/null", nullptr, 0));
  EXPECT_DENIED(socket(AF_UNIX, SOCK_STREAM, 0));
  EXPECT_DENIED(syscall(SYS_io_uring_setup, 1, nullptr));
  EXPECT_DENIED(access("/", F_OK));
}

TEST(SandboxTest, ReachesNoOtherProcess) {
  const pid_t other = getpid();
  char byte = 0;
  const iovec memory = {&byte, 1};
  rlimit limit = {};
  EXPECT_DENIED(process_vm_readv(other, &memory, 1, &memory, 1, 0));
  EXPECT_DENIED(ptrace(PTRACE_PEEKDATA, other, &byte, nullptr));
  EXPECT_DENIED(syscall(SYS_pidfd_open, other, 0));
  EXPECT_DENIED(kill(other, 0));
  EXPECT_DENIED(tgkill(other, other, 0));
  EXPECT_DENIED(fcntl(device, F_SETOWN, other));
  EXPECT_DENIED(prlimit(other, RLIMIT_NOFILE, nullptr, &limit));
}

TEST(SandboxTest, CannotOutliveNpudOrBecomeAnotherProgram) {
  EXPECT_DENIED(syscall(SYS_clone, SIGCHLD, nullptr, nullptr, nullptr, 0));
  EXPECT_DENIED(execl("/bin/false", "false", nullptr));
  EXPECT_DENIED(prctl(PR_SET_PDEATHSIG, 0));
  EXPECT_DENIED(prctl(PR_SET_DUMPABLE, 1));
}

TEST(SandboxTest, ControlsOnlyTheDevice) {
  int count = 0;
  EXPECT_EQ(Confined([&](int fd) { return ioctl(fd, FIONREAD, &count); }), 0);
  EXPECT_DENIED(ioctl(STDERR_FILENO, FIONREAD, &count));
}

TEST(SandboxTest, StartsThreadsThatAreConfinedToo) {
  const auto open_in_thread = [](int) {
    int error = 0;
    std::thread([&] {
      error = open("/dev/null", O_RDONLY) < 0 ? errno : 0;
    }).join();
    errno = error;
    return -error;
  };
  EXPECT_EQ(Confined(open_in_thread), EPERM);
}

}  // namespace
}  // namespace npud::worker
