// Repeated jobs, which the library moves to the ring by itself.

#include <csignal>
#include <cstdlib>
#include <vector>

#include "tests/client/fixture.h"

namespace npud::test {
namespace {

using std::chrono::milliseconds;

class FastPathTest : public ClientTest {
 protected:
  // Adds 1 to `out`.
  const Kernel add = Load("add_1");

  // Returns how many runs that took.
  int RunUntilFast(const Kernel& kernel, const RunOptions& options = {}) {
    int runs = 1;
    for (; !kernel.Run({out, out}, options).value().fast_path; ++runs) {
      if (runs == 20000) throw std::runtime_error("never took the fast path");
    }
    return runs;
  }

  std::vector<Future> Flood(size_t count, const RunOptions& options = {}) {
    std::vector<Future> jobs(count);
    for (Future& job : jobs) job = add.Submit({out, out}, options);
    return jobs;
  }
};

// Holds a worker still, so that jobs stay where they are.
class Stopped {
 public:
  explicit Stopped(pid_t pid) : pid_(pid) {
    kill(pid, SIGSTOP);
    WaitUntil([&] {
      return Contents("/proc/" + std::to_string(pid) + "/stat").find(") T ") !=
             std::string::npos;
    });
  }
  ~Stopped() { kill(pid_, SIGCONT); }

 private:
  const pid_t pid_;
};

TEST_F(FastPathTest, CarriesARepeatedJobAndSeesNewData) {
  EXPECT_NE(add.Run({out, out}).value().job_id, 0);
  const int runs = RunUntilFast(add);
  EXPECT_TRUE(Holds(out, 1 + runs));
  Fill(out, -50);
  const RunResult result = add.Run({out, out}).value();
  EXPECT_TRUE(Holds(out, -49));
  EXPECT_EQ(result.context, ContextUse::kReused);
  EXPECT_TRUE(result.simulated);
  EXPECT_GT(result.timing.npu.count(), 0);
}

TEST_F(FastPathTest, CanBeTurnedOff) {
  const auto uses_it = [](const ClientOptions& options) {
    const Client other = Client::Connect(options).value();
    const Kernel kernel = other.Load(Design("copy")).value();
    const Buffer buffer = other.Allocate<int32_t>(kWords).value();
    bool fast = false;
    for (int i = 0; i < 50; ++i)
      fast |= kernel.Run({buffer, buffer}).value().fast_path;
    return fast;
  };
  EXPECT_FALSE(uses_it({.fast_path = false}));
  setenv("NPUD_FAST_PATH", "0", 1);
  EXPECT_FALSE(uses_it({}));
  unsetenv("NPUD_FAST_PATH");
}

TEST_F(FastPathTest, NeverTakesOneJobForAnother) {
  const Buffer arena = client.Allocate<int32_t>(2 * kWords).value();
  const std::vector<Buffer> parts = {arena.SubBuffer(0, 4096).value(),
                                     arena.SubBuffer(4096, 4096).value()};
  const Kernel one = Load("two_kernels", {.name = "ADD_ONE"});
  const Kernel two = Load("two_kernels", {.name = "ADD_TWO"});
  const std::vector<Step> chain = {{one, {out, out}}, {two, {out, out}}};
  int rounds = 0;
  for (bool all_fast = false; !all_fast;) {
    ASSERT_LT(++rounds, 20000);
    all_fast = one.Run({parts[0], parts[0]}).value().fast_path;
    all_fast &= one.Run({parts[1], parts[1]}).value().fast_path;
    all_fast &= two.Run({parts[1], parts[1]}).value().fast_path;
    all_fast &= client.RunChain(chain).value().fast_path;
  }
  EXPECT_TRUE(Holds(parts[0], rounds));
  EXPECT_TRUE(Holds(parts[1], 3 * rounds));
  EXPECT_TRUE(Holds(out, 3 * rounds));
}

TEST_F(FastPathTest, CarriesInstructionsThatStayTheSame) {
  const int runs = RunUntilFast(
      add.WithInstructions(Contents(Design("copy/npu1/insts.bin"))));
  EXPECT_TRUE(Holds(out, runs));
}

TEST_F(FastPathTest, AFloodMovesToIt) {
  int fast = 0;
  for (const Future& job : Flood(3000))
    fast += job.Wait().value().fast_path ? 1 : 0;
  EXPECT_GT(fast, 1500);
  EXPECT_TRUE(Holds(out, 3000));
}

TEST_F(FastPathTest, JobsThatNobodyWaitsForFinish) {
  const Client watcher = Client::Connect().value();
  const uint64_t before = Status().counters.jobs_completed;
  Flood(2500);
  WaitUntil([&] {
    return watcher.GetStatus().value().counters.jobs_completed == before + 2500;
  });
  EXPECT_TRUE(Holds(out, 2500));
}

TEST_F(FastPathTest, OtherJobsKeepTheirPlace) {
  const Kernel copy = Load("copy");
  std::vector<Buffer> snapshots;
  snapshots.reserve(10);
  for (int i = 0; i < 10; ++i)
    snapshots.push_back(client.Allocate<int32_t>(kWords).value());
  Future last;
  for (const Buffer& snapshot : snapshots) {
    Flood(100);
    last = copy.Submit({out, snapshot});
  }
  ASSERT_TRUE(last.Wait().ok());
  for (int i = 0; i < 10; ++i) EXPECT_TRUE(Holds(snapshots[i], 100 * (i + 1)));
}

TEST_F(FastPathTest, WaitingJobsObeyCancelsAndDeadlines) {
  int runs = RunUntilFast(add);
  const pid_t worker = Status().contexts.at(0).holder_pid;
  runs += RunUntilFast(add);
  std::vector<Future> jobs;
  {
    const Stopped stopped(worker);
    jobs = Flood(1500);
    const Future late =
        add.Submit({out, out}, {.queue_timeout = milliseconds(1)});
    // One that the ring has room for, and one behind it.
    for (const size_t index : {500, 1400}) {
      jobs[index].Cancel();
      EXPECT_TRUE(Fails(jobs[index].Wait(), StatusCode::kCancelled));
    }
    EXPECT_TRUE(Fails(late.Wait(), StatusCode::kDeadlineExceeded));
  }
  ASSERT_TRUE(jobs.back().Wait().ok());
  EXPECT_TRUE(Holds(out, runs + 1498));
}

TEST_F(FastPathTest, AnUrgentJobOvertakesTheRing) {
  const Buffer snapshot = client.Allocate<int32_t>(kWords).value();
  int runs = RunUntilFast(add);
  const pid_t worker = Status().contexts.at(0).holder_pid;
  runs += RunUntilFast(add);
  Future last;
  {
    const Stopped stopped(worker);
    last = Flood(500).back();
    (void)add.Submit({out, snapshot}, {.priority = 1});
  }
  ASSERT_TRUE(last.Wait().ok());
  EXPECT_LT(snapshot.span<int32_t>()[0], runs + 100);
  EXPECT_TRUE(Holds(out, runs + 500));
}

TEST_F(FastPathTest, EndsWithItsContext) {
  RunUntilFast(add, {.only_if_loaded = true});
  EXPECT_TRUE(add.Evict().value());
  EXPECT_TRUE(Fails(add.Run({out, out}, {.only_if_loaded = true}),
                    StatusCode::kFailedPrecondition));
  EXPECT_EQ(add.Run({out, out}).value().context, ContextUse::kReloaded);
}

TEST_F(FastPathTest, AWorkersDeathLosesOnlyWhatItClaimed) {
  const int runs = RunUntilFast(add);
  const pid_t worker = Status().contexts.at(0).holder_pid;
  const std::vector<Future> jobs = Flood(2000, {.fail_on_error = false});
  ASSERT_TRUE(jobs[100].Wait().ok());
  kill(worker, SIGKILL);
  int lost = 0;
  for (const Future& job : jobs)
    lost += job.Wait().value().state == RunState::kLost ? 1 : 0;
  EXPECT_LE(lost, 256);
  EXPECT_GE(out.span<int32_t>()[0], runs + 2000 - lost);
  EXPECT_LE(out.span<int32_t>()[0], runs + 2000);
}

TEST_F(FastPathTest, ThreadsShareIt) {
  std::vector<std::jthread> threads;
  threads.reserve(4);
  for (int n = 0; n < 4; ++n) {
    threads.emplace_back([&] {
      const Buffer buffer = client.Allocate<int32_t>(kWords).value();
      for (int i = 1; i <= 300; ++i) {
        ASSERT_TRUE(add.Run({buffer, buffer}).ok());
        ASSERT_TRUE(Holds(buffer, i));
      }
    });
  }
}

}  // namespace
}  // namespace npud::test
