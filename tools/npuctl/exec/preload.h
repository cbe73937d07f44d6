#ifndef NPUD_TOOLS_NPUCTL_EXEC_PRELOAD_H_
#define NPUD_TOOLS_NPUCTL_EXEC_PRELOAD_H_

#include "absl/status/status.h"

namespace npud {

// Sets this process's environment so that the programs it starts load the gate
// once, ahead of any other preload. Fails if the gate cannot load, which the
// dynamic linker would only warn about.
absl::Status PreloadGate();

}  // namespace npud

#endif  // NPUD_TOOLS_NPUCTL_EXEC_PRELOAD_H_
