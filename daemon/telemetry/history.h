#ifndef NPUD_DAEMON_TELEMETRY_HISTORY_H_
#define NPUD_DAEMON_TELEMETRY_HISTORY_H_

#include <map>
#include <optional>

#include "common/loop/event_loop.h"
#include "daemon/scheduler/arbiter.h"
#include "daemon/scheduler/core/state.h"
#include "daemon/telemetry/event_log.h"

namespace npud::daemon {

// Writes down what the core says has happened. All that it keeps is the sums
// for each gated command's one entry.
class History : public core::Observer {
 public:
  // `arbiter` is the one that it observes, and need not be constructed yet.
  History(EventLoop& loop, const Arbiter& arbiter, EventLog& log)
      : loop_(loop), arbiter_(arbiter), log_(log) {}

  void OnAsked(const core::Request& request, bool live) override;
  void OnQueued(const core::Waiter& waiter) override;
  void OnWaited(const core::Waiter& waiter, absl::Time until) override;
  void OnAnswered(const core::Request& request,
                  std::optional<core::Denial> denial) override;
  void OnCreated(core::SlotId id, const core::Slot& slot) override;
  void OnRefused(core::SlotId id, const core::Slot& slot) override;
  void OnFreed(core::SlotId id, const core::Slot& slot, core::Eviction reason,
               bool swapped) override;
  void OnHolderGone(core::HolderId holder) override;

 private:
  struct Command {
    Event event;
    CommandFacts facts;
    // What a reservation's entry has counted, if this one has outlived that.
    Hold covered;
    EventLoop::Handle checkpoint;
  };

  // The job of a reservation whose entry stands for this request's command too.
  uint64_t CoveringJob(const core::Request& request) const;
  // The command's entry, if it ended now.
  Event EntryOf(core::HolderId holder) const;
  // Has those that outlive the reservation `job` count for themselves from now.
  void Uncover(uint64_t job);
  void PlanCheckpoint(core::HolderId holder);
  // Null for a domain.
  Event* CommandOf(core::HolderId holder);
  Event ContextEvent(EventType type, core::SlotId id, const core::Slot& slot,
                     absl::Time start) const;

  EventLoop& loop_;
  const Arbiter& arbiter_;
  EventLog& log_;
  std::map<core::HolderId, Command> commands_;
};

}  // namespace npud::daemon

#endif  // NPUD_DAEMON_TELEMETRY_HISTORY_H_
