#include "daemon/app/power_unit.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstdint>
#include <cstring>
#include <string>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "common/amdxdna/query.h"
#include "common/base/power_modes.h"
#include "common/base/status_macros.h"
#include "common/base/text.h"
#include "common/device/device.h"
#include "common/os/errors.h"
#include "common/os/unique_fd.h"
#include "common/os/unix_socket.h"
#include "daemon/app/values.h"

namespace npud::daemon {
namespace {

// Within the time that systemd gives the helper to stop.
constexpr int kRestoreTries = 100;

// The device is open only for a moment, so that its driver can be reloaded.
absl::StatusOr<UniqueFd> Open(const Device& device) {
  UniqueFd fd(open(device.node.c_str(), O_RDWR | O_CLOEXEC));
  if (fd.valid()) return fd;
  return ErrnoError(errno, "cannot open " + device.node);
}

absl::StatusOr<uint8_t> GetMode(const Device& device) {
  NPUD_ASSIGN_OR_RETURN(const UniqueFd fd, Open(device));
  const auto mode = amdxdna::QueryInfo<amdxdna::AttributeState>(
      ioctl, fd.get(), amdxdna::kGetPowerMode);
  if (mode.ok()) return mode.value.state;
  return ErrnoError(mode.error, "this driver has no power modes");
}

const char* AdviceFor(int error) {
  if (error == EACCES || error == EPERM)
    return "that takes root, so run npud with --power-socket, as its unit does";
  return error == EINVAL ? "some drivers do so while any context exists"
                         : "try another mode";
}

absl::Status SetMode(const Device& device, uint8_t mode) {
  NPUD_ASSIGN_OR_RETURN(const UniqueFd fd, Open(device));
  amdxdna::AttributeState state = {mode};
  amdxdna::GetInfo request = {amdxdna::kSetPowerMode, sizeof(state),
                              reinterpret_cast<uintptr_t>(&state)};
  if (ioctl(fd.get(), amdxdna::kIoctlSetState, &request) == 0)
    return absl::OkStatus();
  const int error = errno;
  return absl::UnavailableError(
      absl::StrCat("the driver refuses the power mode ", PowerModeName(mode),
                   " (", std::strerror(error), "); ", AdviceFor(error)));
}

// A file that holds the mode to go back to. Its lock keeps a helper from taking
// the last one's mode for that, and its byte outlasts a helper that is killed.
absl::StatusOr<UniqueFd> LockRecord(const Options& options) {
  const std::string path =
      (options.power_socket.empty() ? options.socket : options.power_socket) +
      ".mode";
  UniqueFd fd(
      open(path.c_str(), O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600));
  if (fd.valid() && flock(fd.get(), LOCK_EX) == 0) return fd;
  return ErrnoError(errno, "cannot lock " + Quoted(path));
}

absl::Status Serve(const Options& options, int signals) {
  NPUD_ASSIGN_OR_RETURN(const auto untrusted, ReceivePacket(STDIN_FILENO, 1));
  if (!untrusted) return absl::InvalidArgumentError("no mode was sent");
  const auto mode = static_cast<uint8_t>(untrusted->bytes[0]);
  NPUD_RETURN_IF_ERROR(CheckPowerMode(options.power_modes, mode));
  NPUD_ASSIGN_OR_RETURN(const Device device, FindDevice(options.device));
  NPUD_ASSIGN_OR_RETURN(const UniqueFd record, LockRecord(options));
  uint8_t former = 0;
  if (read(record.get(), &former, 1) != 1) {
    NPUD_ASSIGN_OR_RETURN(former, GetMode(device));
    if (write(record.get(), &former, 1) != 1)
      return ErrnoError(errno, "cannot note the present power mode");
  }
  const absl::Status set = SetMode(device, mode);
  if (set.ok()) {
    SendPacket(STDIN_FILENO, kPowerModeSet).IgnoreError();
    std::array<pollfd, 2> ends = {{{STDIN_FILENO, POLLIN}, {signals, POLLIN}}};
    TEMP_FAILURE_RETRY(poll(ends.data(), ends.size(), -1));
  }
  // Even after a failure, since a helper that was killed may have left its
  // mode.
  absl::Status restored = SetMode(device, former);
  // If npud has died, the command's contexts may still be in the way.
  for (int i = 0; set.ok() && !restored.ok() && i < kRestoreTries; ++i) {
    absl::SleepFor(absl::Milliseconds(100));
    restored = SetMode(device, former);
  }
  if ((restored.ok() || !set.ok()) && ftruncate(record.get(), 0) != 0)
    return ErrnoError(errno, "cannot clear the noted power mode");
  return set.ok() ? restored : set;
}

}  // namespace

PowerSwitch::Options PowerOptionsFor(const Options& options) {
  return {.allowed = options.power_modes,
          .socket = options.power_socket,
          .command = {"npud", "--run-power-helper",
                      "--power-modes=" + FormatPowerModes(options.power_modes),
                      "--socket", options.socket, "--device", options.device}};
}

absl::Status RunPowerHelper(const Options& options) {
  sigset_t ending;
  sigemptyset(&ending);
  for (const int number : {SIGHUP, SIGINT, SIGTERM}) sigaddset(&ending, number);
  sigprocmask(SIG_BLOCK, &ending, nullptr);
  const UniqueFd signals(signalfd(-1, &ending, SFD_CLOEXEC));
  absl::Status status = Serve(options, signals.get());
  if (!status.ok())
    SendPacket(STDIN_FILENO, std::string(status.message())).IgnoreError();
  return status;
}

}  // namespace npud::daemon
