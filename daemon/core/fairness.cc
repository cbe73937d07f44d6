#include "daemon/core/fairness.h"

#include <algorithm>
#include <iterator>
#include <utility>
#include <vector>

namespace npud::core {

void Enqueue(State& state, Waiter waiter) {
  State::Queue& queue = state.queue;
  const bool exclusive = waiter.request.exclusive;
  queue.push_back(std::move(waiter));
  if (exclusive) return;

  auto next = std::find_if(queue.rbegin(), queue.rend(), [](const Waiter& w) {
                return w.request.exclusive;
              }).base();
  // In the order of their first waiters, which keeps whose turn is next.
  std::vector<State::Queue> users;
  while (next != queue.end()) {
    auto user = std::ranges::find(
        users, next->request.user,
        [](const State::Queue& own) { return own.front().request.user; });
    State::Queue& own = user == users.end() ? users.emplace_back() : *user;
    own.splice(own.end(), queue, next++);
  }
  const auto rank = [&](const Waiter& w) {
    return w.since - w.request.priority * state.policy.priority_step;
  };
  for (State::Queue& own : users) {
    own.sort([&](const auto& a, const auto& b) { return rank(a) < rank(b); });
  }
  while (!users.empty()) {
    for (State::Queue& own : users) queue.splice(queue.end(), own, own.begin());
    std::erase_if(users, [](const State::Queue& own) { return own.empty(); });
  }
}

}  // namespace npud::core
