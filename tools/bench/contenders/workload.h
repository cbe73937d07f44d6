// The work that bench_xrt and bench_npud both do, and the check of its results.
//
//   time N       N runs of the first design, each timed
//   large N      the same, with the first input at the start of 256 MiB
//   trace D...   one timed run of each design D
//   pipeline N   N runs with no wait between them, timed together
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
