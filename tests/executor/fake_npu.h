#ifndef NPUD_TESTS_EXECUTOR_FAKE_NPU_H_
#define NPUD_TESTS_EXECUTOR_FAKE_NPU_H_

#include <cstdint>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <set>

#include "daemon/device/worker.h"
#include "daemon/scheduler/arbiter.h"

namespace npud::daemon {

// What a fake worker does with a command.
enum class Fate {
  kWorks,
  kLate,       // The same, after a second.
  kFails,      // A run ends in an error, and a creation is refused.
  kHangs,      // A run starts and never ends.
  kDies,       // In the middle of it.
  kDiesFirst,  // Before it begins.
  kSilent,     // It never answers, and has to be killed.
  kHandsBack,
  kStuck,      // XRT cannot let go of a run.
  kNoDevice,   // The driver takes no run and no design.
  kNeedsHeap,  // A run is refused while a ring is open.
};

// Workers and a device on a manual clock, with the truth about what they did.
class FakeNpu : public Arbiter::Watcher {
 public:
  // A worker that is given a design of this size is asked for its fates.
  static constexpr uint64_t kFaultyDesignSize = 2;
  // How long a run stays on the device after its worker's death.
  static constexpr absl::Duration kLinger = absl::Seconds(2);
  // How long a silent worker lives once it is told to stop.
  static constexpr absl::Duration kTimeToStop = absl::Seconds(3);

  struct Run {
    int starts = 0;
    // It may write to its buffers.
    bool on_device = false;
    bool completed = false;
    core::SlotId context{};
    // How often the tiles had lost their state by then.
    uint64_t losses_at_start = 0;
    uint64_t losses_at_end = 0;
  };

  explicit FakeNpu(EventLoop& loop) : loop_(loop) {}
  virtual ~FakeNpu() = default;

  std::unique_ptr<Worker> Launch();
  std::shared_ptr<void> AwaitEnd(Arbiter::Death death,
                                 std::function<void()> done) override;

  std::function<Fate(const wire::ToWorker&)> fate;
  // If set, it may change what a faulty worker says.
  std::function<void(wire::FromWorker&)> tamper;

  // By job and leg.
  std::map<uint64_t, std::map<uint32_t, Run>> runs;
  // The blobs of rings that have an entry on the device.
  std::multiset<uint64_t> running_rings;
  std::set<core::SlotId> contexts;
  // A context was destroyed while an open ring could run in it.
  bool destroyed_under_ring = false;
  size_t most_contexts = 0;

 private:
  class FakeWorker;

  // Returns the number of losses so far.
  uint64_t UseTiles(core::SlotId context);

  EventLoop& loop_;
  pid_t last_pid_ = 0;
  core::SlotId in_tiles_{};
  uint64_t losses_ = 0;
  // When the driver lets go of each dead worker that had a run.
  std::map<pid_t, absl::Time> released_;
  std::list<EventLoop::Handle> lingering_;
};

}  // namespace npud::daemon

#endif  // NPUD_TESTS_EXECUTOR_FAKE_NPU_H_
