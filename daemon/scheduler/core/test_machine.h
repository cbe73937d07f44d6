// The scheduler with obedient holders and a clock that tests move.

#ifndef NPUD_DAEMON_SCHEDULER_CORE_TEST_MACHINE_H_
#define NPUD_DAEMON_SCHEDULER_CORE_TEST_MACHINE_H_

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "absl/time/time.h"
#include "daemon/scheduler/core/scheduler.h"
#include "daemon/scheduler/core/types.h"

namespace npud::core {

// Requests of the holder `who`, which is also their tenant.
Request Job(int who, const std::string& key = "a");
Request Pin(int who, const std::string& key = "pin");
Request Gated(int who);  // A firm one.
Request Swappable(int who, int working_set = 1);
Request Reserve(int who, int contexts);
Request Exclusive(int who);

// The same request, for another user or within another holder's command.
Request As(uint32_t user, Request request);
Request Within(int tenant, Request request);

// Each call returns once the scheduler has nothing more to do.
class Machine {
 public:
  explicit Machine(int budget, const Policy& policy = {});

  TicketId Ask(Request request);
  void Release(TicketId ticket);
  // A request that is granted at once, and released a moment later.
  void Run(const Request& request);
  void Exit(int who);
  void Pass(absl::Duration time);
  // For events that were sent to `core` directly.
  void Settle();

  // Whether it has its lease, reservation or gated context.
  bool Has(TicketId ticket) const { return held.contains(ticket); }
  std::optional<Denial> Denied(TicketId ticket) const;
  std::optional<Wait> WaitsFor(TicketId ticket) const;
  std::multiset<std::string> Keys() const;
  int SlotsOf(int who) const {
    return core.ledger().SlotsOf(static_cast<HolderId>(who));
  }
  int creations() const { return creations_; }

  Scheduler core;
  absl::Time now = absl::UnixEpoch();
  absl::Duration create_time = absl::ZeroDuration();
  // The driver's answer to creations of this width.
  std::map<int, Refusal> refusals;
  // Programs that use all their contexts all the time.
  std::set<HolderId> busy;
  std::vector<Eviction> evictions;
  int own_swaps = 0;
  std::map<TicketId, SlotId> held;
  std::set<TicketId> revoked;
  // In order. The test may clear it.
  std::vector<TicketId> grants;

 private:
  void Obey(const Decision& decision);
  void Evict(const Decision& decision);
  void FinishCreation();

  int creations_ = 0;
  uint64_t last_ticket_ = 0;
  std::map<TicketId, Denial> denials_;
  std::optional<Decision> creating_;
  absl::Time created_at_ = absl::InfiniteFuture();
};

}  // namespace npud::core

#endif  // NPUD_DAEMON_SCHEDULER_CORE_TEST_MACHINE_H_
