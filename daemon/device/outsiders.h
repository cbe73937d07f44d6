// npud counts at start, after a refusal, once a second while it has jobs or
// pins, five times a second while anyone waits beside outsiders, and every 20 s
// while only gated programs hold the NPU. It never counts while nobody does,
// since each question wakes the NPU.

#ifndef NPUD_DAEMON_DEVICE_OUTSIDERS_H_
#define NPUD_DAEMON_DEVICE_OUTSIDERS_H_

#include <cstdint>
#include <optional>

#include "absl/time/time.h"
#include "daemon/scheduler/core/scheduler.h"

namespace npud::daemon {

// Estimates the contexts that npud did not grant from the driver's count of
// all. npud's own come and go while a count is taken, so each count gives only
// bounds, and the estimate moves no further than they force it to.
class Outsiders {
 public:
  explicit Outsiders(const core::Scheduler& core) : core_(core) {}

  // When the next count is due. Never while the NPU is idle, since each count
  // keeps it awake; but a pin or an exclusive client asks for just that, as
  // tile state would not survive a suspend.
  absl::Time Due() const;
  // Makes a count due now.
  void Doubt() { doubted_ = true; }
  bool doubted() const { return doubted_; }

  // Has counts follow each other closely until then, to catch a short test.
  void WatchUntil(absl::Time time) { watch_until_ = time; }
  // Some drivers can crash if they count while an outsider creates, so they are
  // asked no more often than otherwise.
  void set_counts_are_risky(bool risky) { risky_ = risky; }
  bool counts_are_risky() const { return risky_; }
  // Whether an audit or an exclusive command wants even short ones seen.
  bool watched() const {
    return counted_at_ < watch_until_ || BesideExclusive();
  }

  // Call it whenever the core has settled, and around each count.
  void Observe();
  void BeginCount(absl::Time now);
  // `named` is how many the driver's list showed to be outsiders', if there was
  // a list.
  void EndCount(int contexts_on_device, std::optional<int> named);

  int count() const { return count_; }
  // When the count behind that began.
  absl::Time as_of() const { return as_of_; }
  // How many contexts outsiders have been seen to create.
  uint64_t created() const { return created_; }
  // A count above this shows an outsider.
  int most_own() const { return most_own_; }

 private:
  bool BesideExclusive() const;
  // When one is due if nobody watches.
  absl::Time RoutineDue() const;

  const core::Scheduler& core_;
  int count_ = 0;
  bool doubted_ = false;
  bool risky_ = false;
  absl::Time watch_until_ = absl::InfinitePast();
  absl::Time as_of_ = absl::InfinitePast();
  uint64_t created_ = 0;
  // The outsiders that `created_` has counted and that may still be there, and
  // when the estimate last agreed.
  int known_ = 0;
  int named_ = 0;
  absl::Time confirmed_at_ = absl::InfinitePast();
  absl::Time counted_at_ = absl::InfinitePast();
  uint64_t grants_at_count_ = 0;
  // The bounds on npud's own since the count began.
  int fewest_own_ = 0;
  int most_own_ = 0;
};

}  // namespace npud::daemon

#endif  // NPUD_DAEMON_DEVICE_OUTSIDERS_H_
