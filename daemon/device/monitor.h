#ifndef NPUD_DAEMON_DEVICE_MONITOR_H_
#define NPUD_DAEMON_DEVICE_MONITOR_H_

#include <functional>
#include <list>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/time/clock.h"
#include "common/device/device.h"
#include "common/loop/event_loop.h"
#include "daemon/device/ending_contexts.h"
#include "daemon/device/failure_tally.h"
#include "daemon/device/health.h"
#include "daemon/device/inspector.h"
#include "daemon/device/interruptions.h"
#include "daemon/device/outsiders.h"
#include "daemon/device/recovery.h"
#include "daemon/device/strangers.h"
#include "daemon/device/worker_pool.h"
#include "daemon/scheduler/arbiter.h"
#include "proto/admin.pb.h"
#include "proto/npud.pb.h"

namespace npud::daemon {

// Looks after the device: carries out Health's plan, and tells the core
// how much of the budget outsiders and leaks have taken.
class Monitor final : public Arbiter::Watcher {
 public:
  // `recovery_command` may be empty.
  Monitor(EventLoop& loop, Arbiter& arbiter, WorkerPool& pool,
          const Device& device, const std::string& recovery_command);

  // Once the device has opened. It is served after a first count.
  void Start(const wire::Opened& opened);

  // Calls back once nothing that npud knows of has the device open, or with an
  // error if Resume() comes first or the driver never lets go of a dead
  // process.
  using DrainHandler =
      std::function<void(const absl::StatusOr<v1::DrainResponse>&)>;
  void Drain(DrainHandler done);
  void Resume();

  // Calls back after a new count, or soon if there cannot be one.
  void Recount(std::function<void()> done);

  // As Admin.Audit. Calls back after a new count.
  void Audit(std::function<void(v1::AuditResponse)> done);

  // `callback` runs whenever the state, the outsiders or the power mode may
  // have changed.
  void OnChange(std::function<void()> callback) {
    on_change_ = std::move(callback);
  }

  Health::State state() const { return health_.state(); }
  int lost_slots() const { return lost_slots_; }
  // As in v1::Device. It is a literal.
  const char* power_mode() const { return power_mode_; }
  // As AuditResponse.latest.
  const std::string& outsider_names() const { return outsider_names_; }

  void OnSettled() override;
  void OnRefusal(int lost_slots) override;
  void OnSuspicion(const std::string& symptom) override;
  void OnEvidence(Arbiter::RunEvidence evidence, uid_t user,
                  const std::string& design) override;
  void OnOutsider() override;
  std::shared_ptr<void> AwaitEnd(Arbiter::Death death,
                                 std::function<void()> done) override;
  const char* Interruption() override;
  absl::Duration AutosuspendDelay() const override {
    return interruptions_.autosuspend_delay();
  }
  bool Draining() const override {
    return state() == Health::State::kDraining ||
           state() == Health::State::kDrained;
  }
  std::string Diagnosis() const override { return health_.diagnosis(); }
  int OutsiderCount() const override { return outsiders_.count(); }
  absl::Time OutsidersCountedAt() const override { return outsiders_.as_of(); }

 private:
  struct Recounter {
    std::function<void()> done;
    EventLoop::Handle patience;
    bool counting = false;
  };

  void Advance();
  void AdvanceSoon();
  Health::Facts Facts() const;
  // Why the device is sick if a dead process's run has not ended, or nothing.
  std::string OverdueRun();
  void Condemn(const std::string& diagnosis, absl::Duration at_least);
  // Whether nobody has used the NPU for the idle timeout.
  bool Dormant() const;
  absl::Time CountDue() const;
  void Inspect(wire::Question question, const Inspector::Answer& answer);
  void Probe();
  void Count();
  void OnCounted(const wire::Inspection& result, bool listed);
  void NameOutsiders(const std::vector<pid_t>& pids);
  void Withhold();

  EventLoop& loop_;
  Arbiter& arbiter_;
  WorkerPool& pool_;
  const Device device_;
  Health health_;
  Inspector inspector_;
  Outsiders outsiders_;
  Strangers strangers_{arbiter_};
  const bool sees_drivers_pids_;
  EndingContexts ending_;
  FailureTally failures_;
  Interruptions interruptions_;
  Recovery recovery_;
  int device_limit_ = 0;  // 0 until Start().
  int lost_slots_ = 0;
  const char* power_mode_ = "";
  std::string outsider_names_;
  const absl::Time started_ = absl::Now();
  bool short_watchdog_ = false;
  // A ping has worked, so its failure is not just this driver's way.
  bool pings_work_ = false;
  absl::Time pinged_at_ = absl::InfinitePast();
  absl::Time used_at_ = absl::InfinitePast();
  // While the watchdog is left to find a run that hangs.
  absl::Time paused_until_ = absl::InfinitePast();
  absl::Time counted_at_ = absl::InfinitePast();
  std::function<void()> on_change_;
  std::vector<DrainHandler> drainers_;
  // Empty while a drain is yet to count.
  std::optional<v1::DrainResponse> drain_report_ = v1::DrainResponse();
  std::list<Recounter> recounters_;
  EventLoop::Handle advance_;
  EventLoop::Handle forget_loss_;
};

}  // namespace npud::daemon

#endif  // NPUD_DAEMON_DEVICE_MONITOR_H_
