// The one record of what happened, in bounded memory.
//
// It keeps the latest of each of five sorts, so that a flood of one does not
// erase the others: warm runs, rejected or cancelled jobs, other failures, and
// the rest. Needs the loop's lock.

#ifndef NPUD_DAEMON_TELEMETRY_EVENT_LOG_H_
#define NPUD_DAEMON_TELEMETRY_EVENT_LOG_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/time/time.h"
#include "daemon/telemetry/event.h"

namespace npud::daemon {

class EventLog {
 public:
  static constexpr size_t kKeptOfEachSort = 4096;

  using Sink = std::function<void(const Event&)>;

  void Record(Event event);
  // `sink` sees each later event, and must not record one.
  void AddSink(Sink sink) { sinks_.push_back(std::move(sink)); }
  // A command that is still running, as it would be recorded if it ended now.
  // It is not an event: only `sink` sees it, to store it in case npud dies.
  void Checkpoint(Event command);
  void SetCheckpointSink(Sink sink) { checkpoint_sink_ = std::move(sink); }
  void RemoveSinks() {
    sinks_.clear();
    checkpoint_sink_ = nullptr;
  }

  // A literal, which later work carries.
  void set_power_mode(const char* mode) { power_mode_ = mode; }
  const char* power_mode() const { return power_mode_; }

  // Visits the kept events after number `after`, in order, until told false.
  void Read(uint64_t after, absl::FunctionRef<bool(const Event&)> visit) const;
  // The same, from the newest back.
  void ReadBack(absl::FunctionRef<bool(const Event&)> visit) const;

  // Events are numbered from 1, without gaps.
  uint64_t last_sequence() const { return last_sequence_; }

 private:
  uint64_t last_sequence_ = 0;
  std::array<std::deque<Event>, 5> sorts_;
  std::vector<Sink> sinks_;
  Sink checkpoint_sink_;
  const char* power_mode_ = "";
};

// Whether it is a success in a context that was already there.
bool IsWarmRun(const Event& event);

}  // namespace npud::daemon

#endif  // NPUD_DAEMON_TELEMETRY_EVENT_LOG_H_
