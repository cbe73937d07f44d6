// A client whose npud stops, dies or falls silent, and comes back.

#include <fcntl.h>
#include <spawn.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <array>
#include <csignal>
#include <cstdlib>
#include <future>
#include <vector>

#include "common/os/unix_socket.h"
#include "tests/client/fixture.h"

namespace npud::test {
namespace {

using std::chrono::milliseconds;

// An npud with a device of its own.
class OwnDaemon {
 public:
  explicit OwnDaemon(const char* quota = "1GiB") : quota_(quota) { Start(); }
  ~OwnDaemon() {
    Stop(SIGKILL);
    std::filesystem::remove_all(folder_);
  }

  std::string socket() const { return folder_ + "/npud.sock"; }

  void Start() {
    const std::string path = socket();
    std::array<const char*, 14> words = {
        "npusim",    "--set",    "watchdog_ms=0", "--set",
        "open_ms=0", "--set",    "create_ms=1",   "--",
        "npud",      "--socket", path.c_str(),    "--user-buffer-bytes",
        quota_};
    if (posix_spawnp(&launcher_, words[0], nullptr, nullptr,
                     const_cast<char**>(words.data()), environ) != 0) {
      throw std::runtime_error("cannot start npusim");
    }
    absl::StatusOr<Client> probe;
    WaitUntil([&] {
      probe = Client::Connect({.socket = path});
      return probe.ok();
    });
    pid_ = probe->GetStatus().value().pid;
  }
  void Signal(int signal) const { kill(pid_, signal); }
  // SIGSTOP takes a while to reach every thread.
  void Freeze() const {
    Signal(SIGSTOP);
    const std::string tasks = "/proc/" + std::to_string(pid_) + "/task";
    for (const auto& task : std::filesystem::directory_iterator(tasks)) {
      WaitUntil([&] {
        const std::string stat = Contents(task.path() / "stat");
        return stat.empty() || stat.find(") T ") != std::string::npos;
      });
    }
  }
  void Stop(int signal) {
    if (pid_ == 0) return;
    Signal(signal);
    waitpid(launcher_, nullptr, 0);
    pid_ = 0;
  }
  void Restart(int signal) {
    Stop(signal);
    Start();
  }

 private:
  const char* const quota_;
  // Not TempDir(), which may be too deep for a socket's path.
  const std::string folder_ = [] {
    std::string name = "/tmp/npud-test-XXXXXX";
    return mkdtemp(name.data()) != nullptr ? name : "";
  }();
  pid_t launcher_ = 0;
  pid_t pid_ = 0;
};

class RestartTest : public testing::Test {
 protected:
  Client Connect(milliseconds reconnect_timeout = std::chrono::minutes(2)) {
    return Client::Connect({.socket = daemon.socket(),
                            .reconnect_timeout = reconnect_timeout})
        .value();
  }
  Kernel Load(const std::string& name, const KernelOptions& options = {}) {
    return client.Load(Design(name), {}, options).value();
  }
  Buffer Allocate() { return client.Allocate<int32_t>(kWords).value(); }

  // Returns once a run that never ends has reached its worker.
  Future Hang(const RunOptions& options = {}) {
    const Buffer buffer = Allocate();
    Future hung = Load("hang").Submit({buffer, buffer}, options);
    WaitUntil([&] {
      const auto contexts = client.GetStatus().value().contexts;
      worker = contexts.empty() ? 0 : contexts.back().holder_pid;
      return !contexts.empty() && contexts.back().state == "busy";
    });
    return hung;
  }

  OwnDaemon daemon;
  Client client = Connect();
  const Kernel add = Load("add_1");
  const Buffer out = Allocate();
  pid_t worker = 0;
};

TEST_F(RestartTest, HandlesAndBuffersOutlastIt) {
  const std::string file = testing::TempDir() + "/gone.xclbin";
  std::filesystem::copy_file(Design("add_7/npu2/final.xclbin"), file);
  const Kernel kernel =
      client.Load(file, Design("add_7/npu2/insts.bin")).value();
  std::filesystem::remove(file);
  Fill(out, 100);
  ASSERT_TRUE(kernel.Run({out, out}).ok());
  for (const int signal : {SIGTERM, SIGKILL}) {
    daemon.Restart(signal);
    EXPECT_EQ(kernel.Run({out, out}).value().context, ContextUse::kReloaded);
  }
  EXPECT_TRUE(Holds(out, 121));
  EXPECT_EQ(add.Run({out, out}).value().context, ContextUse::kCreated);
}

TEST_F(RestartTest, EveryCallWaitsForTheNextDaemon) {
  daemon.Stop(SIGKILL);
  std::array calls = {
      std::async(std::launch::async,
                 [&] { return client.Allocate(4).status(); }),
      std::async(std::launch::async,
                 [&] { return client.Load(Design("copy")).status(); }),
      std::async(std::launch::async,
                 [&] { return client.GetStatus().status(); }),
      std::async(std::launch::async, [&] { return add.Evict().status(); }),
      std::async(std::launch::async,
                 [&] { return add.Run({out, out}).status(); })};
  daemon.Start();
  for (auto& call : calls) EXPECT_EQ(call.get(), absl::OkStatus());
  EXPECT_TRUE(Holds(out, 1));
}

TEST_F(RestartTest, AStartedJobIsLostAndQueuedOnesGoOnInOrder) {
  const Buffer snapshot = Allocate();
  const Kernel copy = Load("copy");
  const Future hung = Hang({.fail_on_error = false});
  (void)add.Submit({out, out});
  (void)copy.Submit({out, snapshot});
  const Future last = add.Submit({out, out});
  daemon.Stop(SIGKILL);
  EXPECT_EQ(hung.Wait().value().state, RunState::kLost);
  // By then, its worker has let go of the buffers.
  EXPECT_EQ(Contents("/proc/" + std::to_string(worker) + "/maps"), "");
  EXPECT_FALSE(last.WaitFor(milliseconds(0)));
  daemon.Start();
  ASSERT_EQ(last.Wait().status(), absl::OkStatus());
  EXPECT_TRUE(Holds(snapshot, 1));
  EXPECT_TRUE(Holds(out, 2));
}

TEST_F(RestartTest, StoppingUnderLoadFailsNothing) {
  std::vector<Future> jobs(6000);
  for (Future& job : jobs) job = add.Submit({out, out});
  ASSERT_TRUE(jobs[50].Wait().ok());
  daemon.Restart(SIGTERM);
  for (const Future& job : jobs)
    ASSERT_EQ(job.Wait().status(), absl::OkStatus());
  EXPECT_TRUE(Holds(out, 6000));
}

TEST_F(RestartTest, DyingUnderLoadRepeatsNothing) {
  for (const bool fast_path : {true, false}) {
    client =
        Client::Connect({.socket = daemon.socket(), .fast_path = fast_path})
            .value();
    const Kernel kernel = Load("add_1");
    std::vector<Buffer> buffers(fast_path ? 1 : 300);
    for (Buffer& buffer : buffers) buffer = Allocate();
    std::vector<Future> jobs(fast_path ? 6000 : 300);
    for (size_t i = 0; i < jobs.size(); ++i) {
      const Buffer& buffer = buffers[i % buffers.size()];
      jobs[i] = kernel.Submit({buffer, buffer});
    }
    ASSERT_TRUE(jobs[50].Wait().ok());
    daemon.Restart(SIGKILL);
    size_t lost = 0;
    for (const Future& job : jobs) {
      if (job.Wait().ok()) continue;
      EXPECT_TRUE(Fails(job.Wait(), StatusCode::kAborted, "may not have run"));
      ++lost;
    }
    size_t runs = 0;
    for (const Buffer& buffer : buffers) runs += buffer.span<int32_t>()[0];
    EXPECT_LT(lost, jobs.size() / 10);
    EXPECT_GE(runs, jobs.size() - lost);
    EXPECT_LE(runs, jobs.size());
  }
}

TEST_F(RestartTest, DeadlinesAndCancelsNeedNoDaemon) {
  daemon.Stop(SIGKILL);
  const Future late =
      add.Submit({out, out}, {.queue_timeout = milliseconds(5)});
  const Future unwanted = add.Submit({out, out});
  const Future patient = add.Submit({out, out});
  unwanted.Cancel();
  EXPECT_TRUE(Fails(unwanted.Wait(), StatusCode::kCancelled));
  EXPECT_TRUE(Fails(late.Wait(), StatusCode::kDeadlineExceeded));
  daemon.Start();
  EXPECT_TRUE(patient.Wait().ok());
  EXPECT_TRUE(Holds(out, 1));
}

TEST_F(RestartTest, APinSaysThatItsStateIsLost) {
  const Kernel pinned = Load("accumulator", {.pinned = true});
  const Kernel sibling = Load("accumulator", {.pinned = true});
  const Kernel unused = Load("copy", {.pinned = true});
  ASSERT_TRUE(pinned.Run({out, out}).ok());
  daemon.Restart(SIGTERM);
  EXPECT_TRUE(
      Fails(pinned.Run({out, out}), StatusCode::kDataLoss, "state lost"));
  EXPECT_TRUE(Fails(sibling.Run({out, out}), StatusCode::kDataLoss));
  EXPECT_TRUE(unused.Run({out, out}).ok());
  EXPECT_FALSE(pinned.Evict().value());
  EXPECT_TRUE(pinned.Run({out, out}).ok());
}

TEST_F(RestartTest, OnlyIfLoadedKeepsItsMeaning) {
  const RunOptions options = {.only_if_loaded = true};
  ASSERT_TRUE(add.Run({out, out}, options).ok());
  daemon.Restart(SIGKILL);
  EXPECT_TRUE(
      Fails(add.Run({out, out}, options), StatusCode::kFailedPrecondition));
  ASSERT_TRUE(add.Run({out, out}).ok());
  EXPECT_TRUE(add.Run({out, out}, options).ok());
}

TEST_F(RestartTest, AContextThatAnotherKernelBroughtBackIsNotTheOldOne) {
  const Kernel other = Load("add_1");
  ASSERT_TRUE(add.Run({out, out}).ok());
  daemon.Restart(SIGTERM);
  ASSERT_EQ(other.Run({out, out}).value().context, ContextUse::kCreated);
  EXPECT_TRUE(Fails(add.Run({out, out}, {.only_if_loaded = true}),
                    StatusCode::kFailedPrecondition));
  EXPECT_EQ(add.Run({out, out}).value().context, ContextUse::kReloaded);
  EXPECT_EQ(add.Run({out, out}).value().context, ContextUse::kReused);
}

using SilenceTest = RestartTest;

TEST_F(SilenceTest, QueueTimeoutsHoldAndTheJobsNeverRun) {
  ASSERT_TRUE(add.Run({out, out}).ok());
  // Not a repeat, which might expire before it is sent.
  const RunOptions options = {.queue_timeout = milliseconds(50),
                              .run_timeout = milliseconds(1000)};
  // Both hold up whoever sends them: a release, and a job that fills the
  // socket.
  Buffer dropped = Allocate();
  const Kernel large = add.WithInstructions(std::string(16 << 20, '\0'));
  daemon.Freeze();
  const auto start = std::chrono::steady_clock::now();
  dropped = {};
  const Future small = add.Submit({out, out}, options);
  EXPECT_TRUE(
      Fails(large.Run({out, out}, options), StatusCode::kDeadlineExceeded));
  EXPECT_TRUE(
      Fails(small.Wait(), StatusCode::kDeadlineExceeded, "does not answer"));
  EXPECT_LT(std::chrono::steady_clock::now() - start,
            ClientOptions().answer_timeout / 2);
  daemon.Signal(SIGCONT);
  ASSERT_EQ(add.Run({out, out}).status(), absl::OkStatus());
  EXPECT_TRUE(Holds(out, 2));
}

TEST_F(SilenceTest, OtherCallsEndAfterTheAnswerTimeout) {
  client = Client::Connect(
               {.socket = daemon.socket(), .answer_timeout = milliseconds(500)})
               .value();
  const Kernel kernel = Load("add_1");
  const Buffer buffer = Allocate();
  ASSERT_TRUE(kernel.Run({buffer, buffer}).ok());
  ASSERT_TRUE(kernel.Evict().value());
  daemon.Freeze();
  const StatusCode silent = StatusCode::kUnavailable;
  EXPECT_TRUE(Fails(client.Load(Design("copy")), silent, "no answer"));
  EXPECT_TRUE(Fails(client.Allocate(4), silent, "no answer"));
  EXPECT_TRUE(Fails(client.GetStatus(), silent, "no answer"));
  EXPECT_TRUE(Fails(kernel.Evict(), silent, "no answer"));
  // Evict first waits for this.
  const Future patient = kernel.Submit({buffer, buffer});
  EXPECT_TRUE(Fails(kernel.Evict(), silent, "no answer"));
  daemon.Signal(SIGCONT);
  EXPECT_EQ(patient.Wait().status(), absl::OkStatus());
  EXPECT_TRUE(Holds(buffer, 2));
}

TEST(QuotaTest, ADroppedBufferMakesRoomForTheNext) {
  const OwnDaemon daemon("16MiB");
  const Client client = Client::Connect({.socket = daemon.socket()}).value();
  const Kernel add = client.Load(Design("add_1")).value();
  for (int round = 0; round < 50; ++round) {
    const absl::StatusOr<Buffer> buffer = client.Allocate(12 << 20);
    ASSERT_EQ(buffer.status(), absl::OkStatus()) << "round " << round;
    // Enough repeats to open a ring.
    for (int run = 0; run < 5; ++run) {
      ASSERT_EQ(add.Run({*buffer, *buffer}).status(), absl::OkStatus());
    }
  }
}

TEST_F(RestartTest, GivesUpInTimeAndRecoversLater) {
  for (const milliseconds timeout : {milliseconds(0), milliseconds(50)}) {
    client = Connect(timeout);
    const Kernel kernel = Load("add_1");
    const Buffer kept = Allocate();
    const Future hung = Hang();
    const Future queued = kernel.Submit({kept, kept});
    daemon.Stop(SIGKILL);
    const StatusCode gone = StatusCode::kUnavailable;
    const std::string path = daemon.socket();
    EXPECT_TRUE(Fails(hung.Wait(), StatusCode::kAborted, "may not have run"));
    EXPECT_TRUE(Fails(queued.Wait(), gone, path));
    EXPECT_TRUE(Fails(kernel.Run({kept, kept}), gone, path));
    EXPECT_TRUE(Fails(kernel.Evict(), gone, path));
    EXPECT_TRUE(Fails(client.Load(Design("copy")), gone, path));
    EXPECT_TRUE(Fails(client.GetStatus(), gone, path));
    EXPECT_TRUE(Fails(client.Allocate(4), gone, path));
    EXPECT_TRUE(Holds(kept, 0));
    daemon.Start();
    EXPECT_EQ(kernel.Run({kept, kept}).ok(), timeout.count() > 0);
  }
}

TEST_F(RestartTest, ClosingInterruptsASlowHello) {
  daemon.Stop(SIGKILL);
  // As under systemd, which keeps the socket open while npud is away.
  const UniqueFd listener = ListenUnix(daemon.socket(), SOCK_STREAM).value();
  const Future job = add.Submit({out, out});
  UniqueFd accepted;
  WaitUntil([&] {
    accepted =
        UniqueFd(accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC));
    return accepted.valid();
  });
  client.Close();
  ASSERT_TRUE(job.WaitFor(milliseconds(0)));
  EXPECT_TRUE(Fails(job.Wait(), StatusCode::kAborted, "closed"));
}

TEST_F(RestartTest, BuffersOutnumberTheDescriptorLimit) {
  rlimit before;
  ASSERT_EQ(getrlimit(RLIMIT_NOFILE, &before), 0);
  const rlimit low = {128, before.rlim_max};
  ASSERT_EQ(setrlimit(RLIMIT_NOFILE, &low), 0);
  std::vector<Buffer> parts(300);
  for (Buffer& part : parts)
    part = client.Allocate(8192).value().SubBuffer(4096, 4096).value();
  rlimit after;
  getrlimit(RLIMIT_NOFILE, &after);
  EXPECT_EQ(after.rlim_cur, low.rlim_cur);
  EXPECT_TRUE(UniqueFd(open("/dev/null", O_RDONLY)).valid());
  setrlimit(RLIMIT_NOFILE, &before);
  Fill(parts.back(), 41);
  daemon.Restart(SIGKILL);
  ASSERT_EQ(add.Run({parts.back(), parts.front()}).status(), absl::OkStatus());
  EXPECT_TRUE(Holds(parts.front(), 42));
}

// A hard limit cannot be raised again, so this takes a process of its own.
TEST(RestartDeathTest, BuffersOutnumberTheHardLimitToo) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto scenario = [] {
    OwnDaemon daemon;
    const rlimit low = {128, 128};
    setrlimit(RLIMIT_NOFILE, &low);
    const Client client = Client::Connect({.socket = daemon.socket()}).value();
    const Kernel add = client.Load(Design("add_1")).value();
    std::vector<Buffer> buffers(300);
    for (Buffer& buffer : buffers) buffer = client.Allocate(8192).value();
    const Buffer whole = buffers.back();
    const Buffer part = whole.SubBuffer(0, 4096).value();
    Fill(whole, 41);
    daemon.Restart(SIGKILL);
    return add.Run({part, part}).ok() && Holds(part, 42) &&
           UniqueFd(open("/dev/null", O_RDONLY)).valid();
  };
  EXPECT_EXIT(_exit(scenario() ? 0 : 1), testing::ExitedWithCode(0), "");
}

}  // namespace
}  // namespace npud::test
