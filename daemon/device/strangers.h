#ifndef NPUD_DAEMON_DEVICE_STRANGERS_H_
#define NPUD_DAEMON_DEVICE_STRANGERS_H_

#include <sys/types.h>

#include <set>
#include <vector>

#include "daemon/scheduler/arbiter.h"
#include "proto/worker.pb.h"

namespace npud::daemon {

// Finds outsiders in the driver's list of contexts, by their pids. Unlike a
// count, that is not blurred by npud's own contexts coming and going. Some
// drivers list only their caller's contexts, so it may find too few.
class Strangers {
 public:
  explicit Strangers(const Arbiter& arbiter) : arbiter_(arbiter) {}

  // Call Begin before a list is asked for, and Observe whenever the core has
  // settled until it comes.
  void Begin();
  void Observe();

  // A pid for each listed context that is surely an outsider's.
  std::vector<pid_t> In(const wire::Inspection& result) const;

 private:
  const Arbiter& arbiter_;
  // The processes that had a slot, and those that had reserved some.
  std::set<pid_t> holders_;
  std::set<pid_t> reservers_;
};

}  // namespace npud::daemon

#endif  // NPUD_DAEMON_DEVICE_STRANGERS_H_
