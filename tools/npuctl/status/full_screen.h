#ifndef NPUD_TOOLS_NPUCTL_STATUS_FULL_SCREEN_H_
#define NPUD_TOOLS_NPUCTL_STATUS_FULL_SCREEN_H_

#include <termios.h>

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "common/os/unique_fd.h"

namespace npud::npuctl {

struct ScreenSize {
  size_t columns = 80;
  size_t rows = 24;
};

// Takes over the terminal, and leaves it as it was. It speaks only VT100 and
// the alternate screen: curses would be one more library for `exec` to load.
class FullScreen {
 public:
  enum class Wake { kTime, kRedraw, kQuit };

  // Whether standard output is a terminal that can do this.
  static bool Possible();
  // Call it before starting any thread: it blocks the signals that it handles.
  static absl::StatusOr<std::unique_ptr<FullScreen>> Open();
  FullScreen(const FullScreen&) = delete;
  FullScreen& operator=(const FullScreen&) = delete;
  ~FullScreen() { Leave(); }

  ScreenSize size() const;
  // The lines must be printable, and no more than there are rows.
  void Draw(const std::vector<std::string>& lines);
  // `q`, a hang-up and the usual signals quit.
  Wake Wait(absl::Time until);

 private:
  explicit FullScreen(UniqueFd signals) : signals_(std::move(signals)) {}

  void Enter();
  void Leave();
  Wake OnSignal();

  const UniqueFd signals_;
  // Absent if standard input is not a terminal.
  std::optional<termios> saved_;
};

}  // namespace npud::npuctl

#endif  // NPUD_TOOLS_NPUCTL_STATUS_FULL_SCREEN_H_
