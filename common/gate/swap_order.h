// How a gate answers npud's order to swap a context out. The simulation's
// programs answer by the same rule. Needs only the language.

#ifndef NPUD_COMMON_GATE_SWAP_ORDER_H_
#define NPUD_COMMON_GATE_SWAP_ORDER_H_

#include <cstdint>

namespace npud::gate {

enum class SwapAnswer {
  kSwap,
  kKeep,
  kLater,  // Start no more runs, and think again when these have ended.
};

// `if_idle_ms` is the order's condition, and 0 if it has none. A context is
// `busy` while a run is in flight, since destroying it would cancel that.
SwapAnswer AnswerSwapOrder(int64_t if_idle_ms, int64_t idle_ms, bool busy);

}  // namespace npud::gate

#endif  // NPUD_COMMON_GATE_SWAP_ORDER_H_
