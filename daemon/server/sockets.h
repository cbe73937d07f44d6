#ifndef NPUD_DAEMON_SERVER_SOCKETS_H_
#define NPUD_DAEMON_SERVER_SOCKETS_H_

#include <sys/types.h>

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "daemon/loop/event_loop.h"
#include "daemon/loop/listener.h"

namespace npud {

struct Sockets {
  std::unique_ptr<Listener> rpc;
  std::unique_ptr<Listener> buffers;
  std::unique_ptr<Listener> gate;
};

// Listens at `path` and its two siblings, making their folder if need be. They
// are open to this user and to the group `gid`. Under socket activation it
// takes systemd's sockets instead, as they are.
absl::StatusOr<Sockets> OpenSockets(EventLoop& loop, const std::string& path,
                                    gid_t gid);

}  // namespace npud

#endif  // NPUD_DAEMON_SERVER_SOCKETS_H_
