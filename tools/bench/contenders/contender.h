// A way to run jobs on the NPU. Failures are exceptions, as they are in XRT.

#ifndef NPUD_TOOLS_BENCH_CONTENDERS_CONTENDER_H_
#define NPUD_TOOLS_BENCH_CONTENDERS_CONTENDER_H_

#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <stdexcept>

namespace npud::bench {

// How many jobs a pipeline keeps unfinished. As two runlists, these make the
// four chains of 24 that a context can have in flight.
inline constexpr size_t kWindow = 96;

// A buffer's part in a job. It is flushed whole before and after each run.
struct Use {
  size_t index = 0;           // Which of the kernel's buffers it is.
  std::byte* data = nullptr;  // From Contender::Allocate.
  // If set, only so many leading bytes are flushed, and only before the run.
  std::optional<size_t> input_bytes;
};

// Both methods return how many of their runs took npud's fast path.
class Job {
 public:
  virtual ~Job() = default;

  virtual size_t Run() = 0;

  // Runs the job `count` times, a multiple of kWindow, with no wait between.
  virtual size_t Pipeline(size_t count) = 0;
};

class Contender {
 public:
  virtual ~Contender() = default;

  // The memory lasts as long as the contender.
  virtual std::byte* Allocate(size_t bytes) = 0;

  // `design` counts Options::designs. Jobs of one design share a context.
  virtual std::unique_ptr<Job> Prepare(size_t design,
                                       std::span<const Use> uses) = 0;

  // Its own jobs as one, in the best way that it has. They must outlive that.
  virtual std::unique_ptr<Job> Chain(
      std::span<const std::unique_ptr<Job>> jobs) {
    throw std::invalid_argument("this contender has no chains");
  }
};

}  // namespace npud::bench

#endif  // NPUD_TOOLS_BENCH_CONTENDERS_CONTENDER_H_
