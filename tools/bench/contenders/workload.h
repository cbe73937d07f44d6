// The work that bench_xrt and bench_npud both do, and the check of its results.
//
//   time N       N runs of the first design, each timed
//   large N      the same, with the first input at the start of 256 MiB
//   trace D...   one timed run of each design D
//   pipeline N   N runs with no wait between them, timed together
//   decode N WORK PAUSE   N timed tokens, PAUSE microseconds apart. A token
//   calls
//                each design in turn for each of kLayers, every call on buffers
//                of its own, and keeps the CPU busy for WORK after each
//   chained N    N timed tokens, each as one chain
//
// Each command first fills every buffer with a pattern, and ends with a digest
// of those that the NPU writes. A design with --adds also gets new input for
// each run, and has every word of its output checked.

#ifndef NPUD_TOOLS_BENCH_CONTENDERS_WORKLOAD_H_
#define NPUD_TOOLS_BENCH_CONTENDERS_WORKLOAD_H_

#include "tools/bench/contenders/contender.h"
#include "tools/bench/contenders/options.h"
#include "tools/bench/contenders/session.h"

namespace npud::bench {

inline constexpr size_t kLayers = 16;

void RunWorkload(const Options& options, Contender& contender);

template <typename SomeContender>
int Main(int argc, char** argv) {
  return ExitCodeOf([&] {
    const Options options = ParseOptions(argc, argv);
    SomeContender contender(options);
    RunWorkload(options, contender);
  });
}

}  // namespace npud::bench

#endif  // NPUD_TOOLS_BENCH_CONTENDERS_WORKLOAD_H_
