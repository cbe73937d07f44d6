#include "daemon/core/fairness.h"

#include <algorithm>
#include <cstdint>
#include <iterator>
#include <utility>
#include <vector>

namespace npud::core {
namespace {

using Position = State::Queue::iterator;

// A round lasts until someone would have a second turn.
class Round {
 public:
  // Returns false if the waiter's turn is taken. Cached requests are counted
  // apart, since they are served while others are stuck.
  bool Add(const Waiter& waiter) {
    const std::pair turn(waiter.request.user,
                         waiter.request.kind == Kind::kCached);
    if (std::ranges::count(turns_, turn) > 0) return false;
    turns_.push_back(turn);
    return true;
  }

 private:
  std::vector<std::pair<uint32_t, bool>> turns_;
};

// The end of the round that follows the user's last waiter. Those that are
// stuck while others are served must not use up their user's turn in every
// round. So refused ones are not counted, and a job also lets a round pass of
// those that are not waiting for headroom.
Position NextTurn(State::Queue& queue, const Request& request) {
  const Position start =
      std::find_if(queue.rbegin(), queue.rend(), [&](const Waiter& w) {
        return w.request.user == request.user || w.request.exclusive;
      }).base();
  Position end = start;
  for (Round round; end != queue.end(); ++end) {
    if (!end->refused() && !round.Add(*end)) break;
  }
  if (request.kind != Kind::kCached) return end;

  Round round;
  bool beyond = false;
  for (Position it = start; it != queue.end(); ++it) {
    beyond |= it == end;
    if (it->refused() || it->wait == Wait::kHeadroom) continue;
    if (it->slot && it->request.kind != Kind::kCached) continue;
    if (!round.Add(*it)) break;
    if (beyond) end = std::next(it);
  }
  return end;
}

}  // namespace

void Enqueue(State& state, Waiter waiter) {
  State::Queue& queue = state.queue;
  if (waiter.request.exclusive) return queue.push_back(std::move(waiter));

  const uint32_t user = waiter.request.user;
  const Position turn = NextTurn(queue, waiter.request);
  auto place = queue.insert(turn, std::move(waiter));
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
