// Tells which container a process is in, from what /proc shows to anybody.
// docs/how-it-works/trust.md says how far that can be relied on.

#ifndef NPUD_COMMON_OS_CONTAINER_H_
#define NPUD_COMMON_OS_CONTAINER_H_

#include <sys/types.h>

#include <string>

namespace npud {

// The files of /proc/PID that say where a process is.
struct ProcFiles {
  std::string cgroup;
  std::string status;
  // Only needed of one that has a pid namespace below the viewer's.
  std::string mountinfo;
};

struct Whereabouts {
  // As UserId::container.
  std::string container;
  // It is in a container, or else in a sandbox with pids of its own.
  bool confined = false;

  bool operator==(const Whereabouts&) const = default;
};

// Where `process` is, as seen from `viewer`, whose own container counts as
// none. Of nested containers it gives the outermost, since that names the
// others.
Whereabouts Locate(const ProcFiles& process, const ProcFiles& viewer);

// The same from this process. One that has no pid here, or has begun to exit,
// is in kUnknownContainer, and so is a confined one that /proc hides. Not
// thread-safe.
Whereabouts Locate(pid_t pid);

}  // namespace npud

#endif  // NPUD_COMMON_OS_CONTAINER_H_
