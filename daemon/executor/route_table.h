#ifndef NPUD_DAEMON_EXECUTOR_ROUTE_TABLE_H_
#define NPUD_DAEMON_EXECUTOR_ROUTE_TABLE_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "absl/time/time.h"
#include "daemon/executor/job.h"

namespace npud::daemon {

// What npud knows of a ring's routes, from one opening to the next. The worker
// has the jobs themselves.
class RouteTable {
 public:
  struct Route {
    // For a job that has completed.
    explicit Route(const Job& job);
    bool operator==(const Route&) const = default;

    // In the order of their first use.
    std::vector<core::SlotId> contexts;
    absl::Duration run_timeout;
    size_t bytes = 0;
  };
  struct Context {
    absl::Time last_used = absl::InfinitePast();
    // The last opening was using it until it closed.
    bool wanted = false;
    // Of all its routes together; see TileState::Use.
    std::string configuration;
  };

  // An empty table for the client of this job, which has asked for a route.
  explicit RouteTable(const Job& job)
      : id_(job.id()), lasting_(job.route->lasting.has_value()) {}

  // Returns the job's route, which may be the one that it had, or 0.
  uint32_t Add(const Job& job, Route route);
  // Null for a number that is no route.
  const Route* Find(uint32_t untrusted_number) const;

  void OnRuns(uint64_t count) { refusals_ -= std::min(refusals_, count); }
  // Whether this job's opening had better begin a new table.
  bool IsOutdated(const Job& job) const;
  // It is full, and mostly of jobs that no longer run.
  bool stale() const;

  // The buffers of its routes that still exist.
  std::vector<std::shared_ptr<Blob>> Buffers();

  uint64_t id() const { return id_; }
  bool lasting() const { return lasting_; }
  absl::Duration longest_timeout() const { return longest_timeout_; }
  absl::Duration shortest_timeout() const { return shortest_timeout_; }
  std::map<core::SlotId, Context>& contexts() { return contexts_; }

 private:
  uint32_t NumberFor(const Job& job, Route route);

  const uint64_t id_;
  const bool lasting_;
  std::vector<Route> routes_;
  size_t bytes_ = 0;
  // For want of room, less one for each run since.
  uint64_t refusals_ = 0;
  absl::Duration longest_timeout_;
  absl::Duration shortest_timeout_ = absl::InfiniteDuration();
  std::map<core::SlotId, Context> contexts_;
  std::map<uint64_t, std::weak_ptr<Blob>> buffers_;
};

}  // namespace npud::daemon

#endif  // NPUD_DAEMON_EXECUTOR_ROUTE_TABLE_H_
