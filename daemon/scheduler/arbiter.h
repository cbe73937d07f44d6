// Runs the core on the event loop, and knows who its ids stand for.
//
// Domains and gated processes are its holders. Each sends events through its
// Holder and gets the core's decisions back, never from within its own call.

#ifndef NPUD_DAEMON_SCHEDULER_ARBITER_H_
#define NPUD_DAEMON_SCHEDULER_ARBITER_H_

#include <sys/types.h>

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "common/loop/event_loop.h"
#include "daemon/scheduler/core/scheduler.h"
#include "daemon/scheduler/core/types.h"
#include "daemon/scheduler/holds.h"
#include "daemon/scheduler/tile_state.h"

namespace npud::daemon {

using core::Origin;
using core::Owner;

class Holder;

// The $NPUD_COMMAND that holds for a process that has sent this one. Without
// one, a container is one command, which no other container can name.
std::string CommandOf(const UserId& user, std::string_view untrusted_token);

// Why a holder has to end.
struct EndOrder {
  // By `npuctl kill`, and otherwise for a max-hold.
  bool killed = false;
  // For its user and for the history.
  std::string text;
};

class Arbiter {
 public:
  Arbiter(EventLoop& loop, const core::Policy& policy,
          std::shared_ptr<core::Observer> observer =
              std::make_shared<core::Observer>());

  // core/scheduler.h has the contracts.
  void SetPolicy(const core::Policy& policy);
  void SetBudget(int slots);
  void SetMode(core::Mode mode);
  void SetWithheld(int slots);
  void SetTurnWanted(bool wanted);

  // Denies a gated request or a reservation, unless it has the turn or has left
  // the queue. Returns whether it did. Not for use within a holder's call.
  bool Cancel(core::TicketId ticket);
  // Has a cached or pinned context destroyed once it is idle.
  void Evict(core::SlotId slot, core::Eviction reason);

  // A process that died with contexts.
  struct Death {
    pid_t pid = 0;
    // Whether its memory still exists, as it does until its last run has ended.
    std::function<bool()> has_memory;
    // False if a user could make `has_memory` stay true.
    bool trusted = true;
  };

  // What the end of a run says about the device.
  enum class RunEvidence {
    kWorks,
    kFailsAfresh,    // It failed by itself, as the first run of a new context.
    kRefusedAfresh,  // The same, but the driver would not even take it.
    kHitsBystanders,
  };

  // Whoever looks after the device. By default, that is always healthy.
  class Watcher : public TileState::OutsideEvents {
   public:
    // The core has carried out all that follows from the latest events.
    virtual void OnSettled() {}
    // A holder saw the driver refuse a creation for want of room.
    virtual void OnRefusal(int lost_slots) {}
    // A holder saw the driver fail in a way that no input explains.
    virtual void OnSuspicion(const std::string& symptom) {}
    virtual void OnEvidence(RunEvidence evidence, uid_t user,
                            const std::string& design) {}
    // A worker counted more contexts than npud knows of.
    virtual void OnOutsider() {}
    // Calls back later, once the driver has let go of the process's contexts,
    // unless the result has been dropped. Null means that it has already.
    // NOLINTBEGIN(performance-unnecessary-value-param): an override keeps them.
    virtual std::shared_ptr<void> AwaitEnd(Death death,
                                           std::function<void()> done) {
      return nullptr;
    }
    // NOLINTEND(performance-unnecessary-value-param)
    // How long the NPU may idle before it powers down.
    virtual absl::Duration AutosuspendDelay() const {
      return absl::InfiniteDuration();
    }
    // From `npuctl drain` until `npuctl resume`.
    virtual bool Draining() const { return false; }
    // When the count began that OutsiderCount() gives.
    virtual absl::Time OutsidersCountedAt() const {
      return absl::InfinitePast();
    }
    // Why the device is sick, while it is.
    virtual std::string Diagnosis() const { return ""; }

   protected:
    ~Watcher() = default;
  };

  // Must be set before any holder is made, and outlive them all.
  void set_watcher(Watcher* watcher) {
    watcher_ = watcher;
    tiles_.set_outside_events(watcher);
  }
  Watcher& watcher() const { return *watcher_; }

  // Numbers a job or a gated command.
  Origin NewJob(std::shared_ptr<const Owner> owner) {
    return {next_job_++, std::move(owner)};
  }
  uint64_t next_job() const { return next_job_; }
  // An earlier npud may have used the numbers below `job`.
  void SkipJobsBefore(uint64_t job) {
    if (job > next_job_) next_job_ = job;
  }

  core::TenantId NewTenant();
  // The tenant that `uid`'s processes with this CommandOf() share. It is
  // forgotten when the last pointer to it goes.
  std::shared_ptr<const core::TenantId> JoinCommand(uid_t uid,
                                                    std::string_view token);

  // For reports: the ledger, the queue and the policy.
  const core::Scheduler& scheduler() const { return scheduler_; }
  // Null once the holder is gone.
  const Holder* FindHolder(core::HolderId id) const;
  Holder* FindHolder(core::HolderId id);
  const Holds& holds() const { return holds_; }
  Holds& holds() { return holds_; }

  TileState& tiles() { return tiles_; }

 private:
  friend Holder;

  // Returns the core for one event, whose decisions are delivered soon after.
  core::Scheduler& Tell();
  void Advance();
  void Deliver(const core::Decision& decision);

  EventLoop& loop_;
  core::Scheduler scheduler_;

  TileState tiles_{scheduler_};
  Holds holds_{scheduler_};
  Watcher* watcher_ = nullptr;

  uint64_t next_id_ = 1;
  uint64_t next_job_ = 1;
  std::map<core::HolderId, Holder*> holders_;
  std::map<std::pair<uid_t, std::string>, std::weak_ptr<const core::TenantId>>
      commands_;
  EventLoop::Handle advance_;
};

// One party in the ledger. core/scheduler.h has the contract of each event.
// Destroying it withdraws its requests and frees its slots, so its contexts
// must be gone by then. That is allowed from within its own handler.
class Holder {
 public:
  using Handler = std::function<void(const core::Decision&)>;

  // What a gate has said of its program's runs.
  struct Usage {
    uint64_t submissions = 0;
    uint64_t hung_runs = 0;
    absl::Duration device_time;
  };

  Holder(Arbiter& arbiter, Owner owner, Handler handler);
  Holder(const Holder&) = delete;
  Holder& operator=(const Holder&) = delete;
  ~Holder();

  // Fills in the request's ticket, holder and user. Requests without an origin
  // are all one gated command.
  core::TicketId Request(core::Request request);
  // Returns the ticket of a reservation, or the slot of a gated context.
  std::pair<core::TicketId, core::SlotId> Restore(core::Request request,
                                                  bool creating = false);
  std::optional<core::TicketId> LeaseBeside(core::TicketId held,
                                            core::SlotId slot);
  void Release(core::TicketId ticket);
  void EndLease(core::TicketId ticket, absl::Time last_used);
  void RanIn(core::SlotId slot);
  void Prepared(core::SlotId slot);
  void Created(core::SlotId slot);
  // `lost_slots`: how many the driver counts as free but does not grant.
  void Refused(core::SlotId slot, core::Refusal refusal, int lost_slots = 0);
  void Ending(core::SlotId slot);
  void Freed(core::SlotId slot, bool swapped = false);
  void Discard(core::SlotId slot);
  void Used(core::SlotId slot, absl::Duration idle_for, bool has_run);
  void Reported();
  void Kept(core::SlotId slot);
  void MakeFirm(core::SlotId slot);
  // A new request clears it too.
  void SetStopped(bool stopped);
  // `request` is what was passed to Request().
  void TakeBack(core::TicketId ticket, core::Request request);

  // The slot whose context has this key, if it still takes leases.
  std::optional<core::SlotId> Find(std::string_view key) const;

  // Has it give up all that it holds. `on_end` carries out the first order,
  // which is then kept, and must not destroy the holder at once. A holder
  // without one only has its contexts evicted, and may make new ones.
  void End(EndOrder order);
  void OnEnd(std::function<void()> on_end) { on_end_ = std::move(on_end); }
  const std::optional<EndOrder>& end_order() const { return end_order_; }

  // The owner's process has exited, and its pid may soon be another's.
  void ForgetProcess();

  core::HolderId id() const { return id_; }
  const Owner& owner() const { return *command_.owner; }
  Usage& usage() { return usage_; }
  const Usage& usage() const { return usage_; }
  // The power mode that was set for it, if any. It is a literal.
  const char* power_mode() const { return power_mode_; }
  void set_power_mode(const char* mode) { power_mode_ = mode; }
  uint64_t swaps() const { return swaps_; }
  // The process that has the contexts; by default the owner's.
  pid_t process() const { return process_; }
  void set_process(pid_t process) { process_ = process; }

 private:
  friend Arbiter;

  void Stamp(core::Request& request, core::TicketId ticket = {});

  Arbiter& arbiter_;
  const core::HolderId id_;
  // Its number is 0 until it is needed.
  Origin command_;
  const Handler handler_;
  pid_t process_;
  bool stopped_ = false;
  uint64_t swaps_ = 0;
  Usage usage_;
  const char* power_mode_ = "";
  std::function<void()> on_end_;
  std::optional<EndOrder> end_order_;
};

}  // namespace npud::daemon

#endif  // NPUD_DAEMON_SCHEDULER_ARBITER_H_
