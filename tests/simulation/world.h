// One simulated machine: a clock, the real core, the device, and the actors
// that use them. Every event for the core passes through here, so that it is
// traced and judged.

#ifndef NPUD_TESTS_SIMULATION_WORLD_H_
#define NPUD_TESTS_SIMULATION_WORLD_H_

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/time/time.h"
#include "daemon/scheduler/core/scheduler.h"
#include "tests/simulation/device.h"
#include "tests/simulation/promises.h"
#include "tests/simulation/random.h"

namespace npud::simulation {

// Anything that acts: a holder, or the monitor.
class Actor {
 public:
  virtual ~Actor() = default;

  virtual void Start() = 0;
  virtual void OnDecision(const core::Decision& decision) {}
  // npud was killed, and a new one has an empty ledger.
  virtual void OnRestart() = 0;
  // SIGKILL, for a program or a domain's worker.
  virtual void Kill() {}
  // SIGSTOP, for a program.
  virtual void Stop(absl::Duration time) {}

  const std::shared_ptr<const core::Owner> owner =
      std::make_shared<const core::Owner>();

  core::HolderId id{};
  bool started = false;
  bool done = false;
  // Whether it stays for as long as any other has work.
  bool lingers = false;
  // Raised to cancel all its timers.
  int epoch = 0;
  std::function<void()> on_done;
};

class World {
 public:
  // `trace` may be null.
  World(uint64_t seed, std::string* trace) : random(seed), trace_(trace) {}

  // Starts the actor after `delay`.
  Actor& Add(std::unique_ptr<Actor> actor, absl::Duration delay);
  void Done(Actor& actor);
  const std::vector<std::unique_ptr<Actor>>& actors() const { return actors_; }
  core::TenantId NewTenant() { return core::TenantId{++last_tenant_}; }

  absl::Time now() const { return now_; }
  // Unless `actor`, which may be null, has a new epoch by then.
  void After(Actor* actor, absl::Duration delay, std::function<void()> action);
  // Starts npud, or kills it and starts another.
  void StartDaemon();
  // Runs until nothing is left to happen. Returns the first broken promise.
  // `supervise` follows each settling, and says whether it told the core more.
  std::string Run(const std::function<bool()>& supervise);

  bool Require(bool kept, std::string_view broken_promise) {
    if (!kept) Fail(broken_promise);
    return kept;
  }

  template <typename... Parts>
  void Note(const Actor* actor, const Parts&... parts) {
    if (trace_ != nullptr) Write(actor, absl::StrCat(parts...));
  }

  // As in core::Scheduler. The first two fill in the ticket and the holder.
  core::TicketId Submit(Actor& actor, core::Request request);
  core::SlotId Restore(Actor& actor, core::Request request, bool creating);
  void Release(Actor& actor, core::TicketId ticket);
  void Prepared(Actor& actor, core::SlotId slot);
  void Freed(Actor& actor, core::SlotId slot);
  void Discard(Actor& actor, core::SlotId slot);
  void MakeFirm(Actor& actor, core::SlotId slot);
  void SetStopped(Actor& actor, bool stopped);
  void TakeBack(Actor& actor, core::Request request);
  // The context stays until LetGo.
  void Ending(Actor& actor, core::SlotId slot, Context* context);
  void LetGo(Actor& actor);
  void RemoveHolder(Actor& actor);
  // Lets the device decide on a creation, and reports that to the core.
  Device::Outcome FinishCreation(Actor& actor, core::SlotId slot,
                                 Context* context);
  // For the monitor, and for the checks at the end.
  core::Scheduler& scheduler() { return *scheduler_; }
  core::Mode mode() const { return scheduler_->mode(); }
  int withheld() const { return scheduler_->withheld(); }

  Random random;
  Device device;
  core::Policy policy;
  int budget = 0;
  // The highest max_tenants so far.
  int most_tenants = 0;
  // Tells the monitor of each creation that fails.
  std::function<void(Device::Outcome)> on_failure;

 private:
  struct Timer {
    Actor* actor;
    int epoch;
    std::function<void()> action;
  };

  void Settle(const std::function<bool()>& supervise);
  void Fail(std::string_view broken_promise);
  void Write(const Actor* actor, std::string_view text);

  std::string* const trace_;
  std::string failure_;
  absl::Time now_ = absl::UnixEpoch();
  // Those for one moment fire in the order in which they were set.
  std::multimap<absl::Time, Timer> timers_;
  std::unique_ptr<core::Scheduler> scheduler_;
  Promises promises_{*this};
  std::vector<std::unique_ptr<Actor>> actors_;
  uint64_t last_ticket_ = 0;
  uint64_t last_tenant_ = 0;
};

}  // namespace npud::simulation

#endif  // NPUD_TESTS_SIMULATION_WORLD_H_
