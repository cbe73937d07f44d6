#include "client/gate/waiter.h"

#include <sys/utsname.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cerrno>

#include "client/gate/system.h"
#include "common/base/exit_code.h"

namespace npud::gate {
namespace {

// How often to look for a missing npud, or for a descriptor that was closed.
constexpr int64_t kSliceMs = 100;
// How often to look whether a context that is in the way has become idle.
constexpr int64_t kSwapSliceMs = 1;
// An npud whose folder has gone too was a private one, or has been removed.
constexpr int64_t kWithoutFolderMs = 30'000;
// A little more than another's turn can last.
constexpr int64_t kLongestOptionalMs = 7'000;
// npud sends the notice and ends the wait. These serve when it is silent.
constexpr int64_t kOwnNoticeSlackMs = 2'000;
constexpr int64_t kOwnDeadlineSlackMs = 5'000;

constinit Once notice;
constinit Once bad_terms;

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

}  // namespace

Waiter::Waiter(const Settings& settings, Need need, const OwnSwaps* own_swaps)
    : settings_(settings),
      need_(need),
      own_swaps_(own_swaps),
      start_ms_(MonotonicMs()),
      timeout_ms_(need == Need::kOptional
                      ? std::min(settings.timeout_ms, kLongestOptionalMs)
                      : settings.timeout_ms),
      link_(settings) {}

Waiter::Outcome Waiter::Ask(Request::Type type, uint64_t id, int64_t count,
                            const Terms& terms) {
  if (settings_.bad_terms != nullptr) bad_terms.Say({settings_.bad_terms});
  asked_ = false;
  swapping_ = own_swaps_ != nullptr;
  while (true) {
    std::optional<Outcome> outcome;
    if (!asked_)
      outcome = Send({.type = type, .id = id, .count = count}, terms);
    if (asked_) outcome = Receive(id);
    if (!outcome) outcome = CheckClock(terms);
    if (outcome) return *outcome;
    if (swapping_) swapping_ = own_swaps_->advance();
    if (!sleeper_.Sleep(swapping_ ? kSwapSliceMs : kSliceMs, link_.fd()))
      return Outcome::kInterrupted;
  }
}

std::optional<Waiter::Outcome> Waiter::Send(Request request, Terms terms) {
  const std::string_view path = GetText(settings_.socket);
  const int64_t now = MonotonicMs();
  const int64_t left = start_ms_ + timeout_ms_ - now;
  const int error = link_.Open();
  if (error == 0) {
    request.timeout_ms = std::max<int64_t>(left, 0);
    SetText(request.command, GetText(settings_.command));
    SetText(request.label, GetText(settings_.label));
    terms.priority = settings_.priority;
    terms.probe = settings_.probe ? 1 : 0;
    terms.scopes = settings_.scopes;
    if (utsname machine; settings_.default_label && uname(&machine) == 0)
      SetText(terms.host, machine.nodename);
    // If these fail, Receive() finds out why.
    link_.Send(std::bit_cast<Request>(terms));
    link_.Send(request);
    asked_ = true;
    absent_since_ms_.reset();
    return std::nullopt;
  }
  if (need_ == Need::kOptional) return Outcome::kFailed;
  if (error == EMFILE || error == ENFILE) {
    Say({"no descriptor is free to reach npud; raise `ulimit -n`"});
    return Outcome::kNoDescriptor;
  }
  if (error == EACCES || error == EPERM) {
    return Fail(kExitNoPermission,
                {"this user may not use npud at '", path,
                 "'; join the group that owns that socket, or give it to the "
                 "container with --group-add"});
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
        if (MonotonicMs() - start_ms_ >= timeout_ms_) {
          return Fail(kExitQueueDeadline, {"gave up: ", GetText(reply.text)});
        }
        notice.Say({"waiting: ", GetText(reply.text)});
      }
      link_.Close();
      asked_ = false;
      return std::nullopt;
    }
    if (reply.type == Reply::Type::kFailed) {
      return Fail(reply.exit_code, {GetText(reply.text)});
    }
    if (reply.id != id) continue;
    switch (reply.type) {
      case Reply::Type::kStalled:
        Say({GetText(reply.text)});
        return Outcome::kStalled;
      case Reply::Type::kNotice:
        notice.Say({GetText(reply.text)});
        break;
      case Reply::Type::kCall:
        link_.Send({.type = Request::Type::kHere, .id = id});
        break;
      case Reply::Type::kSwapOwn:
        swapping_ = own_swaps_ != nullptr;
        if (swapping_) own_swaps_->begin();
        break;
      case Reply::Type::kGranted:
        reply_ = reply;
        outcome = Outcome::kGranted;
        break;
      case Reply::Type::kTurnExpired:
        outcome = Outcome::kTurnExpired;
        break;
      default:
        break;
    }
  }
}

std::optional<Waiter::Outcome> Waiter::CheckClock(const Terms& terms) {
  const std::string_view path = GetText(settings_.socket);
  const int64_t waited = MonotonicMs() - start_ms_;
  if (waited > timeout_ms_ + kOwnDeadlineSlackMs) {
    return Fail(kExitQueueDeadline,
                {"gave up waiting for npud at '", path,
                 "', which does not answer; see `systemctl status npud`"});
  }
  if (waited > NoticeAfterMs(terms) + kOwnNoticeSlackMs)
    notice.Say({"waiting for npud at '", path, "'"});
  return std::nullopt;
}

Waiter::Outcome Waiter::Fail(int exit_code,
                             std::initializer_list<std::string_view> why) {
  if (need_ == Need::kRequired && !why.begin()->empty()) Say(why);
  reply_.exit_code = exit_code;
  return Outcome::kFailed;
}

}  // namespace npud::gate
