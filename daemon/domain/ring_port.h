#ifndef NPUD_DAEMON_DOMAIN_RING_PORT_H_
#define NPUD_DAEMON_DOMAIN_RING_PORT_H_

#include <cstdint>
#include <functional>
#include <memory>

#include "absl/time/time.h"
#include "daemon/pool/blob.h"
#include "proto/npud.pb.h"

namespace npud {

// A client's ring (common/ring/ring.h), as a connection offers it to a domain.
// It can be opened again after each closing.
struct RingPort {
  using RunsHandler = std::function<void(uint64_t runs, absl::Duration npu_time,
                                         absl::Time since)>;

  std::shared_ptr<Blob> blob;

  // Set by the connection. Without `on_closed`, the ring is never opened.
  RunsHandler on_runs;
  // Gets what became of unfinished entries, without the ring's id.
  std::function<void(v1::RingClosed)> on_closed;

  // Set by the domain while the ring is open. `on_closed` follows, later.
  std::function<void()> close;
};

}  // namespace npud

#endif  // NPUD_DAEMON_DOMAIN_RING_PORT_H_
