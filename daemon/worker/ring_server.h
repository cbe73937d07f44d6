#ifndef NPUD_DAEMON_WORKER_RING_SERVER_H_
#define NPUD_DAEMON_WORKER_RING_SERVER_H_

#include <cstdint>
#include <map>
#include <memory>
#include <utility>

#include "absl/status/statusor.h"
#include "daemon/worker/memory.h"
#include "daemon/worker/npu.h"
#include "daemon/worker/plan.h"
#include "daemon/worker/runner.h"
#include "daemon/worker/turnstile.h"
#include "proto/worker.pb.h"

namespace npud::worker {

// Serves each open ring on a thread of its own, which reports `ring_ended` once
// it holds nothing of the ring or the context. For one thread, and for the life
// of the process.
class RingServer {
 public:
  RingServer(const Npu& npu, Memory& memory, Turnstile& turnstile,
             Reporter report)
      : npu_(npu),
        memory_(memory),
        turnstile_(turnstile),
        report_(std::move(report)) {}

  // A route that could not be planned closes its ring, and the client then
  // learns the cause by sending the job to npud.
  void AddRoute(const wire::Route& request,
                absl::StatusOr<std::unique_ptr<Plan>> plan);

 private:
  class Lane;

  void Open(const wire::Route& request, std::unique_ptr<Plan> plan);

  const Npu& npu_;
  Memory& memory_;
  Turnstile& turnstile_;
  const Reporter report_;
  std::map<uint64_t, std::weak_ptr<Lane>> lanes_;
};

}  // namespace npud::worker

#endif  // NPUD_DAEMON_WORKER_RING_SERVER_H_
