#include "common/gate/swap_order.h"

namespace npud::gate {

SwapAnswer AnswerSwapOrder(int64_t if_idle_ms, int64_t idle_ms, bool busy) {
  if (busy) return if_idle_ms == 0 ? SwapAnswer::kLater : SwapAnswer::kKeep;
  return idle_ms >= if_idle_ms ? SwapAnswer::kSwap : SwapAnswer::kKeep;
}

}  // namespace npud::gate
