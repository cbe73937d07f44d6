#include "daemon/executor/route_table.h"

#include <algorithm>

#include "common/ring/ring.h"

namespace npud::daemon {
namespace {

// Of the jobs as the worker is sent them. It needs about ten times as much.
constexpr size_t kMaxBytes = 4 << 20;

size_t SizeOf(const Job& job) {
  size_t bytes = 0;
  for (const Leg& leg : job.legs) bytes += leg.run.ByteSizeLong();
  return bytes;
}

}  // namespace

std::vector<core::SlotId> ContextsOf(const Job& job) {
  std::set<core::SlotId> contexts;
  for (const Leg& leg : job.legs) contexts.insert(core::SlotId{leg.run.slot()});
  return {contexts.begin(), contexts.end()};
}

bool RouteTable::Suits(const Job& job) const {
  if (job.run_timeout != run_timeout_ ||
      job.route->lasting.has_value() != lasting_)
    return false;
  return lasting_ || (job.legs.size() == 1 &&
                      (routes_.empty() ||
                       routes_.front().contexts == daemon::ContextsOf(job)));
}

bool RouteTable::full() const {
  return routes_.size() == ring::kMaxRoutes || bytes_ >= kMaxBytes;
}

uint32_t RouteTable::Add(const Job& job) {
  for (const Leg& leg : job.legs) {
    contexts_[core::SlotId{leg.run.slot()}].configurations.insert(
        leg.configuration);
    for (const auto& blob : leg.blobs) {
      // Not the job's own pointer, which carries the client's quota: without
      // the ring a released buffer would no longer count.
      if (blob->writable()) buffers_[blob->id()] = blob->weak_from_this();
    }
  }
  Route route = {daemon::ContextsOf(job), SizeOf(job)};
  const v1::LastingRoute earlier =
      job.route->lasting.value_or(v1::LastingRoute());
  if (earlier.table() == id_ && earlier.route() - 1 < routes_.size() &&
      routes_[earlier.route() - 1] == route)
    return earlier.route();
  bytes_ += route.bytes;
  routes_.push_back(std::move(route));
  return routes_.size();
}

std::span<const core::SlotId> RouteTable::ContextsOf(
    uint32_t untrusted_route) const {
  if (untrusted_route - 1 >= routes_.size()) return {};
  return routes_[untrusted_route - 1].contexts;
}

std::vector<std::shared_ptr<Blob>> RouteTable::Buffers() {
  std::erase_if(buffers_,
                [](const auto& entry) { return entry.second.expired(); });
  std::vector<std::shared_ptr<Blob>> buffers;
  buffers.reserve(buffers_.size());
  for (const auto& [id, buffer] : buffers_) buffers.push_back(buffer.lock());
  return buffers;
}

}  // namespace npud::daemon
