#ifndef NPUD_DAEMON_DEVICE_STRANGERS_H_
#define NPUD_DAEMON_DEVICE_STRANGERS_H_

#include <sys/types.h>

#include <map>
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

  // A pid for each listed context that surely has no slot.
  std::vector<pid_t> In(const wire::Inspection& result) const;

  // Whether those are all outsiders. They need not be while a reserved slot is
  // unused, since a program that the gate cannot see may have taken it.
  bool sure() const { return !spare_; }

 private:
  const Arbiter& arbiter_;
  // The processes that had a slot since Begin, each with its ancestors.
  std::map<pid_t, std::vector<pid_t>> holders_;
  bool spare_ = false;
};

}  // namespace npud::daemon

#endif  // NPUD_DAEMON_DEVICE_STRANGERS_H_
