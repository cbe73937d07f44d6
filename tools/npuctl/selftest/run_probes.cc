#include <algorithm>
#include <chrono>
#include <functional>
#include <list>
#include <optional>
#include <set>
#include <stdexcept>
#include <system_error>
#include <vector>

#include "absl/strings/str_join.h"
#include "common/base/text.h"
#include "tools/npuctl/selftest/direct_job.h"
#include "tools/npuctl/selftest/measure.h"
#include "tools/npuctl/selftest/probes.h"
#include "xrt/experimental/xrt_kernel.h"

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
    how = "throws " + Quoted(error.what());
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

// The gate swaps out those that do not fit, and then others to bring them back.
void ProbeSwaps(xrt::device& device, const Workload& work) {
  constexpr int kRounds = 3;
  constexpr size_t kContexts = 36;
  const auto create = ContextMaker(device, work);
  std::set<std::string> digests;
  for (int round = 0; round < kRounds; ++round) {
    std::vector<xrt::hw_context> contexts(kContexts);
    std::ranges::generate(contexts, create);
    for (const xrt::hw_context& context : contexts) {
      DirectBuffers buffers(device, work.buffers);
      DirectJob(device, context, work, buffers).Run();
      digests.insert(Digest(buffers.Read()));
    }
  }
  Put("digest", absl::StrJoin(digests, " "));
}

void ProbeTwoKernels(xrt::device& device, const Workload& work) {
  const Workload second = work.SecondKernel().value();
  RunOnce(device, second, "alone", DirectBuffers::Memory::kDriver);
  for (const bool keep : {true, false}) {
    const xrt::hw_context context = ContextMaker(device, work)();
    const DirectBuffers first_buffers(device, work.buffers);
    DirectBuffers second_buffers(device, second.buffers);
    std::optional<DirectJob> first(std::in_place, device, context, work,
                                   first_buffers);
    first->Run();
    // The second run's PDI then gets the first one's address.
    if (!keep) first.reset();
    try {
      DirectJob(device, context, second, second_buffers).Run();
      Put(keep ? "beside" : "in_place", Digest(second_buffers.Read()));
    } catch (const std::runtime_error& error) {
      Put(keep ? "beside" : "in_place", error.what());
    }
  }
}

void ProbeNeighbour(xrt::device& device, const Workload& work) {
  const auto create = ContextMaker(device, work);
  const auto second_run_after = [&](const char* key,
                                    const std::function<void()>& between) {
    DirectBuffers buffers(device, work.buffers);
    DirectJob job(device, create(), work, buffers);
    job.Run();
    const std::string first = Digest(buffers.Read());
    between();
    job.Run();
    const std::string second = Digest(buffers.Read());
    Put("first", first);
    Put(key, second);
    return first != second;
  };
  const bool has_state = second_run_after("at_once", [] {});
  second_run_after("beside", [&] {
    RunOnce(device, work, "neighbours", DirectBuffers::Memory::kDriver);
  });
  // Longer than the driver waits before it powers the NPU down.
  if (has_state) second_run_after("awake", [] { KeepAwake(6); });
}

void ProbeRunlist(xrt::device& device, const Workload& work) {
  constexpr size_t kRuns = 8;
  for (const bool listed : {false, true}) {
    const xrt::hw_context context = ContextMaker(device, work)();
    DirectBuffers buffers(device, work.buffers);
    std::list<DirectJob> jobs;
    while (jobs.size() < kRuns)
      jobs.emplace_back(device, context, work, buffers);
    xrt::runlist list(context);
    for (DirectJob& job : jobs) listed ? list.add(job.run()) : job.Run();
    try {
      list.execute();
      list.wait();
      Put(listed ? "listed" : "apart", Digest(buffers.Read()));
    } catch (const xrt::runlist::command_error& error) {
      Put("state", static_cast<int>(error.get_command_state()));
    }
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
