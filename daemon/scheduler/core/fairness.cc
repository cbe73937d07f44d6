#include "daemon/scheduler/core/fairness.h"

#include <algorithm>
#include <cstdint>
#include <iterator>
#include <utility>
#include <vector>

#include "daemon/scheduler/core/slices.h"

namespace npud::core {
namespace {

using Position = State::Queue::iterator;

// A round lasts until someone would have a second place.
class Round {
 public:
  // Returns false if the waiter's place is taken. Cached requests are counted
  // apart, since they are served while others are stuck.
  bool Add(const Waiter& waiter) {
    const std::pair place(waiter.request.user,
                          waiter.request.kind == Kind::kCached);
    if (std::ranges::count(places_, place) > 0) return false;
    places_.push_back(place);
    return true;
  }

 private:
  std::vector<std::pair<uint64_t, bool>> places_;
};

Position EndOfRound(Position it, Position end) {
  for (Round round; it != end; ++it) {
    if (!it->refused() && !round.Add(*it)) break;
  }
  return it;
}

// Whether it may stay where it is for as long as jobs keep coming.
bool MayBeStuck(const Waiter& waiter) {
  return waiter.refused() || waiter.stopped || waiter.wait == Wait::kHeadroom ||
         waiter.blocked_since != absl::InfiniteFuture();
}

// Stuck waiters end every round at the same place, so jobs would starve all
// that stand behind them. Those whose place it would be without them move up
// into the round from `start` to `end`. Returns its new end.
Position FillRound(State& state, Position start, Position end) {
  Round round;
  bool beyond = false;
  for (Position next = start; next != state.queue.end();) {
    const Position it = next++;
    beyond |= it == end;
    if (MayBeStuck(*it)) continue;
    if (!round.Add(*it)) break;
    if (it == end) {
      ++end;
    } else if (beyond) {
      state.queue.splice(end, state.queue, it);
    }
  }
  return end;
}

// The end of the round that follows the user's last waiter.
Position NextPlace(State& state, const Request& request) {
  State::Queue& queue = state.queue;
  const Position start =
      std::find_if(queue.rbegin(), queue.rend(), [&](const Waiter& w) {
        return w.request.user == request.user || w.request.exclusive;
      }).base();
  const Position end = EndOfRound(start, queue.end());
  return request.kind == Kind::kCached ? FillRound(state, start, end) : end;
}

}  // namespace

void Enqueue(State& state, Waiter waiter) {
  State::Queue& queue = state.queue;
  if (waiter.request.exclusive) return queue.push_back(std::move(waiter));

  const uint64_t user = waiter.request.user;
  const Position next = NextPlace(state, waiter.request);
  auto place = queue.insert(next, std::move(waiter));
  // Priority trades places only among the user's own waiters, and with less
  // urgent ones of its uid in other containers.
  const auto rank = [&](const Waiter& w) {
    return w.since - w.request.priority * state.policy.priority_step;
  };
  for (auto it = place; it != queue.begin();) {
    if ((--it)->request.exclusive) break;
    const bool gives_way = static_cast<uint32_t>(it->request.user) ==
                               static_cast<uint32_t>(user) &&
                           it->request.priority < place->request.priority;
    if (it->request.user != user && !gives_way) continue;
    if (rank(*it) <= rank(*place)) break;
    std::iter_swap(it, std::exchange(place, it));
  }
}

void EnqueueBySeniority(State& state, Waiter waiter) {
  const absl::Time own = Seniority(state, waiter.request.holder);
  const auto junior = std::ranges::find_if(state.queue, [&](const Waiter& w) {
    return Seniority(state, w.request.holder) > own;
  });
  state.queue.insert(junior, std::move(waiter));
}

}  // namespace npud::core
