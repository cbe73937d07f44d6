// The command line of bench_xrt and bench_npud, which tools/bench/design.py
// writes.
//
//   --design FILE [--instructions FILE] [--adds K]   may be repeated
//   --kernel NAME  --share GROUP
//   --read N=BYTES, --written N=BYTES   buffer N, by what the NPU does to it
//   --bind HOW     for each of the kernel's arguments in turn: `instructions`,
//                  `scalar=VALUE`, `buffer=N` or `address=N`
//   --passes N     runs the designs in turn N times and exits, instead of
//                  reading stdin

#ifndef NPUD_TOOLS_BENCH_CONTENDERS_OPTIONS_H_
#define NPUD_TOOLS_BENCH_CONTENDERS_OPTIONS_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace npud::bench {

struct Options {
  struct Design {
    std::string path;
    std::string instructions;  // Empty for a full ELF.
    // Set if it is known to add this to buffer 0 and write buffer 1.
    std::optional<uint32_t> addend;
  };
  struct Buffer {
    size_t index = 0;
    size_t bytes = 0;
    bool written = false;
  };
  struct Binding {
    std::string kind;
    uint64_t value = 0;
  };

  std::vector<Design> designs;
  std::string kernel;
  std::string share_group;
  std::vector<Buffer> buffers;
  std::vector<Binding> bindings;
  std::optional<size_t> passes;
};

// Throws std::logic_error for a command line that it cannot read.
Options ParseOptions(int argc, char** argv);

}  // namespace npud::bench

#endif  // NPUD_TOOLS_BENCH_CONTENDERS_OPTIONS_H_
