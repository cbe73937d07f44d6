// The fast path: shared memory through which a client has its worker repeat
// jobs that npud has already checked, with npud out of the way.
//
// npud gives each such job a route number. The ring carries only those numbers
// one way and timings the other, so neither side can make the other touch
// memory that it should not. Each treats every field as hostile.
//
//   client                        worker
//   routes[n] = r; submitted++    claims entries by moving `cursor`
//                                 runs them; timings[n] = t; completed++
//
// Anyone closes the ring by setting kClosed in `cursor`, after which nothing
// more can be claimed. So an entry at or past the cursor has certainly not run.
// Only successes are reported here; npud reports the rest, and the closing.

#ifndef NPUD_COMMON_RING_RING_H_
#define NPUD_COMMON_RING_RING_H_

#include <array>
#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <span>

#include "absl/functional/function_ref.h"

namespace npud::ring {

inline constexpr uint32_t kCapacity = 1024;
// Routes of one table, numbered from 1.
inline constexpr uint32_t kMaxRoutes = 8192;
// Of one connection. A ring leads to one worker, and each pin has its own.
inline constexpr size_t kMaxRings = 16;
inline constexpr uint64_t kClosed = uint64_t{1} << 63;

// The part of a wait that is spent spinning, counted from its start.
struct Spin {
  std::chrono::nanoseconds from{};
  std::chrono::nanoseconds until{};
};

// How one side waits for the other: on a futex, but for a spin.
class Bell {
 public:
  // For after a change that a waiter may be waiting for. Cheap with no sleeper.
  void Ring();

  // Returns `ready()` once that is true or `timeout` has passed. Any number of
  // threads may wait.
  bool Wait(absl::FunctionRef<bool()> ready, Spin spin,
            std::chrono::nanoseconds timeout);

 private:
  // Bit 0 says that someone may be asleep; the rest counts rings.
  std::atomic<uint32_t> word_;
};

// Learns how long one kind of wait takes, and spins only around its end. That
// pays only while the waits are alike and the other side has a CPU of its own,
// so each spin in a row that does not pay is followed by twice as many waits
// without one.
class Pace {
 public:
  Spin Next() const;
  void Record(std::chrono::nanoseconds waited);

 private:
  std::chrono::nanoseconds expected_{};
  uint32_t backoff_ = 0;
  uint32_t waits_to_skip_ = 0;
};

struct Timing {
  std::atomic<uint64_t> sync_ns;
  std::atomic<uint64_t> npu_ns;
};

// A new ring is all zeros. Entry n of an opening, counted from 0,
// uses index n % kCapacity, so the client keeps at most kCapacity unread.
struct Ring {
  // Null unless `bytes` is large enough.
  static Ring* In(std::span<std::byte> bytes) {
    return bytes.size() < sizeof(Ring) ? nullptr
                                       : reinterpret_cast<Ring*>(bytes.data());
  }

  // Returns how many entries were claimed, which is then final.
  uint64_t Close() {
    const uint64_t claimed = cursor.fetch_or(kClosed) & ~kClosed;
    to_worker.Ring();
    to_client.Ring();
    return claimed;
  }

  // For the client, after npud has reported the closing. npud may open the ring
  // again as soon as it sees the cursor, so that comes last.
  void Reset() {
    submitted = 0;
    completed = 0;
    state_kept = 0;
    cursor = 0;
  }

  alignas(64) std::atomic<uint64_t> submitted;
  Bell to_worker;
  alignas(64) std::atomic<uint64_t> cursor;
  alignas(64) std::atomic<uint64_t> completed;
  Bell to_client;
  // Not 0 while the tile state is known to have lasted since the ring
  // opened. npud sets it then, and it or the worker clears it before a
  // completion that it would be untrue of.
  std::atomic<uint32_t> state_kept;
  alignas(64) std::array<std::atomic<uint32_t>, kCapacity> routes;
  std::array<Timing, kCapacity> timings;
};

}  // namespace npud::ring

#endif  // NPUD_COMMON_RING_RING_H_
