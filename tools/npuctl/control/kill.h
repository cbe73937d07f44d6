// `npuctl kill`.

#ifndef NPUD_TOOLS_NPUCTL_CONTROL_KILL_H_
#define NPUD_TOOLS_NPUCTL_CONTROL_KILL_H_

#include <cstdint>
#include <vector>

namespace npud {

struct KillOptions {
  std::vector<uint64_t> jobs;
  bool json = false;
};

// Has npud end the holders. One that does not answer npud is sent SIGKILL, with
// the caller's own rights. Returns the exit code once they have let go, or once
// it has said what to do about them.
int Kill(const KillOptions& options);

}  // namespace npud

#endif  // NPUD_TOOLS_NPUCTL_CONTROL_KILL_H_
