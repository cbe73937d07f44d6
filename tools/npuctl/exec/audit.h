// `npuctl audit`: fails a command during which anything went round npud.

#ifndef NPUD_TOOLS_NPUCTL_EXEC_AUDIT_H_
#define NPUD_TOOLS_NPUCTL_EXEC_AUDIT_H_

#include <string>
#include <vector>

namespace npud {

struct AuditOptions {
  std::vector<std::string> command;
  bool strict = false;
};

// Runs the command as it is, with no gate, and returns the exit code.
int Audit(const AuditOptions& options);

}  // namespace npud

#endif  // NPUD_TOOLS_NPUCTL_EXEC_AUDIT_H_
