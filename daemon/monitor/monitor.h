#ifndef NPUD_DAEMON_MONITOR_MONITOR_H_
#define NPUD_DAEMON_MONITOR_MONITOR_H_

#include <functional>
#include <list>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "daemon/arbiter/arbiter.h"
#include "daemon/core/health.h"
#include "daemon/loop/event_loop.h"
#include "daemon/monitor/inspector.h"
#include "daemon/monitor/outsiders.h"
#include "daemon/monitor/recovery.h"
#include "daemon/pool/worker_pool.h"

namespace npud {

// Looks after the device: carries out core::Health's plan, and tells the core
// how much of the budget outsiders and leaks have taken.
class Monitor final : public Arbiter::Watcher {
 public:
  // `recovery_command` may be empty.
  Monitor(EventLoop& loop, Arbiter& arbiter, WorkerPool& pool,
          const std::string& recovery_command);

  // Once the device has opened. It is served after a first count.
  void Start(int device_limit);

  // Calls back once nothing that npud knows of has the device open, or with an
  // error if Resume() comes first.
  void Drain(std::function<void(const absl::Status&)> done);
  void Resume();

  // Calls back after a new count, or soon if there cannot be one.
  void Recount(std::function<void()> done);

  core::Health::State state() const { return health_.state(); }
  int lost_slots() const { return lost_slots_; }

  void OnSettled() override;
  void OnRefusal(int lost_slots) override;
  void OnSuspicion(const std::string& symptom) override;
  std::string Diagnosis() const override { return health_.diagnosis(); }
  int OutsiderCount() const override { return outsiders_.count(); }

 private:
  struct Recounter {
    std::function<void()> done;
    EventLoop::Handle patience;
    bool counting = false;
  };

  void Advance();
  void AdvanceSoon();
  core::Health::Facts Facts() const;
  void Probe();
  void Count();
  void OnCounted(const wire::Inspection& result);
  void Withhold();

  EventLoop& loop_;
  Arbiter& arbiter_;
  WorkerPool& pool_;
  core::Health health_;
  Inspector inspector_;
  Outsiders outsiders_;
  Recovery recovery_;
  int device_limit_ = 0;  // 0 until Start().
  int lost_slots_ = 0;
  std::vector<std::function<void(const absl::Status&)>> drainers_;
  std::list<Recounter> recounters_;
  EventLoop::Handle advance_;
  EventLoop::Handle forget_loss_;
};

}  // namespace npud

#endif  // NPUD_DAEMON_MONITOR_MONITOR_H_
