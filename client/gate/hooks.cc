// The libc functions that the gate replaces: ioctl, and those that can open or
// close the device. Each goes straight on to the next library unless contexts
// are at stake.

// The hooks of open need its real name, not a checking wrapper's.
#undef _FORTIFY_SOURCE

#include <alloca.h>
#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <cstdarg>
#include <cstddef>
#include <optional>

#include "client/gate/calls.h"
#include "client/gate/container.h"
#include "client/gate/creation.h"
#include "client/gate/ending.h"
#include "client/gate/handover.h"
#include "client/gate/next.h"
#include "client/gate/retry.h"
#include "client/gate/settings.h"
#include "client/gate/slot_request.h"
#include "client/gate/system.h"
#include "client/gate/table.h"
#include "client/gate/tally.h"
#include "common/amdxdna/abi.h"
#include "common/amdxdna/query.h"
#include "common/gate/protocol.h"

namespace npud::gate {
namespace {

using Words = char* const*;

constinit Next<int(const char*, int, ...)> next_open64("open64");
constinit Next<int(const char*, int)> next_open_2("__open_2");
constinit Next<int(const char*, int)> next_open64_2("__open64_2");
constinit Next<int(int)> next_close("close");
constinit Next<int(unsigned, unsigned, int)> next_close_range("close_range");
constinit Next<void(int)> next_closefrom("closefrom");
constinit Next<int(int, int)> next_dup2("dup2");
constinit Next<int(int, int, int)> next_dup3("dup3");
constinit Next<int(const char*, Words, Words)> next_execve("execve");
constinit Next<int(const char*, Words, Words)> next_execvpe("execvpe");
constinit Next<int(int, Words, Words)> next_fexecve("fexecve");
constinit Next<int(int, const char*, Words, Words, int)> next_execveat(
    "execveat");

// dlsym is not safe in a signal handler or after vfork, where most of these
// are. Other libraries' constructors run earlier, and look up what they need.
[[gnu::constructor]] void Start() {
  const auto look_up = [](auto&... next) { (*next, ...); };
  look_up(next_ioctl, next_open, next_open64, next_open_2, next_open64_2,
          next_close, next_dup2, next_dup3, next_execve, next_execvpe,
          next_fexecve);
  if (MayLookForMissing()) {
    look_up(next_close_range, next_closefrom, next_execveat);
    // Else the program would find the gate's failure there.
    if (*next_execveat == nullptr) dlerror();
  }
  ReserveForContainer();
  StartupSettings();
  AdoptHolds();
}

// Many programs exit with their contexts in place.
[[gnu::destructor]] void Finish() {
  if (!MayHold()) return;
  const PreserveThreadState preserved;
  Tally();
  DeliverTally();
}

// For what glibc has only since 2.34. A program that looks such a function up
// finds the gate's.
template <typename Function, typename... Arguments>
int CallLibcOrKernel(Next<Function>& next, long number,
                     Arguments... arguments) {
  return MayLookForMissing() && *next != nullptr
             ? (*next)(arguments...)
             : static_cast<int>(syscall(number, arguments...));
}

bool IsCreation(const Call& call) {
  return amdxdna::SameIoctl(call.request, amdxdna::kIoctlCreateHwctx) &&
         !StartupSettings().disabled &&
         _IOC_SIZE(call.request) >=
             offsetof(amdxdna::CreateHwctx, syncobj_handle) &&
         amdxdna::IsAmdxdna(*next_ioctl, call.fd);
}

// Returns nothing if the call is not the gate's business.
std::optional<int> Serve(const Call& call) {
  PreserveThreadState preserved;
  const std::optional<int> error = IsCreation(call) ? CreateContext(call)
                                   : MayHaveContexts(call.fd) ? Translate(call)
                                                              : std::nullopt;
  if (!error) return std::nullopt;
  errno = *error;
  return preserved.Result(*error == 0 ? 0 : -1);
}

int OnDrmCall(const Call& call) {
  if (const std::optional<int> result = Serve(call)) return *result;
  const int result = IoctlWithRetries(call.fd, call.request, call.argument);
  if (result < 0 && amdxdna::SameIoctl(call.request, amdxdna::kIoctlCreateBo)) {
    const int error = errno;
    const PreserveThreadState preserved;
    if (MayHaveContexts(call.fd)) ExplainFullHeap(error);
  }
  return result;
}

template <typename Open>
int OnOpen(const char* path, Open call) {
  const int fd = OpenWithRetries(path, call);
  if (fd >= 0 && IsNpuPath(path)) [[unlikely]] {
    const PreserveThreadState preserved;
    if (MayHaveContexts(fd)) OnDeviceOpened(fd);
  }
  return fd;
}

// Makes a `call` that closes the descriptors in [first, last] if it succeeds,
// or `always`.
template <typename Function>
int Close(unsigned first, unsigned last, bool always, Function call) {
  if (!MayHold(first, last)) [[likely]] {
    return call();
  }
  PreserveThreadState preserved;
  FileEnding closing(first, last);
  const int result = preserved.Result(call());
  closing.After(always || result >= 0);
  return result;
}

template <typename Function>
int Exec(Words environment, const Function& call) {
  if (!MayHold()) return call(environment);
  const auto invoke = [](const void* erased, Words words) {
    return (*static_cast<const Function*>(erased))(words);
  };
  return ExecWithHolds(invoke, &call, environment);
}

int ExecPath(const char* path, Words arguments, Words environment) {
  return Exec(environment,
              [=](Words e) { return (*next_execve)(path, arguments, e); });
}

int ExecFile(const char* file, Words arguments, Words environment) {
  return Exec(environment,
              [=](Words e) { return (*next_execvpe)(file, arguments, e); });
}

// libc's execl family reaches its own execve without passing any hook.
int ExecList(int (*exec)(const char*, Words, Words), const char* name,
             const char* first, va_list rest, bool has_environment) {
  size_t count = 1;
  va_list copy;
  va_copy(copy, rest);
  for (const char* word = first; word != nullptr; word = va_arg(copy, char*)) {
    ++count;
  }
  va_end(copy);
  auto* words = static_cast<char**>(alloca(count * sizeof(char*)));
  words[0] = const_cast<char*>(first);
  for (size_t i = 1; i < count; ++i) words[i] = va_arg(rest, char*);
  return exec(name, words, has_environment ? va_arg(rest, Words) : environ);
}

}  // namespace

#define NPUD_EXPORT extern "C" [[gnu::visibility("default")]]

// `npuctl exec` checks this before it relies on the gate.
NPUD_EXPORT const uint32_t npud_gate_version = kVersion;

// ASan otherwise aborts behind a preload, if a test sets its own ASAN_OPTIONS.
NPUD_EXPORT const char* __asan_default_options() {
  return "verify_asan_link_order=0";
}

NPUD_EXPORT int ioctl(int fd, unsigned long request, ...) noexcept {
  va_list rest;
  va_start(rest, request);
  void* argument = va_arg(rest, void*);
  va_end(rest);
  if (_IOC_TYPE(request) == amdxdna::kDrmIoctlType && argument != nullptr)
    return OnDrmCall({fd, request, argument});
  return (*next_ioctl)(fd, request, argument);
}

// The mode is garbage if the caller passed none, and then nothing reads it.
#define NPUD_OPEN(suffix)                                                   \
  NPUD_EXPORT int open##suffix(const char* path, int flags, ...) {          \
    va_list rest;                                                           \
    va_start(rest, flags);                                                  \
    const mode_t mode = va_arg(rest, mode_t);                               \
    va_end(rest);                                                           \
    return OnOpen(path,                                                     \
                  [=] { return (*next_open##suffix)(path, flags, mode); }); \
  }                                                                         \
  NPUD_EXPORT int __open##suffix##_2(const char* path, int flags) {         \
    return OnOpen(path,                                                     \
                  [=] { return (*next_open##suffix##_2)(path, flags); });   \
  }

NPUD_OPEN()
NPUD_OPEN(64)

NPUD_EXPORT int close(int fd) {
  return Close(fd, fd, true, [=] { return (*next_close)(fd); });
}

NPUD_EXPORT int close_range(unsigned first, unsigned last, int flags) noexcept {
  const auto call = [=] {
    return CallLibcOrKernel(next_close_range, SYS_close_range, first, last,
                            flags);
  };
  return (flags & CLOSE_RANGE_CLOEXEC) != 0 ? call()
                                            : Close(first, last, false, call);
}

NPUD_EXPORT void closefrom(int first) noexcept {
  Close(first < 0 ? 0 : first, ~0U, true, [=] {
    if (!MayLookForMissing() || *next_closefrom == nullptr)
      return CallLibcOrKernel(next_close_range, SYS_close_range, first, ~0U, 0);
    (*next_closefrom)(first);
    return 0;
  });
}

NPUD_EXPORT int dup2(int from, int to) noexcept {
  const auto call = [=] { return (*next_dup2)(from, to); };
  return from == to ? call() : Close(to, to, false, call);
}

NPUD_EXPORT int dup3(int from, int to, int flags) noexcept {
  return Close(to, to, false, [=] { return (*next_dup3)(from, to, flags); });
}

NPUD_EXPORT int execve(const char* path, Words arguments,
                       Words environment) noexcept {
  return ExecPath(path, arguments, environment);
}

NPUD_EXPORT int execv(const char* path, Words arguments) noexcept {
  return ExecPath(path, arguments, environ);
}

NPUD_EXPORT int execvpe(const char* file, Words arguments,
                        Words environment) noexcept {
  return ExecFile(file, arguments, environment);
}

NPUD_EXPORT int execvp(const char* file, Words arguments) noexcept {
  return ExecFile(file, arguments, environ);
}

NPUD_EXPORT int fexecve(int fd, Words arguments, Words environment) noexcept {
  return Exec(environment,
              [=](Words e) { return (*next_fexecve)(fd, arguments, e); });
}

NPUD_EXPORT int execveat(int folder, const char* path, Words arguments,
                         Words environment, int flags) noexcept {
  return Exec(environment, [=](Words e) {
    return CallLibcOrKernel(next_execveat, SYS_execveat, folder, path,
                            arguments, e, flags);
  });
}

#define NPUD_EXEC_LIST(function, exec, has_environment)                    \
  NPUD_EXPORT int function(const char* name, const char* first,            \
                           ...) noexcept {                                 \
    va_list rest;                                                          \
    va_start(rest, first);                                                 \
    const int result = ExecList(exec, name, first, rest, has_environment); \
    va_end(rest);                                                          \
    return result;                                                         \
  }

NPUD_EXEC_LIST(execl, ExecPath, false)
NPUD_EXEC_LIST(execle, ExecPath, true)
NPUD_EXEC_LIST(execlp, ExecFile, false)

}  // namespace npud::gate
