// Has the NPU's power mode set for as long as somebody wants it.
//
// Only root may set it, so a helper does that (daemon/app/power_unit.h). The
// helper is sent the mode as one byte, and answers with kPowerModeSet or with
// why not. It restores the former mode when its connection ends, and so also
// when npud dies.

#ifndef NPUD_DAEMON_DEVICE_POWER_SWITCH_H_
#define NPUD_DAEMON_DEVICE_POWER_SWITCH_H_

#include <cstdint>
#include <functional>
#include <list>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "common/loop/child.h"
#include "common/loop/event_loop.h"
#include "common/os/unique_fd.h"

namespace npud::daemon {

inline constexpr char kPowerModeSet[] = "set";

// Fails unless `mode` is one of those that the operator allows.
absl::Status CheckPowerMode(const std::set<uint8_t>& allowed, uint64_t mode);

class PowerSwitch {
 public:
  struct Options {
    std::set<uint8_t> allowed;
    // Where the helper listens. If it is empty, npud starts `command`.
    std::string socket;
    std::vector<std::string> command;
  };
  // Reads the mode from the driver again, and calls back.
  using Reread = std::function<void(std::function<void()>)>;
  using Done = std::function<void(const absl::Status&)>;

  PowerSwitch(EventLoop& loop, Options options, Reread reread)
      : loop_(loop), options_(std::move(options)), reread_(std::move(reread)) {}
  ~PowerSwitch();

  void set_options(Options options) { options_ = std::move(options); }
  absl::Status Check(uint64_t mode) const {
    return CheckPowerMode(options_.allowed, mode);
  }
  // Whether no mode is set, or about to be set or restored.
  bool idle() const { return state_ == State::kIdle; }

  // Calls back later, once `mode` is set or has failed to be. It then stays so
  // until the result is dropped, which must come before this object goes.
  // Without a mode, it only waits for an unwanted one to be restored.
  std::shared_ptr<void> Want(std::optional<uint8_t> mode, Done done);

 private:
  // kIdle -> kSetting [-> kSet -> kRestoring] -> kIdle. Each change ends with a
  // reading of the mode.
  enum class State { kIdle, kSetting, kSet, kRestoring };

  struct Wish {
    std::optional<uint8_t> mode;
    Done done;  // Null once it has been called.
  };

  void AdvanceSoon();
  void Advance();
  absl::StatusOr<UniqueFd> Connect();
  absl::Status Set(uint8_t mode);
  void Restore();
  void OnReadable();
  // The helper has ended, or is given up on.
  void Finish(const absl::Status& cause);
  void Enter(State state);

  EventLoop& loop_;
  Options options_;
  const Reread reread_;
  std::list<std::weak_ptr<Wish>> wishes_;
  State state_ = State::kIdle;
  uint8_t mode_ = 0;
  // For those who asked for `mode_`.
  absl::Status failure_;
  // The helper has gone while `mode_` was set, perhaps without restoring.
  bool lost_ = false;
  std::unique_ptr<Child> helper_;
  UniqueFd connection_;
  EventLoop::Handle watch_;
  EventLoop::Handle timeout_;
  EventLoop::Handle advance_;
};

}  // namespace npud::daemon

#endif  // NPUD_DAEMON_DEVICE_POWER_SWITCH_H_
