#include "client/gate/waiter.h"

#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>

#include "client/gate/system.h"
#include "common/base/exit_code.h"

namespace npud::gate {
namespace {

// How often to look for a missing npud, or for a descriptor that was closed.
constexpr timespec kSlice = {.tv_nsec = 100'000'000};
// An npud whose folder has gone too was a private one, or has been removed.
constexpr int64_t kWithoutFolderMs = 30'000;
// npud sends the notice and ends the wait. These serve when it is silent.
constexpr int64_t kOwnNoticeMs = 4'000;
constexpr int64_t kOwnDeadlineSlackMs = 5'000;

// XRT does not repeat an interrupted call, so a timer or a child's exit must
// not end the wait. A request to stop does, as it would end a blocking read;
// otherwise Python would not answer Ctrl-C.
sigset_t InterruptingSignals() {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int number : {SIGINT, SIGTERM}) {
    struct sigaction action;
    if (sigaction(number, nullptr, &action) == 0 &&
        action.sa_handler != SIG_DFL && action.sa_handler != SIG_IGN &&
        (action.sa_flags & SA_RESTART) == 0) {
      sigaddset(&signals, number);
    }
  }
  return signals;
}

bool HasFolder(const Settings& settings) {
  const std::string_view path = GetText(settings.socket);
  char folder[sizeof(settings.socket) + 1];
  SetText(folder, path.substr(0, path.rfind('/') + 1));
  return access(folder, F_OK) == 0;
}

std::string_view ExplainMismatch(uint32_t daemon_version) {
  return daemon_version > kVersion
             ? "npud is newer than this command's gate; upgrade npuctl and "
               "libnpud_gate.so, in containers too, and start the command again"
             : "npud is older than this command's gate; upgrade npud, or "
               "restart it if it has been upgraded";
}

class Sleeper {
 public:
  // Sleeps until `fd` is readable or a slice has passed. Returns false if the
  // wait was interrupted.
  bool Sleep(int fd) const {
    pollfd request = {.fd = fd, .events = POLLIN};
    // Only the interrupting signals arrive here, and the others between slices.
    sigset_t mask = BlockedSignals::All();
    bool interruptible = false;
    for (const int number : {SIGINT, SIGTERM}) {
      if (sigismember(&interrupting_, number) == 1 &&
          sigismember(&blocked_.before(), number) == 0) {
        sigdelset(&mask, number);
        interruptible = true;
      }
    }
    const int result =
        ppoll(&request, 1, &kSlice, interruptible ? &mask : nullptr);
    return !(interruptible && result < 0 && errno == EINTR);
  }

 private:
  const sigset_t interrupting_ = InterruptingSignals();
  const BlockedSignals blocked_{interrupting_};
};

}  // namespace

Waiter::Waiter(const Settings& settings)
    : settings_(settings), start_ms_(MonotonicMs()), link_(settings) {}

Waiter::Outcome Waiter::Ask(Request::Type type, uint64_t id, int64_t count) {
  const Sleeper sleeper;
  asked_ = false;
  while (true) {
    std::optional<Outcome> outcome;
    if (!asked_) outcome = Send({.type = type, .id = id, .count = count});
    if (asked_) outcome = Receive(id);
    if (!outcome) outcome = CheckClock();
    if (outcome) return *outcome;
    if (!sleeper.Sleep(link_.fd())) return Outcome::kInterrupted;
  }
}

std::optional<Waiter::Outcome> Waiter::Send(Request request) {
  const std::string_view path = GetText(settings_.socket);
  const int64_t now = MonotonicMs();
  const int64_t left = start_ms_ + settings_.timeout_ms - now;
  const int error = link_.Open();
  if (error == 0) {
    request.timeout_ms = std::max<int64_t>(left, 0);
    SetText(request.command, GetText(settings_.command));
    SetText(request.label, GetText(settings_.label));
    // If this fails, Receive() finds out why.
    link_.Send(request);
    asked_ = true;
    absent_since_ms_.reset();
    return std::nullopt;
  }
  if (error == EMFILE || error == ENFILE) {
    Say({"no descriptor is free to reach npud; raise `ulimit -n`"});
    return Outcome::kNoDescriptor;
  }
  if (error == EACCES || error == EPERM) {
    return Fail(kExitNoPermission, {"this user may not use npud at '", path,
                                    "'; join the group that owns that socket"});
  }
  // npud is there, and its backlog is full.
  if (error == EAGAIN) return std::nullopt;
  if (!absent_since_ms_) absent_since_ms_ = now;
  if (left > 0 && error != ENAMETOOLONG &&
      (now - *absent_since_ms_ < kWithoutFolderMs || HasFolder(settings_))) {
    return std::nullopt;
  }
  return Fail(kExitNoDaemon,
              {"no npud at '", path, "'; start npud, or set NPUD_DISABLE=1"});
}

// Reads all there is, because a program that was stopped finds its grant
// followed by the news that its turn is over.
std::optional<Waiter::Outcome> Waiter::Receive(uint64_t id) {
  std::optional<Outcome> outcome;
  while (true) {
    Reply reply;
    const Link::Received received = link_.Receive(reply);
    if (received == Link::Received::kNothing) return outcome;
    if (received == Link::Received::kOtherVersion) {
      return Fail(kExitNoDaemon, {ExplainMismatch(reply.version)});
    }
    if (received == Link::Received::kClosed ||
        reply.type == Reply::Type::kBusy) {
      if (reply.text[0] != '\0') {
        if (MonotonicMs() - start_ms_ >= settings_.timeout_ms) {
          return Fail(kExitQueueDeadline, {"gave up: ", GetText(reply.text)});
        }
        Notify({"waiting: ", GetText(reply.text)});
      }
      link_.Close();
      asked_ = false;
      return std::nullopt;
    }
    if (reply.type == Reply::Type::kFailed) {
      return Fail(reply.exit_code, {GetText(reply.text)});
    }
    if (reply.id != id) continue;
    if (reply.type == Reply::Type::kStalled) {
      Say({GetText(reply.text)});
      return Outcome::kStalled;
    }
    if (reply.type == Reply::Type::kNotice) {
      Notify({GetText(reply.text)});
    } else {
      reply_ = reply;
      outcome = reply.type == Reply::Type::kGranted ? Outcome::kGranted
                                                    : Outcome::kTurnExpired;
    }
  }
}

std::optional<Waiter::Outcome> Waiter::CheckClock() {
  const std::string_view path = GetText(settings_.socket);
  const int64_t waited = MonotonicMs() - start_ms_;
  if (waited > settings_.timeout_ms + kOwnDeadlineSlackMs) {
    return Fail(kExitQueueDeadline,
                {"gave up waiting for npud at '", path,
                 "', which does not answer; see `systemctl status npud`"});
  }
  if (waited > kOwnNoticeMs) Notify({"waiting for npud at '", path, "'"});
  return std::nullopt;
}

Waiter::Outcome Waiter::Fail(int exit_code,
                             std::initializer_list<std::string_view> why) {
  Say(why);
  reply_.exit_code = exit_code;
  return Outcome::kFailed;
}

void Waiter::Notify(std::initializer_list<std::string_view> line) {
  if (!notified_) Say(line);
  notified_ = true;
}

}  // namespace npud::gate
