#ifndef NPUD_TOOLS_NPUCTL_EXEC_FLAGS_H_
#define NPUD_TOOLS_NPUCTL_EXEC_FLAGS_H_

#include "tools/npuctl/common/command_line.h"

namespace npud {

void AddExec(CommandLine& line);

}  // namespace npud

#endif  // NPUD_TOOLS_NPUCTL_EXEC_FLAGS_H_
