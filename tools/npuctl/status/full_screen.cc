#include "tools/npuctl/status/full_screen.h"

#include <poll.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "common/os/file.h"

namespace npud::npuctl {
namespace {

// The alternate screen, no cursor, and no wrapping of wide characters.
constexpr char kEnter[] = "\033[?1049h\033[?25l\033[?7l";
constexpr char kLeave[] = "\033[?7h\033[?25h\033[?1049l";

void Send(std::string_view bytes) {
  WriteAll(STDOUT_FILENO, bytes).IgnoreError();
}

}  // namespace

bool FullScreen::Possible() {
  const char* type = std::getenv("TERM");
  return isatty(STDOUT_FILENO) != 0 &&
         (type == nullptr || std::string_view(type) != "dumb");
}

absl::StatusOr<std::unique_ptr<FullScreen>> FullScreen::Open() {
  sigset_t set;
  sigemptyset(&set);
  for (const int signal :
       {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGWINCH, SIGTSTP}) {
    sigaddset(&set, signal);
  }
  UniqueFd signals(signalfd(-1, &set, SFD_CLOEXEC));
  if (!signals.valid()) return absl::ErrnoToStatus(errno, "signalfd");
  pthread_sigmask(SIG_BLOCK, &set, nullptr);
  std::unique_ptr<FullScreen> screen(new FullScreen(std::move(signals)));
  screen->Enter();
  return screen;
}

void FullScreen::Enter() {
  if (termios mode; tcgetattr(STDIN_FILENO, &mode) == 0) {
    saved_ = mode;
    mode.c_lflag &= ~(ICANON | ECHO);
    mode.c_cc[VMIN] = 1;
    mode.c_cc[VTIME] = 0;
    tcsetattr(STDIN_FILENO, TCSANOW, &mode);
  }
  Send(kEnter);
}

void FullScreen::Leave() {
  Send(kLeave);
  if (saved_) tcsetattr(STDIN_FILENO, TCSANOW, &*saved_);
}

ScreenSize FullScreen::size() const {
  winsize window{};
  if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &window) != 0 || window.ws_col == 0 ||
      window.ws_row == 0) {
    return {};
  }
  return {window.ws_col, window.ws_row};
}

void FullScreen::Draw(const std::vector<std::string>& lines) {
  std::string bytes;
  for (size_t row = 0, rows = size().rows; row < rows; ++row) {
    absl::StrAppend(&bytes, "\033[", row + 1, "H\033[K",
                    row < lines.size() ? lines[row] : "");
  }
  Send(bytes);
}

FullScreen::Wake FullScreen::Wait(absl::Time until) {
  while (absl::Now() < until) {
    std::array<pollfd, 2> fds = {
        {{signals_.get(), POLLIN}, {saved_ ? STDIN_FILENO : -1, POLLIN}}};
    const timespec timeout = absl::ToTimespec(until - absl::Now());
    if (ppoll(fds.data(), fds.size(), &timeout, nullptr) <= 0) continue;
    if (fds[0].revents != 0) return OnSignal();
    char key = 0;
    if (read(STDIN_FILENO, &key, 1) != 1 || key == 'q' || key == 'Q') {
      return Wake::kQuit;
    }
  }
  return Wake::kTime;
}

FullScreen::Wake FullScreen::OnSignal() {
  signalfd_siginfo signal{};
  if (read(signals_.get(), &signal, sizeof(signal)) < 0) return Wake::kQuit;
  if (signal.ssi_signo == SIGWINCH) return Wake::kRedraw;
  if (signal.ssi_signo != SIGTSTP) return Wake::kQuit;
  Leave();
  raise(SIGSTOP);
  Enter();
  return Wake::kTime;
}

}  // namespace npud::npuctl
