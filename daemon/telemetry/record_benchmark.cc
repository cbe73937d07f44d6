// What recording a warm job costs, with the sinks that npud has and a full log.

#include <algorithm>
#include <array>
#include <iostream>
#include <memory>

#include "daemon/telemetry/event_log.h"
#include "daemon/telemetry/job_event.h"
#include "daemon/telemetry/log.h"
#include "common/loop/event_loop.h"
#include "daemon/telemetry/metrics.h"

int main() {
  using npud::EventLoop;
  constexpr int kJobsInRound = 10'000;
  npud::Metrics metrics;
  npud::EventLog log;
  log.AddSink(npud::LogEvent);
  log.AddSink([&](const npud::Event& event) { metrics.Count(event); });
  const auto owner = std::make_shared<const npud::Owner>();
  absl::StatusOr<npud::v1::JobResult> result = npud::v1::JobResult();
  result->set_state(npud::v1::RUN_STATE_COMPLETED);
  result->set_context(npud::v1::CONTEXT_USE_REUSED);
  result->mutable_timing()->set_npu_ns(50'000);

  std::array<absl::Duration, 101> rounds;
  for (absl::Duration& round : rounds) {
    const absl::Time start = EventLoop::Now();
    for (int i = 0; i < kJobsInRound; ++i) {
      npud::RecordJob(log, log.NewJob(owner), start, result);
    }
    round = (EventLoop::Now() - start) / kJobsInRound;
  }
  std::ranges::sort(rounds);
  std::cout << "median " << rounds[rounds.size() / 2] << " an event\n";
}
