// How the benchmark talks to a contender. The program prints an empty
// measurement when it is ready. It then answers each line of stdin, a command
// and its numbers, with one line of JSON, and exits when stdin ends.

#ifndef NPUD_TOOLS_BENCH_CONTENDERS_SESSION_H_
#define NPUD_TOOLS_BENCH_CONTENDERS_SESSION_H_

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <stdexcept>
#include <string>
#include <vector>

namespace npud::bench {

struct Measurement {
  // Calls `work`, and notes when it started and how long it took.
  template <typename Work>
  void Time(Work work) {
    const int64_t start = Now();
    work();
    durations_ns.push_back(Now() - start);
    starts_ns.push_back(start);
  }

  // The same clock in every process.
  static int64_t Now() {
    const auto now = std::chrono::steady_clock::now().time_since_epoch();
    return std::chrono::nanoseconds(now).count();
  }

  void Print() const;

  std::vector<int64_t> starts_ns;
  std::vector<int64_t> durations_ns;
  size_t fast_runs = 0;
  uint32_t digest = 0;  // Of the outputs.
};

// Unlike a failed run, this ends the whole benchmark.
class WrongOutput : public std::runtime_error {
  using std::runtime_error::runtime_error;
};

using Handler = std::function<Measurement(const std::string& command,
                                          const std::vector<size_t>& numbers)>;
void Serve(const Handler& handler);

// Calls `body`, and returns an exit code: 0, 3 for WrongOutput, or else 1.
int ExitCodeOf(const std::function<void()>& body);

}  // namespace npud::bench

#endif  // NPUD_TOOLS_BENCH_CONTENDERS_SESSION_H_
