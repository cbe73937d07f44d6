#ifndef NPUD_DAEMON_SESSION_RING_PORTS_H_
#define NPUD_DAEMON_SESSION_RING_PORTS_H_

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <set>
#include <utility>

#include "absl/status/statusor.h"
#include "daemon/executor/open_ring.h"
#include "daemon/session/buffers.h"
#include "proto/npud.pb.h"

namespace npud::daemon {

// The rings that one connection has offered. Destroying it closes them.
class RingPorts {
 public:
  using ClosedHandler = std::function<void(v1::RingClosed)>;

  RingPorts() = default;
  RingPorts(const RingPorts&) = delete;
  RingPorts& operator=(const RingPorts&) = delete;
  ~RingPorts();

  // The port for a job that names a ring. Null if the job cannot be repeated,
  // or the connection has too many rings.
  absl::StatusOr<std::shared_ptr<RingPort>> For(const v1::Job& untrusted,
                                                const Buffers& buffers,
                                                ClosedHandler on_closed);

  // Closes those that are open. Later jobs may open them again.
  void CloseAll();
  // Closes those that use any of it.
  void Release(const v1::ReleaseRequest& untrusted);
  bool AnyOpen() const;

 private:
  struct Entry {
    std::shared_ptr<RingPort> port;
    // What jobs have named with it.
    std::set<uint64_t> kernels;
    std::set<uint64_t> buffers;
  };

  // By the ring's buffer.
  std::map<uint64_t, Entry> entries_;
};

}  // namespace npud::daemon

#endif  // NPUD_DAEMON_SESSION_RING_PORTS_H_
