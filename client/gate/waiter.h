#ifndef NPUD_CLIENT_GATE_WAITER_H_
#define NPUD_CLIENT_GATE_WAITER_H_

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string_view>

#include "client/gate/link.h"
#include "client/gate/settings.h"
#include "client/gate/sleeper.h"
#include "common/gate/protocol.h"

namespace npud::gate {

// How a waiter makes its own room, when npud says so.
struct OwnSwaps {
  void (*begin)();
  // Returns whether it must be called again soon.
  bool (*advance)();
};

// One wait in npud's queue, with one deadline however often it has to ask. It
// outlasts a lost connection and a restart of npud.
class Waiter {
 public:
  enum class Outcome {
    kGranted,
    kTurnExpired,
    kStalled,
    // The program handled SIGINT or SIGTERM, and wants its calls interrupted.
    kInterrupted,
    kNoDescriptor,
    kFailed,  // The process should exit with reply().exit_code.
  };

  // A wait that the caller can do without fails silently, and at once if npud
  // is away.
  enum class Need { kRequired, kOptional };

  explicit Waiter(const Settings& settings, Need need = Need::kRequired,
                  const OwnSwaps* own_swaps = nullptr);

  // Sends a request that has a reply and waits for that. Why it stalled or
  // failed goes to stderr.
  Outcome Ask(Request::Type type, uint64_t id, int64_t count,
              const Terms& terms = {});

  // Whether a signal that would have ended a wait has come since the last one.
  bool Interrupted() const { return !sleeper_.Sleep(0); }

  const Reply& reply() const { return reply_; }
  Link& link() { return link_; }

 private:
  // Each returns nothing if the wait goes on.
  std::optional<Outcome> Send(Request request, Terms terms);
  std::optional<Outcome> Receive(uint64_t id);
  std::optional<Outcome> CheckClock(const Terms& terms);

  Outcome Fail(int exit_code, std::initializer_list<std::string_view> why);

  const Settings& settings_;
  const Need need_;
  const OwnSwaps* const own_swaps_;
  const int64_t start_ms_;
  const int64_t timeout_ms_;
  const Sleeper sleeper_;
  Link link_;
  Reply reply_;
  // Whether the request is on the current connection.
  bool asked_ = false;
  bool swapping_ = false;
  std::optional<int64_t> absent_since_ms_;
};

}  // namespace npud::gate

#endif  // NPUD_CLIENT_GATE_WAITER_H_
