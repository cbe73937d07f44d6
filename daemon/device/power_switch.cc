#include "daemon/device/power_switch.h"

#include <spdlog/spdlog.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>

#include "absl/strings/str_cat.h"
#include "common/base/power_modes.h"
#include "common/base/status_macros.h"
#include "common/base/text.h"
#include "common/os/errors.h"
#include "common/os/spawn.h"
#include "common/os/unix_socket.h"

namespace npud::daemon {
namespace {

// One driver sleeps for 3.5 s after it has raised the clocks.
constexpr absl::Duration kPatience = absl::Seconds(30);

absl::Status NoAnswer() {
  return absl::UnavailableError(
      "npud's helper for power modes gave no answer; see `journalctl -u "
      "'npud-power@*'`");
}

}  // namespace

absl::Status CheckPowerMode(const std::set<uint8_t>& allowed, uint64_t mode) {
  if (mode >= kPowerModes.size())
    return absl::InvalidArgumentError("npud knows no such power mode");
  if (allowed.contains(static_cast<uint8_t>(mode))) return absl::OkStatus();
  return absl::PermissionDeniedError(absl::StrCat(
      "this machine does not allow the power mode ", kPowerModes[mode],
      "; its administrator can add it to power-modes in npud's settings"));
}

PowerSwitch::~PowerSwitch() {
  watch_ = {};
  connection_.Reset();
  if (helper_ != nullptr) helper_->AwaitExit(absl::Seconds(5));
}

std::shared_ptr<void> PowerSwitch::Want(std::optional<uint8_t> mode,
                                        Done done) {
  std::shared_ptr<Wish> wish(new Wish{mode, std::move(done)}, [this](Wish* w) {
    delete w;
    AdvanceSoon();
  });
  wishes_.push_back(wish);
  AdvanceSoon();
  return wish;
}

void PowerSwitch::AdvanceSoon() {
  advance_ = loop_.Soon([this] { Advance(); });
}

// One step at a time, since a callback may drop any wish.
void PowerSwitch::Advance() {
  if (state_ == State::kSetting || state_ == State::kRestoring) return;
  if (std::exchange(lost_, false) && Set(mode_).ok()) return;
  std::erase_if(wishes_, [](const auto& wish) { return wish.expired(); });
  std::shared_ptr<Wish> next;
  bool wanted = false;
  for (const auto& weak : wishes_) {
    const std::shared_ptr<Wish> wish = weak.lock();
    wanted |= wish->mode == mode_;
    if (next == nullptr && wish->done) next = wish;
  }
  if (state_ == State::kSet && !wanted) return Restore();
  if (next == nullptr) {
    failure_ = absl::OkStatus();
    return;
  }
  absl::Status answer;
  if (next->mode == mode_ && !failure_.ok()) {
    answer = failure_;
  } else if (next->mode && state_ == State::kIdle) {
    answer = Set(*next->mode);
    if (answer.ok()) return;
  } else if (next->mode && next->mode != mode_) {
    answer = absl::FailedPreconditionError(
        absl::StrCat("an outer `npuctl exec` has set the power mode ",
                     kPowerModes[mode_], "; leave out one --power-mode"));
  }
  if (!answer.ok()) next->mode.reset();
  AdvanceSoon();
  std::exchange(next->done, nullptr)(answer);
}

absl::StatusOr<UniqueFd> PowerSwitch::Connect() {
  if (!options_.socket.empty()) {
    auto connection = ConnectToDaemon(options_.socket, SOCK_SEQPACKET);
    if (connection.ok()) return connection;
    return absl::UnavailableError(
        "npud cannot reach its helper for power modes at " +
        Quoted(options_.socket) + "; run `systemctl start npud-power.socket`");
  }
  std::array<int, 2> ends = {-1, -1};
  if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) != 0)
    return ErrnoError(errno, "cannot start the helper for power modes");
  UniqueFd ours(ends[0]);
  const UniqueFd theirs(ends[1]);
  NPUD_ASSIGN_OR_RETURN(
      const pid_t pid,
      Spawn(options_.command, {.program = "/proc/self/exe",
                               .descriptors = {{STDIN_FILENO, theirs.get()}},
                               .close_others = true,
                               .own_group = true}));
  NPUD_ASSIGN_OR_RETURN(
      helper_, Child::Adopt(loop_, pid, [this](Exit) { helper_ = nullptr; }));
  return ours;
}

absl::Status PowerSwitch::Set(uint8_t mode) {
  NPUD_ASSIGN_OR_RETURN(connection_, Connect());
  // If the helper has gone already, reading tells why.
  SendPacket(connection_.get(), std::string(1, static_cast<char>(mode)))
      .IgnoreError();
  NPUD_ASSIGN_OR_RETURN(watch_, loop_.Watch(connection_.get(), EPOLLIN,
                                            [this] { OnReadable(); }));
  mode_ = mode;
  failure_ = absl::OkStatus();
  state_ = State::kSetting;
  timeout_ = loop_.After(kPatience, [this] { Finish(NoAnswer()); });
  return absl::OkStatus();
}

void PowerSwitch::Restore() {
  state_ = State::kRestoring;
  shutdown(connection_.get(), SHUT_WR);
  timeout_ = loop_.After(kPatience, [this] { Finish(NoAnswer()); });
}

void PowerSwitch::OnReadable() {
  const auto packet = ReceivePacket(connection_.get(), 4096);
  if (!packet.ok())
    return Finish(state_ == State::kRestoring ? absl::OkStatus() : NoAnswer());
  if (!packet->has_value()) return;
  if ((*packet)->bytes != kPowerModeSet)
    return Finish(absl::UnavailableError(Printable((*packet)->bytes)));
  timeout_ = {};
  Enter(State::kSet);
}

void PowerSwitch::Finish(const absl::Status& cause) {
  if (!cause.ok()) spdlog::warn("{}", std::string(cause.message()));
  if (state_ == State::kSetting) failure_ = cause;
  lost_ = state_ == State::kSet;
  state_ = State::kRestoring;
  timeout_ = {};
  watch_ = {};
  connection_.Reset();
  Enter(State::kIdle);
}

void PowerSwitch::Enter(State state) {
  reread_([this, state, from = state_] {
    if (state_ == from) state_ = state;
    AdvanceSoon();
  });
}

}  // namespace npud::daemon
