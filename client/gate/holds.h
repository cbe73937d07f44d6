// The contexts that this process was granted and has not yet reported gone.
//
// A child of fork or vfork holds none of its parent's. Everything here is safe
// in any thread and in a signal handler.

#ifndef NPUD_CLIENT_GATE_HOLDS_H_
#define NPUD_CLIENT_GATE_HOLDS_H_

#include <cstddef>
#include <cstdint>
#include <span>

#include "client/gate/link.h"
#include "client/gate/mark.h"

namespace npud::gate {

// Far above any NPU's limit. A context past it stays charged until the exit.
inline constexpr size_t kMaxHolds = 256;

struct Hold {
  uint64_t id = 0;
  // One of the descriptors of the open file that has the context.
  int fd = -1;
  uint32_t handle = 0;
};

// Whether a descriptor in [first, last] may have contexts. For a process that
// has none, this is one load from memory.
bool MayHold(unsigned first = 0, unsigned last = ~0U);

// Takes over the claim's mark, and clears it when the hold ends.
void AddHold(const Hold& hold, Mark& claim);
// Remembers a claim that npud could not be told is over.
void AddUnreported(uint64_t id);

// Copies as many holds as fit, and returns how many there are.
size_t ListHolds(std::span<Hold> holds);

// Ends the holds whose descriptor was closed by a call that the gate does not
// see.
void EndVanishedHolds();

// Tells npud of each hold that has ended, or keeps it for the next call.
void ReportEndedHolds(Link& link);

// The holds that a call is about to end. They are set aside beforehand, because
// as soon as it returns another thread can be given the same numbers.
class Ending {
 public:
  Ending() = default;
  Ending(const Ending&) = delete;
  Ending& operator=(const Ending&) = delete;

  void BeforeDestroy(int fd, uint32_t handle);
  // A context that has a descriptor outside the range goes on.
  void BeforeClose(unsigned first, unsigned last);
  // Reports them to npud if they ended, and otherwise puts them back.
  void After(bool ended);

 private:
  bool any_ = false;
};

}  // namespace npud::gate

#endif  // NPUD_CLIENT_GATE_HOLDS_H_
