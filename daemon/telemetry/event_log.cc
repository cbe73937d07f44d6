#include "daemon/telemetry/event_log.h"

#include <algorithm>
#include <string_view>

namespace npud::daemon {
namespace {

// Visits the ranges' events as one sequence, in the order of `before`.
template <typename Iterator, typename Compare>
void Merge(std::vector<std::pair<Iterator, Iterator>> ranges, Compare before,
           absl::FunctionRef<bool(const Event&)> visit) {
  while (true) {
    std::erase_if(ranges, [](const auto& r) { return r.first == r.second; });
    const auto next = std::ranges::min_element(
        ranges, before, [](const auto& r) { return r.first->sequence; });
    if (next == ranges.end() || !visit(*next->first++)) return;
  }
}

size_t SortOf(const Event& event) {
  if (IsWarmRun(event)) return 0;
  if (CostsNothing(event.outcome)) return 1;
  if (IsFailure(event.outcome)) return 2;
  // A program that swaps makes these by the dozen each second.
  return event.type >= EventType::kQueued && event.type <= EventType::kFreed
             ? 3
             : 4;
}

}  // namespace

bool IsWarmRun(const Event& event) {
  return event.outcome == Outcome::kCompleted &&
         std::string_view(event.kind) == "warm";
}

void EventLog::Checkpoint(Event command) {
  if (*command.power_mode == '\0') command.power_mode = power_mode_;
  if (checkpoint_sink_) checkpoint_sink_(command);
}

void EventLog::Record(Event event) {
  if ((event.is_work() || event.type == EventType::kPower) &&
      *event.power_mode == '\0')
    event.power_mode = power_mode_;
  event.sequence = ++last_sequence_;
  for (const Sink& sink : sinks_) sink(event);
  std::deque<Event>& sort = sorts_[SortOf(event)];
  if (sort.size() == kKeptOfEachSort) sort.pop_front();
  sort.push_back(std::move(event));
}

void EventLog::Read(uint64_t after,
                    absl::FunctionRef<bool(const Event&)> visit) const {
  using Iterator = std::deque<Event>::const_iterator;
  std::vector<std::pair<Iterator, Iterator>> ranges;
  ranges.reserve(sorts_.size());
  for (const auto& sort : sorts_) {
    ranges.emplace_back(
        std::ranges::upper_bound(sort, after, {}, &Event::sequence),
        sort.end());
  }
  Merge(std::move(ranges), std::less(), visit);
}

void EventLog::ReadBack(absl::FunctionRef<bool(const Event&)> visit) const {
  using Iterator = std::deque<Event>::const_reverse_iterator;
  std::vector<std::pair<Iterator, Iterator>> ranges;
  ranges.reserve(sorts_.size());
  for (const auto& sort : sorts_)
    ranges.emplace_back(sort.rbegin(), sort.rend());
  Merge(std::move(ranges), std::greater(), visit);
}

}  // namespace npud::daemon
