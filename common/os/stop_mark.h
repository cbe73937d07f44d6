// How clients tell a restart from an npud that hangs. A stopping npud takes no
// connections while its running jobs finish, which can outlast any client's
// patience. So it keeps touching the file SOCKET.stopping.

#ifndef NPUD_COMMON_OS_STOP_MARK_H_
#define NPUD_COMMON_OS_STOP_MARK_H_

#include <string>

#include "absl/time/time.h"

namespace npud {

// If this fails, clients merely give up sooner.
void TouchStopMark(const std::string& socket);

// Whether an npud at `socket` is stopping, or was within about `period`.
bool StoppedWithin(const std::string& socket, absl::Duration period);

}  // namespace npud

#endif  // NPUD_COMMON_OS_STOP_MARK_H_
