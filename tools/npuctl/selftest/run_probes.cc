#include <chrono>
#include <list>
#include <stdexcept>
#include <system_error>

#include "tools/npuctl/selftest/direct_job.h"
#include "tools/npuctl/selftest/measure.h"
#include "tools/npuctl/selftest/probes.h"

namespace npud::selftest {
namespace {

// Returns the milliseconds that the run took.
double RunOnce(xrt::device& device, const Workload& work, const char* key,
               DirectBuffers::Memory memory, bool other_unit = false) {
  DirectBuffers buffers(device, work.buffers, memory);
  DirectJob job(device, ContextMaker(device, work)(), work, buffers,
                other_unit);
  const double time = Milliseconds([&] { job.Run(); });
  Put(key, Digest(buffers.Read()));
  return time;
}

// Returns whether a wait for the last of `jobs` expired.
bool OutlastWait(std::list<DirectJob>& jobs) {
  for (DirectJob& job : jobs) job.run().start();
  xrt::run& last = jobs.back().run();
  std::string how;
  try {
    const ert_cmd_state state = last.wait(std::chrono::milliseconds(1));
    if (state != ERT_CMD_STATE_COMPLETED) {
      how = absl::StrCat("returns ERT state ", static_cast<int>(state));
    }
  } catch (const std::runtime_error& error) {
    how = absl::StrCat("throws '", error.what(), "'");
  }
  if (!how.empty()) Put("expiry", how);
  for (DirectJob& job : jobs) job.Finish();
  return !how.empty();
}

}  // namespace

void ProbeRun(xrt::device& device, const Workload& work) {
  constexpr auto kMemory = DirectBuffers::Memory::kDriver;
  RunOnce(device, work, "digest", kMemory);
  Put("first_run_us", 1000 * RunOnce(device, work, "second_digest", kMemory));
}

void ProbeMemfd(xrt::device& device, const Workload& work) {
  RunOnce(device, work, "digest", DirectBuffers::Memory::kMemfd);
}

void ProbeCountUnit(xrt::device& device, const Workload& work) {
  RunOnce(device, work, "digest", DirectBuffers::Memory::kDriver,
          /*other_unit=*/true);
}

// The shortest wait is 1 ms, so runs of several contexts are queued to pass it.
void ProbeWaitExpiry(xrt::device& device, const Workload& work) {
  const DirectBuffers buffers(device, work.buffers);
  const auto create = ContextMaker(device, work);
  for (const size_t count : {1, 6, 16}) {
    std::list<DirectJob> jobs;
    try {
      while (jobs.size() < count)
        jobs.emplace_back(device, create(), work, buffers);
    } catch (const std::system_error&) {
      if (jobs.empty()) throw;
    }
    if (OutlastWait(jobs)) return;
  }
}

void ProbeRerun(xrt::device& device, const Workload& work) {
  const auto create = ContextMaker(device, work);
  DirectBuffers first(device, work.buffers);
  DirectBuffers second(device, work.buffers);
  const xrt::hw_context context = create();
  DirectJob(device, context, work, first).Run();
  DirectJob job(device, context, work, second);
  job.Run();
  Put("digest", Digest(second.Read()));
  const double warm_us = WarmMicroseconds([&] { job.Run(); });
  Put("dispatch_us", warm_us);
  DirectJob other(device, create(), work, first);
  const double pair_us = WarmMicroseconds([&] {
    other.Run();
    job.Run();
  });
  Put("switch_us", std::max(0.0, pair_us / 2 - warm_us));
}

}  // namespace npud::selftest
