// `npuctl run`: one job, from files to files.

#ifndef NPUD_TOOLS_NPUCTL_RUN_RUN_H_
#define NPUD_TOOLS_NPUCTL_RUN_RUN_H_

#include <string>
#include <vector>

namespace npud {

// The command line's words, unchecked. Empty means not given.
struct RunCommandOptions {
  std::string design;
  std::string instructions;
  std::string kernel;

  // Each is N=VALUE.
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  std::vector<std::string> inouts;
  std::vector<std::string> sizes;
  std::vector<std::string> dtypes;
  std::vector<std::string> shapes;
  std::vector<std::string> expected;
  std::vector<std::string> parameters;  // NAME=VALUE
  std::string parameter_file;
  std::string atol;
  std::string rtol;

  std::string trace;
  std::string trace_size;
  std::string trace_buffer;

  std::string share_group;
  std::string label;
  std::string repeat;
  std::string priority;
  std::string queue_timeout;
  std::string run_timeout;
  std::string opcode;
  std::string count_unit;
  bool allow_failure = false;
  bool pinned = false;
  bool fresh = false;
  bool only_if_loaded = false;
  bool evict = false;
  bool dpu_sequence = false;
  bool no_preflight = false;
  bool json = false;
};

// Runs the job, prints the outcome, and returns the exit code.
int RunCommand(const RunCommandOptions& options);

}  // namespace npud

#endif  // NPUD_TOOLS_NPUCTL_RUN_RUN_H_
