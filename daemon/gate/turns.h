#ifndef NPUD_DAEMON_GATE_TURNS_H_
#define NPUD_DAEMON_GATE_TURNS_H_

#include <cstdint>
#include <map>

#include "common/gate/protocol.h"
#include "daemon/gate/booking.h"
#include "daemon/gate/connection.h"
#include "daemon/gate/environment.h"
#include "daemon/scheduler/arbiter.h"

namespace npud::daemon {

// One process's requests for the turn alone. Each ends with its connection.
class Turns {
 public:
  Turns(const GateEnvironment& environment, Holder& holder)
      : environment_(environment), holder_(holder) {}

  // `request` names the tenant and the slot.
  void Ask(GateConnection& connection, const gate::Request& untrusted,
           const core::Request& request);
  // These two return false if it is not about one of these.
  bool Report(const gate::Request& untrusted);
  bool OnDecision(const core::Decision& decision);
  void OnHangUp(const GateConnection& connection);
  void Clear();
  bool DependsOn(const GateConnection& connection) const;

 private:
  using Bookings = std::map<uint64_t, Booking>;

  Bookings::iterator End(Bookings::iterator booking);

  const GateEnvironment& environment_;
  Holder& holder_;
  Bookings bookings_;
};

}  // namespace npud::daemon

#endif  // NPUD_DAEMON_GATE_TURNS_H_
