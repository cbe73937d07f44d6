#ifndef NPUD_TOOLS_NPUCTL_EXEC_PROCESS_TREE_H_
#define NPUD_TOOLS_NPUCTL_EXEC_PROCESS_TREE_H_

#include <sys/types.h>

#include <cstdint>
#include <map>
#include <string>

namespace npud::npuctl {

// All that one `npuctl exec` has started: its first process, that one's
// descendants, and orphans that have its scope in their environment.
class ProcessTree {
 public:
  ProcessTree(pid_t first, uint64_t scope);

  // Sends them SIGTERM, and SIGKILL to those that are left after 2 s. It spares
  // the caller. With `kill_first`, the first process gets SIGKILL at once.
  void End(bool kill_first);

 private:
  // Drops those that have gone, and adds those that are new.
  void Refresh();
  void Signal(int signal) const;

  const pid_t first_;
  const std::string mark_;
  // With their start times, since a pid may be given out again.
  std::map<pid_t, uint64_t> members_;
};

}  // namespace npud::npuctl

#endif  // NPUD_TOOLS_NPUCTL_EXEC_PROCESS_TREE_H_
