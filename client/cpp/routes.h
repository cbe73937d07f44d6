// Which jobs get a route, and which routes can be used.

#ifndef NPUD_CLIENT_CPP_ROUTES_H_
#define NPUD_CLIENT_CPP_ROUTES_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "client/cpp/pending_job.h"
#include "common/ring/ring.h"

namespace npud::client {

// What jobs with the same kernels, arguments and options have in common. It
// keeps none of those alive.
struct Shape {
  // Which of the client's rings leads to its worker.
  size_t ring = 0;
  bool sent = false;    // One has gone to npud.
  uint64_t asking = 0;  // The tag of the latest that asked for a route.
  // Of the job that was given the route, and which of the ring's tables that
  // is.
  Placement placement;
  uint64_t generation = 0;
  ring::Pace pace;  // Of the wait for it on the ring.
};

// Recognises repeated jobs, and knows their routes. One for each client. Not
// thread-safe.
//
// npud runs and checks the first repeat itself. Once the table is full, further
// jobs go through npud, until they outnumber the others and the table starts
// afresh.
class Routes {
 public:
  // Null if the job cannot have a route. Allocates only for a new shape.
  std::shared_ptr<Shape> ShapeOf(const PendingJob& job);

  // Whether the job has a route, as far as is known, and whether its ring may
  // use that in the present opening.
  bool HasRoute(const PendingJob& job) const;
  bool CanUseRoute(const PendingJob& job) const;
  // Whether the job should ask for a route, if it goes to npud now.
  bool IsWorthARoute(const PendingJob& job, Clock::time_point now) const;

  void OnSend(const PendingJob& job, Clock::time_point now);
  // Returns whether it has been given a route.
  bool OnCompleted(const PendingJob& job, Placement placement,
                   Clock::time_point now);
  // The ring completed `carried` jobs.
  void OnRingEnd(size_t ring, uint64_t carried);
  // Forgets every route.
  void OnDisconnected();

 private:
  struct Table {
    // Grows whenever the ring's routes become void.
    uint64_t generation = 1;
    uint64_t npuds_id = 0;
    // Of the present opening, sorted.
    std::vector<uint64_t> contexts;
    // Its last opening saved more than it cost.
    bool paid = false;
    // The pin that it serves. The first ring is for all other kernels.
    std::weak_ptr<ContextEpoch> pin;
  };

  std::optional<size_t> RingFor(const PendingJob& job);
  void DropShapes();

  std::map<std::vector<uint64_t>, std::shared_ptr<Shape>> shapes_;
  size_t words_ = 0;           // In all their keys.
  std::vector<uint64_t> key_;  // Reused by every look-up.
  std::array<Table, ring::kMaxRings> tables_;
  // When a job last went to npud or came back.
  Clock::time_point last_traffic_ = Clock::time_point::min();
};

}  // namespace npud::client

#endif  // NPUD_CLIENT_CPP_ROUTES_H_
