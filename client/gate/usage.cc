#include "client/gate/usage.h"

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstdint>
#include <optional>
#include <tuple>

#include "client/gate/next.h"
#include "client/gate/system.h"
#include "common/amdxdna/sync.h"
#include "common/base/use_history.h"

namespace npud::gate {
namespace {

// A context that was used this lately is taken to be still in use.
constexpr int64_t kRecentNs = 1000 * kNsPerMs;

struct Uses {
  std::atomic<uint64_t> latest;
  std::atomic<bool> locked;
  UseHistory history;
};

constinit WipedOnFork<Uses> uses;

// The history only guides a guess, so nobody waits for it.
template <typename Action>
void TryWithHistory(Action action) {
  if (uses->locked.exchange(true, std::memory_order_acquire)) return;
  action(uses->history);
  uses->locked.store(false, std::memory_order_release);
}

// Returns 0 if the latest run has ended, and otherwise the errno.
int ProbeLatestRun(const Context& context) {
  const uint64_t latest = 0;
  amdxdna::TimelineWait probe = {
      .handles = reinterpret_cast<uintptr_t>(&context.real.sync),
      .points = reinterpret_cast<uintptr_t>(&latest),
      .count_handles = 1};
  return CallDriver(context.fd, amdxdna::kIoctlTimelineWait, &probe);
}

}  // namespace

void NoteUse(Context& context) {
  context.used_ns.store(MonotonicNs(), std::memory_order_relaxed);
  if (uses->latest.load(std::memory_order_relaxed) == context.key) return;
  uses->latest.store(context.key, std::memory_order_relaxed);
  TryWithHistory([&](UseHistory& history) { history.Record(context.key); });
}

// XRT makes no call to wait for a run that it finds finished.
bool HasRunInFlight(Context& context) {
  const uint64_t submitted = context.submitted;
  if (context.finished >= submitted) return false;
  const int error = ProbeLatestRun(context);
  // It may have ended only now.
  context.used_ns = MonotonicNs();
  if (error != 0 && error != ENODEV) return true;
  RaiseTo(context.finished, submitted);
  return false;
}

bool HasUnseenRun(const Context& context) {
  return ProbeLatestRun(context) == ETIME;
}

int WorkingSet(const Table& table, const Context& wanted) {
  const int64_t recent = MonotonicNs() - kRecentNs;
  const int64_t last_time = wanted.listed() ? wanted.used_ns.load() : recent;
  int count = 1;
  for (const Context& context : table) {
    count += &context != &wanted && !context.inherited &&
             (!context.has_ever_run() ||
              context.used_ns > std::min(recent, last_time));
  }
  return count;
}

Context* ChooseVictim(const Table& table) {
  // Only the last to run can have kept its tile state.
  int64_t last_run_ns = 0;
  for (const Context& context : table)
    last_run_ns = std::max(last_run_ns, context.submitted_ns.load());
  Context* victim = nullptr;
  const auto choose = [&](const UseHistory* history) {
    const std::optional<int> period =
        history != nullptr ? history->Period() : std::nullopt;
    std::tuple<bool, int, bool, bool, int64_t> best;
    for (Context& context : table) {
      if (!context.can_swap()) continue;
      const int64_t used = context.used_ns;
      const bool has_run = context.has_ever_run();
      // Contexts tend to be first run in the order of their creation.
      const std::tuple rank(
          (context.state & Context::kUsers) == 0 && !HasRunInFlight(context),
          period ? history->NextUse(context.key, *period) : 0,
          context.submitted_ns != last_run_ns, has_run, has_run ? -used : used);
      if (victim == nullptr || rank > best) {
        victim = &context;
        best = rank;
      }
    }
  };
  TryWithHistory([&](const UseHistory& history) { choose(&history); });
  if (victim == nullptr) choose(nullptr);
  return victim;
}

}  // namespace npud::gate
