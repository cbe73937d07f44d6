// The part of a simulated device that all processes share. It is plain data:
// contexts.h and schedule.h hold its rules, as functions of the state alone,
// and shared_device.h shares it.

#ifndef NPUD_TOOLS_NPUSIM_MODEL_DEVICE_H_
#define NPUD_TOOLS_NPUSIM_MODEL_DEVICE_H_

#include <array>
#include <cstdint>
#include <span>

#include "tools/npusim/model/clock.h"
#include "tools/npusim/model/settings.h"

namespace npud::sim {

inline constexpr uint32_t kMaxContexts = 64;
inline constexpr uint32_t kJobsInFlight = 4;

// Names an open file or a call in progress, and is never reused. See tokens.h.
using Token = uint64_t;

enum class Outcome : uint8_t { kPending, kFinished, kTimedOut, kAborted };

// One submission: a command, or a chain of them.
struct Job {
  uint64_t ticket;  // Its place in the device's queue.
  Nanos ready, cost;
  Nanos delay;         // The part of the cost that comes before its data moves.
  Nanos starts, ends;  // kNever while it is queued.
  uint32_t commands;
  bool moved;  // Set at its end, if it got that far.
  Outcome outcome;
};

// A pid means something only in its namespace.
struct Process {
  int32_t pid;
  uint32_t pid_namespace;
};

struct Context {
  uint32_t id;      // Never reused.
  uint32_t handle;  // What its file calls it.
  Token file;
  Process process;
  uint32_t uid;
  uint32_t first_column, columns;
  uint32_t epoch;  // Changes whenever the array loses the context's state.
  bool swapped_in, poisoned;
  bool in_firmware;  // The out-of-tree driver puts that off until a submission.
  bool orphaned;     // Only a run keeps its file open.
  Nanos switch_cost, last_used;
  Nanos timer_started;
  Nanos busy_time;  // With a job in flight, up to `timer_started`.
  Nanos aborts_at;  // 0 unless it is being destroyed.
  uint64_t submitted, finished, dropped, errors;
  std::array<Job, kJobsInFlight> jobs;

  Job& job(uint64_t sequence) { return jobs[sequence % kJobsInFlight]; }
  bool busy() const { return finished < submitted; }
};

// A set of columns that runs one job at a time.
struct Partition {
  Nanos free_since;
  uint32_t last_context, last_submitter;
};

// A call that holds the driver's device mutex, or waits for it, until `ends`.
struct Call {
  Token caller;
  Nanos ends;
  bool creates;
};

struct Counters {
  uint64_t contexts_created, contexts_peak;
  uint64_t creations_refused, creations_overlapping;
  uint64_t runs, stray_accesses, timeouts, context_switches;
  uint64_t opens, queries, suspends, kernel_errors, unsafe_listings;
};

struct Device {
  Identity identity;
  Settings settings;
  Counters counters;
  Nanos now, last_progress, last_activity, awake_at;
  bool suspended;
  bool channel_down;  // The driver has given up on silent firmware.
  Token last_token;
  Token last_token_removed;  // Files up to this one predate a driver reload.
  uint64_t last_ticket;
  uint32_t last_context;
  std::array<uint8_t, 5> attributes;    // By amdxdna::StateParam.
  std::array<Partition, 8> partitions;  // By first column.
  std::array<Call, 32> calls;
  uint32_t context_count;
  // Last, so that a copy can leave out the unused ones.
  std::array<Context, kMaxContexts> context_storage;

  std::span<Context> contexts() {
    return {context_storage.data(), context_count};
  }
  // Null if `file` has no such context.
  Context* Find(Token file, uint32_t handle) {
    for (Context& context : contexts()) {
      if (context.handle == handle && context.file == file) return &context;
    }
    return nullptr;
  }
};

}  // namespace npud::sim

#endif  // NPUD_TOOLS_NPUSIM_MODEL_DEVICE_H_
