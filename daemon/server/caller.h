#ifndef NPUD_DAEMON_SERVER_CALLER_H_
#define NPUD_DAEMON_SERVER_CALLER_H_

#include <sys/types.h>

#include "daemon/events/event.h"

namespace npud {

// Who looks, or steps in.
struct Caller {
  // Whether it may act on `uid`'s things, and see more of them than `ps` would.
  bool Oversees(uid_t uid) const { return administrator || uid == owner.uid; }

  Owner owner;
  bool administrator = false;
};

}  // namespace npud

#endif  // NPUD_DAEMON_SERVER_CALLER_H_
