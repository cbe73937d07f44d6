// Drives the NPU with ioctls alone, in the ways that Python cannot.
// Usage: raw_ioctl SCENARIO. Each prints "ready", then waits for stdin to end.

#include <fcntl.h>
#include <pthread.h>
#include <spawn.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <string_view>

#include "common/amdxdna/abi.h"

namespace npud::amdxdna {
namespace {

int device = -1;

void Check(bool ok, const char* what) {
  if (ok) return;
  std::perror(what);
  _exit(1);
}

void OpenDevice() {
  device = open("/dev/accel/accel0", O_RDWR);
  CreateBo heap = {.size = 64 << 20, .type = kBoDevHeap};
  Check(ioctl(device, kIoctlCreateBo, &heap) == 0, "heap");
  GetBoInfo info = {.handle = heap.handle};
  Check(ioctl(device, kIoctlGetBoInfo, &info) == 0, "heap's offset");
  Check(mmap(nullptr, heap.size, PROT_READ | PROT_WRITE, MAP_SHARED, device,
             static_cast<off_t>(info.map_offset)) != MAP_FAILED,
        "mmap");
}

uint32_t Create() {
  Qos qos = {};
  CreateHwctx request = {.qos_p = reinterpret_cast<uintptr_t>(&qos),
                         .num_tiles = 4};
  Check(ioctl(device, kIoctlCreateHwctx, &request) == 0, "create");
  return request.handle;
}

void Destroy(uint32_t handle) {
  DestroyHwctx request = {.handle = handle};
  Check(ioctl(device, kIoctlDestroyHwctx, &request) == 0, "destroy");
}

void Reap(pid_t child) {
  int status = -1;
  Check(TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) == child && status == 0,
        "child");
}

// Children that share this process's memory close their copy of the device.
void Spawn() {
  Create();
  // NOLINTNEXTLINE(bugprone-unsafe-functions)
  pid_t child = vfork();
  if (child == 0) {
    close(device);
    execlp("true", "true", nullptr);
    _exit(1);
  }
  Reap(child);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addclose(&actions, device);
  char name[] = "true";
  char* words[] = {name, nullptr};
  Check(posix_spawnp(&child, name, &actions, nullptr, words, environ) == 0,
        "spawn");
  posix_spawn_file_actions_destroy(&actions);
  Reap(child);
}

// ioctl is no cancellation point, so both calls must finish.
void Cancel() {
  const auto body = [](void*) -> void* {
    pthread_cancel(pthread_self());
    Create();
    Destroy(Create());
    pthread_testcancel();
    return nullptr;
  };
  pthread_t thread;
  void* result = nullptr;
  pthread_create(&thread, nullptr, body, nullptr);
  pthread_join(thread, &result);
  Check(result == PTHREAD_CANCELED, "cancel");
}

// Threads create and destroy while a timer's handler closes descriptors and the
// main thread forks. Leaves one context.
void Storm() {
  constexpr int kRounds = 25;
  static std::atomic<int> running = 0;
  struct sigaction action = {};
  action.sa_handler = [](int) {
    const int saved = errno;
    close_range(1000, 1010, 0);
    errno = saved;
  };
  sigaction(SIGALRM, &action, nullptr);
  const itimerval often = {{0, 1000}, {0, 1000}};
  setitimer(ITIMER_REAL, &often, nullptr);

  Create();
  std::array<pthread_t, 4> threads;
  running = threads.size();
  const auto body = [](void*) -> void* {
    for (int round = 0; round < kRounds; ++round) Destroy(Create());
    --running;
    return nullptr;
  };
  for (pthread_t& thread : threads) {
    pthread_create(&thread, nullptr, body, nullptr);
  }
  while (running > 0) {
    const pid_t child = fork();
    if (child == 0) _exit(close(device));
    Reap(child);
  }
  for (const pthread_t thread : threads) pthread_join(thread, nullptr);
}

}  // namespace
}  // namespace npud::amdxdna

int main(int argc, char** argv) {
  namespace npu = npud::amdxdna;
  const std::string_view scenario = argc > 1 ? argv[1] : "";
  npu::OpenDevice();
  if (scenario == "spawn") {
    npu::Spawn();
  } else if (scenario == "cancel") {
    npu::Cancel();
  } else if (scenario == "storm") {
    npu::Storm();
  } else {
    npu::Create();
  }
  std::puts("ready");
  std::fflush(stdout);
  char byte;
  while (TEMP_FAILURE_RETRY(read(STDIN_FILENO, &byte, 1)) > 0) continue;
}
