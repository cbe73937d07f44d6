// The core's CPU time for one job, with 25 and with 250 clients that each ask
// for their next job as the last ends.

#include <cstdio>
#include <ctime>
#include <functional>
#include <string>

#include "daemon/scheduler/core/test_machine.h"

namespace npud::core {
namespace {

constexpr int kJobs = 10'000;

// Keys are as long as real ones.
std::string Key(int design) {
  return std::to_string(design).append(64, 'f').substr(0, 64);
}

double Microseconds(int clients, const std::function<Request(int)>& job) {
  Machine machine(16);
  int asked = 0;
  while (asked < clients) machine.Ask(job(asked++));
  const std::clock_t start = std::clock();
  for (int done = 0; done < kJobs; ++done) {
    const TicketId ticket = machine.grants.at(done);
    const bool gated = job(0).kind == Kind::kGated;
    if (gated) machine.core.Freed(machine.held.at(ticket));
    machine.Release(ticket);
    machine.Ask(job(asked++));
  }
  return 1e6 * (std::clock() - start) / CLOCKS_PER_SEC / kJobs;
}

void Row(const char* name, const std::function<Request(int)>& job) {
  std::printf("%-32s %8.1f %8.1f\n", name, Microseconds(25, job),
              Microseconds(250, job));
}

}  // namespace
}  // namespace npud::core

int main() {
  using npud::core::As, npud::core::Gated, npud::core::Job;
  using npud::core::Key, npud::core::Row;
  std::printf("%-32s %8d %8d\n", "us a job, by clients", 25, 250);
  Row("one share group, 1 design", [](int n) { return Job(1, Key(0)); });
  Row("one share group, 16 designs", [](int n) { return Job(1, Key(n % 16)); });
  Row("private domains", [](int n) { return As(n % 4, Job(n, Key(0))); });
  Row("gated programs", [](int n) { return As(n % 4, Gated(n)); });
}
