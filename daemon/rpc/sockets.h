#ifndef NPUD_DAEMON_RPC_SOCKETS_H_
#define NPUD_DAEMON_RPC_SOCKETS_H_

#include <sys/types.h>

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "common/loop/event_loop.h"
#include "common/loop/listener.h"
#include "common/os/unique_fd.h"

namespace npud::daemon {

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

// The path of the gRPC socket that npud was given, or "" if it was given none.
absl::StatusOr<std::string> ActivatedSocketPath();

// The given socket with this path and type, non-blocking.
absl::StatusOr<UniqueFd> ActivatedSocket(const std::string& path, int type);

}  // namespace npud::daemon

#endif  // NPUD_DAEMON_RPC_SOCKETS_H_
