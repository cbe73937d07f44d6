#include "tools/npusim/driver/sync_object.h"

#include <algorithm>

namespace npud::sim {

std::optional<Fence> SyncObject::Find(uint64_t point) const {
  if (point == 0 && !added_.empty()) return added_.rbegin()->second;
  if (point < own_points())
    return Fence{queue_, point == 0 ? own_points() : point + 1};
  const auto next = added_.lower_bound(point);
  return next == added_.end() ? std::nullopt : std::optional(next->second);
}

uint64_t SyncObject::Reached() const {
  const uint64_t reported = queue_ ? queue_->reported() : 0;
  uint64_t reached = std::max<uint64_t>(reported, 1) - 1;
  if (reported < own_points()) return reached;
  for (const auto& [point, fence] : added_) {
    if (!fence.signalled()) break;
    reached = std::max(reached, point);
  }
  return reached;
}

}  // namespace npud::sim
