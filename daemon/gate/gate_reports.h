#ifndef NPUD_DAEMON_GATE_GATE_REPORTS_H_
#define NPUD_DAEMON_GATE_GATE_REPORTS_H_

#include <cstdint>

#include "absl/time/time.h"
#include "common/gate/protocol.h"
#include "common/loop/event_loop.h"
#include "daemon/scheduler/arbiter.h"
#include "daemon/telemetry/event_log.h"

namespace npud::daemon {

// Weighs what gates say about the driver. Any user can send such reports, so
// none decides anything about the device's health: that takes npud's own probe.
class GateReports {
 public:
  GateReports(EventLoop& loop, Arbiter& arbiter, EventLog& events)
      : loop_(loop), arbiter_(arbiter), events_(events) {}

  // Has the device probed, at most once a second since a probe pauses everyone.
  void Suspect(const Owner& owner, int64_t untrusted_errno);

  // Records a kRetried in the history, at most ten a second in the long run.
  void NoteRetry(Owner owner, const gate::Request& untrusted);

  // The number, or 0 unless as many contexts are known to exist.
  int BelievableLoss(int64_t untrusted_slots) const;

 private:
  EventLoop& loop_;
  Arbiter& arbiter_;
  EventLog& events_;
  absl::Time next_probe_ = absl::InfinitePast();
  absl::Time next_retry_ = absl::InfinitePast();
  EventLoop::Handle deferred_;
};

}  // namespace npud::daemon

#endif  // NPUD_DAEMON_GATE_GATE_REPORTS_H_
