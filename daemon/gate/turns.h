#ifndef NPUD_DAEMON_GATE_TURNS_H_
#define NPUD_DAEMON_GATE_TURNS_H_

#include <cstdint>
#include <map>

#include "common/gate/protocol.h"
#include "daemon/arbiter/arbiter.h"
#include "daemon/gate/claim.h"
#include "daemon/gate/connection.h"
#include "daemon/gate/environment.h"

namespace npud::gate {

// One process's requests for the turn alone. Each ends with its connection.
class Turns {
 public:
  Turns(const Environment& environment, Holder& holder)
      : environment_(environment), holder_(holder) {}

  // `request` names the tenant and the slot.
  void Ask(Connection& connection, const Request& untrusted,
           const core::Request& request);
  // These two return false if it is not about one of these.
  bool Report(const Request& untrusted);
  bool OnCommand(const core::Command& command);
  void OnHangUp(const Connection& connection);
  void Clear();
  bool DependsOn(const Connection& connection) const;

 private:
  using Claims = std::map<uint64_t, Claim>;

  Claims::iterator End(Claims::iterator claim);

  const Environment& environment_;
  Holder& holder_;
  Claims claims_;
};

}  // namespace npud::gate

#endif  // NPUD_DAEMON_GATE_TURNS_H_
