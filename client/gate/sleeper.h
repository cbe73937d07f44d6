#ifndef NPUD_CLIENT_GATE_SLEEPER_H_
#define NPUD_CLIENT_GATE_SLEEPER_H_

#include <csignal>
#include <cstdint>

#include "client/gate/system.h"

namespace npud::gate {

// Lets a wait within an ioctl notice the signals that should end it, for as
// long as it lives. Sleepers do not nest.
//
// XRT does not repeat an interrupted call, so a timer or a child's exit must
// not end the wait. A request to stop does, as it would end a blocking read;
// otherwise Python would not answer Ctrl-C.
class Sleeper {
 public:
  // Sleeps for at most `ms`, and less if `fd` is readable. Returns false if the
  // wait has been interrupted.
  bool Sleep(int64_t ms, int fd = -1) const;

 private:
  static sigset_t InterruptingSignals();

  const sigset_t interrupting_ = InterruptingSignals();
  const BlockedSignals blocked_{interrupting_};
};

}  // namespace npud::gate

#endif  // NPUD_CLIENT_GATE_SLEEPER_H_
