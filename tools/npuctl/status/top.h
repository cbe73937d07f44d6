// `npuctl top`: who holds the NPU and who waits, kept up to date.

#ifndef NPUD_TOOLS_NPUCTL_STATUS_TOP_H_
#define NPUD_TOOLS_NPUCTL_STATUS_TOP_H_

#include <string>

namespace npud {

struct TopOptions {
  std::string interval = "1";
  // Both print one picture and return, as does output that is no terminal.
  bool once = false;
  bool json = false;
};

// Returns the exit code.
int ShowTop(const TopOptions& options);

}  // namespace npud

#endif  // NPUD_TOOLS_NPUCTL_STATUS_TOP_H_
