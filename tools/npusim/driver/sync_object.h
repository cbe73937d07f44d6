// A DRM sync object with a timeline. Everything needs the driver lock.

#ifndef NPUD_TOOLS_NPUSIM_DRIVER_SYNC_OBJECT_H_
#define NPUD_TOOLS_NPUSIM_DRIVER_SYNC_OBJECT_H_

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <utility>

#include "tools/npusim/driver/queue.h"

namespace npud::sim {

// Signalled once `queue` has reported `count` jobs, or from the start.
struct Fence {
  bool signalled() const {
    return queue == nullptr || queue->reported() >= count;
  }

  std::shared_ptr<Queue> queue;
  uint64_t count = 0;
};

class SyncObject {
 public:
  SyncObject() = default;
  // A context's, which gets a point for each job.
  explicit SyncObject(std::shared_ptr<Queue> queue)
      : queue_(std::move(queue)) {}

  void Add(uint64_t point, Fence fence) { added_[point] = std::move(fence); }

  // That of the first point from this one on, or of the latest for point 0.
  std::optional<Fence> Find(uint64_t point) const;

  // The highest point that is signalled with all before it, or 0.
  uint64_t Reached() const;

 private:
  uint64_t own_points() const { return queue_ ? queue_->submitted() : 0; }

  std::shared_ptr<Queue> queue_;
  std::map<uint64_t, Fence> added_;
};

}  // namespace npud::sim

#endif  // NPUD_TOOLS_NPUSIM_DRIVER_SYNC_OBJECT_H_
