#include "tools/npuctl/doctor/probe.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <chrono>
#include <csignal>
#include <cstring>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "common/base/status_macros.h"
#include "common/base/text.h"
#include "common/os/file.h"
#include "common/os/spawn.h"
#include "common/os/unique_fd.h"

namespace npud::doctor {
namespace {

constexpr size_t kMostOutput = 1 << 20;
// The driver waits 2 s for a context's runs.
constexpr absl::Duration kTeardown = absl::Seconds(5);

absl::StatusOr<pid_t> SpawnProbe(std::vector<std::string> words, Gating gating,
                                 int output) {
  NPUD_ASSIGN_OR_RETURN(const std::string path,
                        InstalledPath("libexec/npud/npud_probe"));
  words.insert(words.begin(), path);
  SpawnOptions options = {
      .environment = {{"NPUD_DISABLE", gating == Gating::kDirect ? "1" : "0"}},
      .descriptors = {{STDOUT_FILENO, output}, {STDERR_FILENO, output}}};
  if (gating == Gating::kSwapping) options.environment["NPUD_FIRM"] = "0";
  return Spawn(std::move(words), options);
}

// Returns whether the end came in time.
bool ReadToEnd(int fd, absl::Duration timeout, std::string& text) {
  using Clock = std::chrono::steady_clock;
  const auto deadline = Clock::now() + absl::ToChronoMilliseconds(timeout);
  while (Clock::now() < deadline) {
    pollfd request = {.fd = fd, .events = POLLIN};
    if (poll(&request, 1, 100) <= 0) continue;
    std::array<char, 4096> chunk;
    const ssize_t size =
        TEMP_FAILURE_RETRY(read(fd, chunk.data(), chunk.size()));
    if (size <= 0) return true;
    if (text.size() < kMostOutput) text.append(chunk.data(), size);
  }
  return false;
}

// Fills in the values, and returns the other lines.
std::string Parse(const std::string& text, ProbeResult& result) {
  std::string rest;
  for (const absl::string_view line :
       absl::StrSplit(text, '\n', absl::SkipWhitespace())) {
    if (line.front() == '@') {
      const std::pair<std::string, std::string> entry =
          absl::StrSplit(line.substr(1), absl::MaxSplits('=', 1));
      result.values[entry.first] = entry.second;
    } else {
      absl::StrAppend(&rest, rest.empty() ? "" : "; ", line);
    }
  }
  return Printable(rest, 1000);
}

}  // namespace

std::string ProbeResult::Text(const std::string& key) const {
  return Has(key) ? values.at(key) : "";
}

double ProbeResult::Number(const std::string& key) const {
  double number = 0;
  return absl::SimpleAtod(Text(key), &number) ? number : -1;
}

ProbeResult RunProbe(std::vector<std::string> words, absl::Duration timeout,
                     Gating gating) {
  std::array<int, 2> ends = {-1, -1};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return {.failure = strerror(errno)};
  const UniqueFd reader(ends[0]);
  UniqueFd writer(ends[1]);
  // An inherited SIG_IGN would leave no status to wait for.
  std::signal(SIGCHLD, SIG_DFL);
  const auto pid = SpawnProbe(std::move(words), gating, writer.get());
  if (!pid.ok()) return {.failure = std::string(pid.status().message())};
  writer.Reset();

  std::string text;
  const bool in_time = ReadToEnd(reader.get(), timeout, text);
  if (!in_time) kill(*pid, SIGKILL);
  // One that is stuck in the driver is left behind.
  const bool ended = in_time || ReadToEnd(reader.get(), kTeardown, text);
  int status = 0;
  TEMP_FAILURE_RETRY(waitpid(*pid, &status, ended ? 0 : WNOHANG));

  ProbeResult result = {.started = true};
  const std::string said = Parse(text, result);
  if (!in_time) {
    result.failure = "no answer within " + absl::FormatDuration(timeout);
  } else if (WIFSIGNALED(status)) {
    result.failure =
        absl::StrCat("the probe died (", strsignal(WTERMSIG(status)), ")",
                     said.empty() ? "" : ": ", said);
  } else if (result.exit_code = WEXITSTATUS(status); result.exit_code != 0) {
    result.failure = said.empty() ? "the probe failed" : said;
  }
  return result;
}

std::string Ask(std::vector<std::string> command, absl::Duration timeout) {
  std::array<int, 2> ends = {-1, -1};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return "";
  const UniqueFd reader(ends[0]);
  UniqueFd writer(ends[1]);
  const auto pid =
      Spawn(std::move(command),
            {.descriptors = {{STDOUT_FILENO, writer.get()},
                             {STDERR_FILENO, SpawnOptions::kNull}}});
  if (!pid.ok()) return "";
  writer.Reset();
  std::string text;
  if (!ReadToEnd(reader.get(), timeout, text)) kill(*pid, SIGKILL);
  TEMP_FAILURE_RETRY(waitpid(*pid, nullptr, 0));
  return text;
}

std::optional<int> TryOpen(const std::string& node, absl::Duration timeout) {
  std::array<int, 2> ends = {-1, -1};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return errno;
  const UniqueFd reader(ends[0]);
  UniqueFd writer(ends[1]);
  std::signal(SIGCHLD, SIG_DFL);
  const pid_t pid = fork();
  if (pid < 0) return errno;
  if (pid == 0) {
    // If it is left behind, it must not keep the caller's output open.
    close_range(0, writer.get() - 1, 0);
    _exit(open(node.c_str(), O_RDWR) >= 0 ? 0 : errno);
  }
  writer.Reset();
  std::string nothing;
  if (!ReadToEnd(reader.get(), timeout, nothing)) {
    kill(pid, SIGKILL);
    return std::nullopt;
  }
  int status = 0;
  TEMP_FAILURE_RETRY(waitpid(pid, &status, 0));
  return WEXITSTATUS(status);
}

}  // namespace npud::doctor
