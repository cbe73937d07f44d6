#ifndef NPUD_DAEMON_EXECUTOR_ROUTE_TABLE_H_
#define NPUD_DAEMON_EXECUTOR_ROUTE_TABLE_H_

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <set>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "absl/time/time.h"
#include "daemon/executor/job.h"

namespace npud::daemon {

// What npud knows of a ring's routes, from one opening to the next. The worker
// has the jobs themselves.
class RouteTable {
 public:
  struct Context {
    absl::Time last_used = absl::InfinitePast();
    // The last opening was using it until it closed.
    bool wanted = false;
    // Of its routes; see TileState::Use.
    std::set<std::string> configurations;
  };

  // An empty table for jobs like this one, which has asked for a route.
  explicit RouteTable(const Job& job)
      : id_(job.id()),
        run_timeout_(job.run_timeout),
        lasting_(job.route->lasting.has_value()) {}

  // Whether a job that has completed can have a route here.
  bool Suits(const Job& job) const;
  bool full() const;
  // Returns its route, which may be the one that it had.
  uint32_t Add(const Job& job);

  // Empty for a number that is no route.
  std::span<const core::SlotId> ContextsOf(uint32_t untrusted_route) const;
  // The buffers of its routes that still exist.
  std::vector<std::shared_ptr<Blob>> Buffers();

  uint64_t id() const { return id_; }
  bool lasting() const { return lasting_; }
  std::map<core::SlotId, Context>& contexts() { return contexts_; }

 private:
  struct Route {
    bool operator==(const Route&) const = default;

    std::vector<core::SlotId> contexts;
    size_t bytes = 0;
  };

  const uint64_t id_;
  const absl::Duration run_timeout_;
  const bool lasting_;
  std::vector<Route> routes_;
  size_t bytes_ = 0;
  std::map<core::SlotId, Context> contexts_;
  std::map<uint64_t, std::weak_ptr<Blob>> buffers_;
};

// Those in which the job's legs have run, each once.
std::vector<core::SlotId> ContextsOf(const Job& job);

}  // namespace npud::daemon

#endif  // NPUD_DAEMON_EXECUTOR_ROUTE_TABLE_H_
