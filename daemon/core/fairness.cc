#include "daemon/core/fairness.h"

#include <algorithm>
#include <cstdint>
#include <iterator>
#include <utility>
#include <vector>

namespace npud::core {
namespace {

using Position = State::Queue::iterator;

// The end of the round that follows the user's last waiter. A round lasts until
// someone would have a second turn. Those that can be stuck while others are
// served must not use up their user's turn in every round, so cached requests
// are counted apart, and refused ones not at all.
Position NextTurn(State::Queue& queue, uint32_t user) {
  auto it = std::find_if(queue.rbegin(), queue.rend(), [=](const Waiter& w) {
              return w.request.user == user || w.request.exclusive;
            }).base();
  std::vector<std::pair<uint32_t, bool>> seen;
  for (; it != queue.end(); ++it) {
    if (it->refused()) continue;
    const std::pair turn(it->request.user, it->request.kind == Kind::kCached);
    if (std::ranges::count(seen, turn) > 0) break;
    seen.push_back(turn);
  }
  return it;
}

}  // namespace

void Enqueue(State& state, Waiter waiter) {
  State::Queue& queue = state.queue;
  if (waiter.request.exclusive) return queue.push_back(std::move(waiter));

  const uint32_t user = waiter.request.user;
  auto place = queue.insert(NextTurn(queue, user), std::move(waiter));
  // Priority trades places only among the user's own waiters.
  const auto rank = [&](const Waiter& w) {
    return w.since - w.request.priority * state.policy.priority_step;
  };
  for (auto it = place; it != queue.begin() && !(--it)->request.exclusive;) {
    if (it->request.user != user) continue;
    if (rank(*it) <= rank(*place)) break;
    std::iter_swap(it, std::exchange(place, it));
  }
}

}  // namespace npud::core
