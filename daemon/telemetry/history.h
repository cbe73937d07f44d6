// Turns what passes between the core and its holders into events.

#ifndef NPUD_DAEMON_TELEMETRY_HISTORY_H_
#define NPUD_DAEMON_TELEMETRY_HISTORY_H_

#include <map>
#include <memory>
#include <optional>

#include "absl/time/time.h"
#include "daemon/scheduler/core/scheduler.h"
#include "daemon/scheduler/core/types.h"
#include "daemon/telemetry/event_log.h"

namespace npud::daemon {

// It hears of a holder's event before the core does, and of a command before
// the holder does. Like the core, it ignores ids that have ended.
class Chronicle {
 public:
  Chronicle(const core::Scheduler& core, EventLog& log)
      : core_(core), log_(log) {}

  // A gated holder's requests are all one command, which needs no job's id.
  void OnRequest(const core::Request& request, Origin origin);
  // After the core has taken it over. `slot` is 0 for a reservation.
  void OnRestored(const core::Request& request, core::SlotId slot,
                  std::shared_ptr<const Owner> owner);
  void OnDecision(const core::Decision& decision);
  void OnTakenBack(const core::Request& request,
                   std::shared_ptr<const Owner> owner);
  void OnCreated(core::SlotId slot, bool returning);
  void OnRefused(core::SlotId slot);
  void OnFreed(core::SlotId slot, bool swapped = false);
  void OnHolderGone(core::HolderId holder);
  // The core has nothing more to command, so whoever is queued has to wait.
  void OnSettled();

  // Null unless the ticket is queued.
  const Origin* OriginOf(core::TicketId ticket) const;

 private:
  struct Wait {
    core::HolderId holder{};
    Origin origin;
    const char* kind = "";
    absl::Time since;
    // The program goes on if it is denied.
    bool optional = false;
    // When it got the turn, while it has it.
    std::optional<absl::Time> served;
    // Null until it has had to wait.
    const char* reason = nullptr;
    bool queued = true;
  };

  struct Context {
    core::HolderId holder{};
    core::TicketId ticket{};
    // Its kind, design and number, and who asked for it.
    Event event;
    bool live = false;
    bool refused = false;
  };

  // The entry that a gated holder will leave in the history.
  Event& CommandOf(const core::Request& request,
                   std::shared_ptr<const Owner> owner);
  Context& AddContext(core::SlotId slot, const Origin& origin);
  void EndWait(core::TicketId ticket);

  const core::Scheduler& core_;
  EventLog& log_;
  std::map<core::TicketId, Wait> waits_;
  std::map<core::SlotId, Context> contexts_;
  std::map<core::HolderId, Event> commands_;
};

}  // namespace npud::daemon

#endif  // NPUD_DAEMON_TELEMETRY_HISTORY_H_
