// A context as the program knows it, which has a real one behind it unless it
// is swapped out.

#ifndef NPUD_CLIENT_GATE_CONTEXT_H_
#define NPUD_CLIENT_GATE_CONTEXT_H_

#include <atomic>
#include <cstdint>
#include <optional>
#include <span>

#include "client/gate/next.h"
#include "client/gate/system.h"
#include "common/amdxdna/abi.h"

namespace npud::gate {

// What it takes to make the real context again.
struct Recipe {
  static constexpr int kMaxUnits = 32;

  std::span<amdxdna::CuConfig> units() {
    return {config.units, config.header.num_cus};
  }

  Argument<amdxdna::CreateHwctx> creation;
  amdxdna::Qos qos = {};
  uint32_t columns = 1;
  struct {
    amdxdna::CuConfigHeader header;
    amdxdna::CuConfig units[kMaxUnits];
  } config = {};
  // A bit for each unit whose PDI the program has closed, and the gate has not.
  uint32_t closed_units = 0;
};

// What a swap ends. Its fields change only under the table's lock, while the
// context is out.
struct RealContext {
  uint64_t booking = 0;
  void* mark = nullptr;
  uint32_t handle = 0;
  // The gate's to destroy, unless the program has it too.
  uint32_t sync = 0;
};

// Submits and waits read it without a lock, so all that they share is atomic.
// The rest needs the table's lock.
struct Context {
  // The bits of `state`. The others count the calls that are using it, and it
  // is never swapped out under one.
  static constexpr uint32_t kListed = 1U << 31;  // Calls can find it.
  static constexpr uint32_t kOut = 1U << 30;
  static constexpr uint32_t kClosing = 1U << 29;  // It takes no more runs.
  static constexpr uint32_t kUsers = kClosing - 1;

  bool listed() const { return (state & kListed) != 0; }
  bool out() const { return (state & kOut) != 0; }
  bool can_swap() const { return listed() && real.booking != 0 && !firm; }
  bool has_ever_run() const { return base + submitted > 0; }

  std::atomic<uint32_t> state = 0;
  // One of the descriptors of the open file that has it.
  std::atomic<int> fd = -1;
  Inode inode;
  // The program's numbers for it. `sync` is 0 once that has destroyed it.
  std::atomic<uint32_t> handle = 0;
  std::atomic<uint32_t> sync = 0;
  // Names it in the history of uses.
  uint64_t key = 0;

  RealContext real;
  // The commands of its earlier real contexts, and of the present one.
  std::atomic<uint64_t> base = 0;
  std::atomic<uint64_t> submitted = 0;
  std::atomic<uint64_t> finished = 0;  // As far as the gate has seen.
  std::atomic<int64_t> used_ns = 0;
  std::atomic<int64_t> submitted_ns = 0;
  // For tally.h: the commands that it has counted, and the latest ones' numbers
  // and packets.
  uint64_t tallied = 0;
  std::atomic<uint64_t> packets[8] = {};

  Recipe recipe;
  // Blocks of the heap that keep the real context's place while it is out.
  uint32_t ballast[4] = {};
  // To swap it out.
  struct Order {
    int64_t if_idle_ms = 0;
    // If it is still busy then, it is kept, so that npud looks elsewhere.
    int64_t expires_ms = INT64_MAX;
  };
  std::optional<Order> order;

  // The driver is making its real context.
  bool in_driver = false;
  std::atomic<bool> firm = false;
  // It is swapped out only with all the process's others.
  bool together = false;
  // The driver connects it to the firmware when it runs, not when it is made.
  bool connects_late = false;
  // It is the parent's, as it was at the fork.
  bool inherited = false;
  // In memory that children share. One that runs on it puts `key` there, and
  // the parent then treats it as firm.
  std::atomic<uint64_t>* borrowed = nullptr;
  // The program does more with its sync object than wait for commands, and how
  // many points that has if it is no longer the real one.
  std::atomic<bool> sync_shared = false;
  uint64_t sync_points = 0;
  // The call that is about to end it.
  const void* set_aside_by = nullptr;
};

// Returns whether that changed it.
inline bool RaiseTo(std::atomic<uint64_t>& count, uint64_t value) {
  uint64_t old = count.load(std::memory_order_relaxed);
  while (old < value && !count.compare_exchange_weak(old, value)) {
  }
  return old < value;
}

}  // namespace npud::gate

#endif  // NPUD_CLIENT_GATE_CONTEXT_H_
