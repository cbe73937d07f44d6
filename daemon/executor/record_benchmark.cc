// What recording a warm job costs, with the sinks that npud has and a full log.

#include <algorithm>
#include <array>
#include <iostream>
#include <memory>

#include "absl/time/clock.h"
#include "daemon/executor/job.h"
#include "daemon/telemetry/log.h"
#include "daemon/telemetry/metrics.h"

int main() {
  namespace daemon = npud::daemon;
  constexpr int kJobsInRound = 10'000;
  daemon::Metrics metrics;
  daemon::EventLog log;
  log.AddSink(daemon::LogEvent);
  log.AddSink([&](const daemon::Event& event) { metrics.Count(event); });

  const daemon::Origin origin = {1, std::make_shared<const daemon::Owner>()};
  daemon::JobEnd end = {.outcome = daemon::Outcome::kCompleted};
  end.result.set_context(npud::v1::CONTEXT_USE_REUSED);
  end.result.mutable_timing()->set_npu_ns(50'000);

  std::array<absl::Duration, 101> rounds;
  for (absl::Duration& round : rounds) {
    const absl::Time start = absl::Now();
    for (int i = 0; i < kJobsInRound; ++i)
      log.Record(daemon::JobEvent(origin, start, absl::Now(), end));
    round = (absl::Now() - start) / kJobsInRound;
  }
  std::ranges::sort(rounds);
  std::cout << "median " << rounds[rounds.size() / 2] << " an event\n";
}
