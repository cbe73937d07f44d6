// The listening sockets that systemd holds for npud. They outlive each npud, so
// during a restart connections wait in their backlogs.

#ifndef NPUD_DAEMON_SERVICE_ACTIVATION_H_
#define NPUD_DAEMON_SERVICE_ACTIVATION_H_

#include <string>

#include "absl/status/statusor.h"
#include "common/os/unique_fd.h"

namespace npud {

// The path of the gRPC socket that npud was given, or "" if it was given none.
absl::StatusOr<std::string> ActivatedSocketPath();

// The given socket with this path and type, non-blocking.
absl::StatusOr<UniqueFd> ActivatedSocket(const std::string& path, int type);

}  // namespace npud

#endif  // NPUD_DAEMON_SERVICE_ACTIVATION_H_
