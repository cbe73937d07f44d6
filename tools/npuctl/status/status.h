// `npuctl status`: who has the NPU, and who waits for it.

#ifndef NPUD_TOOLS_NPUCTL_STATUS_STATUS_H_
#define NPUD_TOOLS_NPUCTL_STATUS_STATUS_H_

namespace npud {

struct StatusOptions {
  // Leaves an idle NPU asleep, and shows outsiders as last counted.
  bool cached = false;
  bool json = false;
};

// Prints the status, or an error, and returns the exit code.
int ShowStatus(const StatusOptions& options);

}  // namespace npud

#endif  // NPUD_TOOLS_NPUCTL_STATUS_STATUS_H_
