#include "daemon/executor/route_table.h"

#include <algorithm>
#include <utility>

#include "common/base/lost_state.h"
#include "common/ring/ring.h"

namespace npud::daemon {
namespace {

// Of the jobs as the worker is sent them. It needs about ten times as much.
constexpr size_t kMaxBytes = 4 << 20;

}  // namespace

RouteTable::Route::Route(const Job& job) : run_timeout(job.run_timeout) {
  for (const Leg& leg : job.legs) {
    const core::SlotId context{leg.run.slot()};
    if (std::ranges::count(contexts, context) == 0) contexts.push_back(context);
    bytes += leg.run.ByteSizeLong();
  }
}

uint32_t RouteTable::Add(const Job& job, Route route) {
  const uint32_t number = NumberFor(job, std::move(route));
  if (number == 0) return 0;
  longest_timeout_ = std::max(longest_timeout_, job.run_timeout);
  shortest_timeout_ = std::min(shortest_timeout_, job.run_timeout);
  for (const Leg& leg : job.legs) {
    std::string& all = contexts_[core::SlotId{leg.run.slot()}].configuration;
    all = BothConfigurations(all, leg.configuration);
    for (const auto& blob : leg.blobs) {
      // Not the job's own pointer, which carries the client's quota: without
      // the ring a released buffer would no longer count.
      if (blob->writable()) buffers_[blob->id()] = blob->weak_from_this();
    }
  }
  return number;
}

uint32_t RouteTable::NumberFor(const Job& job, Route route) {
  if (job.route->lasting.has_value() != lasting_) return 0;
  if (lasting_) {
    const v1::LastingRoute& earlier = *job.route->lasting;
    const Route* known =
        earlier.table() == id_ ? Find(earlier.route()) : nullptr;
    if (known != nullptr && *known == route) return earlier.route();
  } else if (job.legs.size() > 1 ||
             (!routes_.empty() && routes_.front().contexts != route.contexts)) {
    return 0;
  }
  if (routes_.size() >= ring::kMaxRoutes || bytes_ >= kMaxBytes) {
    ++refusals_;
    return 0;
  }
  bytes_ += route.bytes;
  routes_.push_back(std::move(route));
  return routes_.size();
}

const RouteTable::Route* RouteTable::Find(uint32_t untrusted_number) const {
  return untrusted_number - 1 < routes_.size() ? &routes_[untrusted_number - 1]
                                               : nullptr;
}

bool RouteTable::IsOutdated(const Job& job) const {
  return !lasting_ || !job.route->lasting || stale();
}

bool RouteTable::stale() const { return refusals_ > routes_.size(); }

std::vector<std::shared_ptr<Blob>> RouteTable::Buffers() {
  std::erase_if(buffers_,
                [](const auto& entry) { return entry.second.expired(); });
  std::vector<std::shared_ptr<Blob>> buffers;
  buffers.reserve(buffers_.size());
  for (const auto& [id, buffer] : buffers_) buffers.push_back(buffer.lock());
  return buffers;
}

}  // namespace npud::daemon
