// `npuctl selftest`: checks what npud assumes of an NPU, with the user's
// design.

#ifndef NPUD_TOOLS_NPUCTL_SELFTEST_SELFTEST_H_
#define NPUD_TOOLS_NPUCTL_SELFTEST_SELFTEST_H_

#include <string>
#include <vector>

namespace npud {

struct SelftestOptions {
  std::string design;
  std::string instructions;
  std::string kernel;
  std::vector<std::string> sizes;   // N=BYTES
  std::vector<std::string> inputs;  // N=FILE
  std::string device;
  std::string timeout;  // For the exclusive lease, as typed.
  std::string report = "npud-selftest.txt";
  std::string profile = "npud-selftest.profile";
  bool rerun = false;
  bool json = false;
};

// Returns 1 if an assumption does not hold. Where no npud is running, it starts
// this process's command line again under a private one.
int Selftest(const SelftestOptions& options);

}  // namespace npud

#endif  // NPUD_TOOLS_NPUCTL_SELFTEST_SELFTEST_H_
