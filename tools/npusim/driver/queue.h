// One context as its own process sees it: the designs, the array's state and
// the jobs in flight. The shared device says when a job runs; the queue then
// moves the data and reports the result. Everything needs the driver lock.

#ifndef NPUD_TOOLS_NPUSIM_DRIVER_QUEUE_H_
#define NPUD_TOOLS_NPUSIM_DRIVER_QUEUE_H_

#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "tools/npusim/driver/buffers.h"
#include "tools/npusim/driver/packet.h"
#include "tools/npusim/driver/plan.h"
#include "tools/npusim/driver/sleep.h"
#include "tools/npusim/model/schedule.h"
#include "tools/npusim/model/shared_device.h"

namespace npud::sim {

class Queue {
 public:
  Queue(SharedDevice& shared, std::shared_ptr<Buffers> buffers, Token file,
        uint32_t context)
      : shared_(shared),
        buffers_(std::move(buffers)),
        file_(file),
        context_(context),
        outlook_{Tiles(shared.identity().generation)} {}

  // Keeps a block of the heap until ReleaseHeap.
  void Hold(std::shared_ptr<Buffer> buffer) {
    held_.push_back(std::move(buffer));
  }
  void ReleaseHeap() { held_.clear(); }
  std::vector<Design>& units() { return units_; }

  // The caller is to wait until the reply says.
  // REQUIRES: fewer than kJobsInFlight jobs are in flight.
  Reply Submit(const Packet& packet);

  struct Alarm {
    Nanos time = kNever;
    Nanos spin = 0;
  };
  // Does all that is due, releasing `lock` meanwhile, and says when to call
  // again. `fd` is the open file's descriptor, if it still has that number.
  Alarm Serve(Lock& lock, int fd);

  // Serves the queue until `count` jobs have been reported. Returns 0, ETIME or
  // EINTR.
  int Await(Lock& lock, int fd, uint64_t count, Nanos deadline);

  // In the child of a fork: the jobs and the threads were the parent's.
  void Disown();

  uint64_t submitted() const { return reported_ + jobs_.size(); }
  uint64_t reported() const { return reported_; }
  bool unattended() const { return !jobs_.empty() && waiters_ == 0; }

 private:
  struct Pending {
    Packet packet;
    std::optional<Packet> first;  // Receives the details of a failure.
    std::vector<Command> commands;
    std::vector<Course> courses;       // Up to the first that fails or hangs.
    std::optional<uint64_t> sequence;  // On the device, unless it was dropped.
    bool moved = false;
  };

  void MoveData(Lock& lock, Pending& job);
  void Report(Pending& job, Outcome outcome);

  SharedDevice& shared_;
  const std::shared_ptr<Buffers> buffers_;  // Outlives every Buffer below.
  const Token file_;
  const uint32_t context_;
  std::vector<std::shared_ptr<Buffer>> held_;
  std::vector<Design> units_;
  std::deque<Pending> jobs_;
  uint64_t reported_ = 0;
  Outlook outlook_;
  std::vector<uint32_t> tile_memory_;
  Nanos next_reaping_ = 0;
  bool moving_ = false;
  int waiters_ = 0;
  Event changed_;
};

}  // namespace npud::sim

#endif  // NPUD_TOOLS_NPUSIM_DRIVER_QUEUE_H_
