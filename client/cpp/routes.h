// Recognises repeated jobs, and decides when one is worth a route on the ring.

#ifndef NPUD_CLIENT_CPP_ROUTES_H_
#define NPUD_CLIENT_CPP_ROUTES_H_

#include <cstdint>
#include <map>
#include <memory>
#include <vector>

#include "client/cpp/pending_job.h"

namespace npud::client {

// What jobs with the same kernels, arguments and options have in common. It
// keeps none of those alive.
struct Shape {
  // When one was last sent to npud or answered by it.
  Clock::time_point seen = Clock::time_point::min();
  uint64_t opening = 0;  // The one in which `route` was granted.
  uint32_t route = 0;
};

// One for each client. Not thread-safe.
class Routes {
 public:
  // Null if the job cannot have a route. Allocates only for a new shape.
  std::shared_ptr<Shape> ShapeOf(const PendingJob& job);

  // The job's route on the open ring, or 0.
  uint32_t RouteOf(const PendingJob& job) const {
    return job.shape && job.shape->opening == opening_ ? job.shape->route : 0;
  }

  // Call once for each job that goes to npud. Says whether to ask for a route.
  bool OnSend(const PendingJob& job, Clock::time_point now);
  // npud's answer to such a request. Returns whether it is a route.
  bool OnAnswer(const PendingJob& job, uint32_t route, Clock::time_point now);
  // Forgets every route. The ring completed `carried` jobs.
  void OnRingEnd(uint64_t carried, Clock::time_point now);

 private:
  // A request stalls the jobs behind it, so one that did not pay is followed by
  // more and more jobs that do not ask.
  void BackOff(Clock::time_point now);

  std::map<std::vector<uint64_t>, std::shared_ptr<Shape>> shapes_;
  std::vector<uint64_t> key_;  // Reused by every look-up.
  uint64_t opening_ = 1;
  uint32_t backoff_ = 0;
  uint32_t jobs_to_skip_ = 0;
  Clock::time_point backoff_end_;
};

}  // namespace npud::client

#endif  // NPUD_CLIENT_CPP_ROUTES_H_
