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

  struct Found {
    // One for each listed context that surely has no slot.
    std::vector<pid_t> pids;
    // How many of them no reservation can account for. A program that the gate
    // cannot see may be using one.
    int outsiders = 0;
  };
  Found In(const wire::Inspection& result) const;

 private:
  const Arbiter& arbiter_;
  // The processes that had a slot since Begin, each with its ancestors.
  std::map<pid_t, std::vector<pid_t>> holders_;
  // The most reserved slots that were without a context since Begin.
  int spare_ = 0;
};

}  // namespace npud::daemon

#endif  // NPUD_DAEMON_DEVICE_STRANGERS_H_
