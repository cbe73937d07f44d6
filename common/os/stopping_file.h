// How clients tell a restart from an npud that hangs. A stopping npud takes no
// connections while its running jobs finish, which can outlast any client's
// patience. So it touches the file SOCKET.stopping many times a second.

#ifndef NPUD_COMMON_OS_STOPPING_FILE_H_
#define NPUD_COMMON_OS_STOPPING_FILE_H_

#include <string>

#include "absl/time/time.h"

namespace npud {

// An age that the file of a stopping npud does not reach, even on a busy
// machine or a file system that counts in seconds.
inline constexpr absl::Duration kStaleStoppingFile = absl::Seconds(2);

// If this fails, clients merely give up sooner.
void TouchStoppingFile(const std::string& socket);

// Infinite if there is no file.
absl::Duration StoppingFileAge(const std::string& socket);

// For explaining a silence. It stays true for a while after npud has left.
inline bool MayBeStopping(const std::string& socket) {
  return StoppingFileAge(socket) < kStaleStoppingFile;
}

// For when nothing else suggests a stop. It may miss that of a busy npud.
inline bool IsStopping(const std::string& socket) {
  return StoppingFileAge(socket) < absl::Milliseconds(250);
}

inline constexpr char kStopping[] =
    "npud is stopping, and lets its running jobs finish first";

}  // namespace npud

#endif  // NPUD_COMMON_OS_STOPPING_FILE_H_
