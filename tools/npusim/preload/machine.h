// This process's view of the simulated machine: which paths belong to the
// device, and where they really are. All functions are thread-safe and leave
// errno alone. A path of no interest costs no allocation and no system call.

#ifndef NPUD_TOOLS_NPUSIM_PRELOAD_MACHINE_H_
#define NPUD_TOOLS_NPUSIM_PRELOAD_MACHINE_H_

#include <sys/types.h>

#include <string>
#include <string_view>

#include "tools/npusim/model/shared_device.h"

namespace npud::sim {

// Null if the process does not run under npusim, or the device's folder is
// gone.
SharedDevice* AttachedDevice();

// The path to hand to the kernel in place of one that the program gave.
class RealPath {
 public:
  explicit RealPath(const char* path);

  const char* get() const { return real_.empty() ? given_ : real_.c_str(); }
  bool is_node() const { return is_node_; }

 private:
  const char* given_;
  std::string real_;
  bool is_node_ = false;
};

// The reverse: what the program should be told for a path from the kernel.
std::string_view ApparentPath(std::string_view real);

// Whether a file with these attributes stands for the device node.
bool IsNode(mode_t mode, dev_t device, ino_t inode);

}  // namespace npud::sim

#endif  // NPUD_TOOLS_NPUSIM_PRELOAD_MACHINE_H_
