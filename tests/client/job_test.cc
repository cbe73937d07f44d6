// Buffers, arguments, chains and the queue.

#include <csignal>
#include <vector>

#include "tests/client/fixture.h"

namespace npud::test {
namespace {

using std::chrono::milliseconds;

class JobTest : public ClientTest {
 protected:
  // Starts a job that holds up this client's queue until its worker gets
  // SIGCONT.
  Future Block() {
    const Kernel copy = Load("copy");
    EXPECT_TRUE(copy.Run({in, in}).ok());
    kill(Worker(), SIGSTOP);
    Future held = copy.Submit({in, in});
    WaitUntil([&] { return Status().contexts.at(0).state == "busy"; });
    return held;
  }

  pid_t Worker() { return Status().contexts.at(0).holder_pid; }
};

TEST_F(JobTest, BuffersPassBetweenDesignsAndOutliveThem) {
  ASSERT_TRUE(Load("add_2").Run({in, out}).ok());
  ASSERT_TRUE(Load("add_7").Run({out, in}).ok());
  EXPECT_TRUE(Holds(in, 10));
}

TEST_F(JobTest, SubBuffersNestAndTouchNothingElse) {
  const Buffer arena = client.Allocate(3 * 4096 + 64).value();
  const Buffer tail = arena.SubBuffer(64, 3 * 4096).value();
  const auto part = [&](size_t n) {
    return tail.SubBuffer(n * 4096, 4096).value();
  };
  EXPECT_EQ(part(1).data(), arena.data() + 64 + 4096);
  Fill(part(2), 4);
  ASSERT_TRUE(Load("add_1").Run({part(2), part(1)}).ok());
  EXPECT_TRUE(Holds(part(0), 0));
  EXPECT_TRUE(Holds(part(1), 5));
  EXPECT_TRUE(Holds(part(2), 4));
}

TEST_F(JobTest, RefusesImpossibleBuffers) {
  EXPECT_TRUE(Fails(client.Allocate(0), StatusCode::kInvalidArgument));
  EXPECT_TRUE(Fails(client.Allocate<double>(SIZE_MAX / 8 + 2),
                    StatusCode::kResourceExhausted));
  EXPECT_TRUE(Fails(client.Allocate(size_t{1} << 50),
                    StatusCode::kResourceExhausted, "GiB"));
  EXPECT_TRUE(Fails(in.SubBuffer(4096, 1), StatusCode::kInvalidArgument));
  EXPECT_TRUE(Fails(in.SubBuffer(8, SIZE_MAX), StatusCode::kInvalidArgument));
  EXPECT_TRUE(Fails(in.SubBuffer(0, 0), StatusCode::kInvalidArgument));
}

TEST_F(JobTest, DroppedBuffersLeaveTheQuota) {
  // Untouched pages cost nothing, and two of these pass the quota.
  for (int i = 0; i < 200; ++i) {
    ASSERT_EQ(client.Allocate(size_t{9} << 30).status(), absl::OkStatus()) << i;
  }
}

TEST_F(JobTest, LeavesGaps) {
  ASSERT_TRUE(Load("dpu_1x4").Run({in, {}, out}).ok());
  EXPECT_TRUE(Holds(out, 1));
}

TEST_F(JobTest, RefusesBadArguments) {
  const Kernel kernel = Load("copy");
  const Client other = Client::Connect().value();
  const StatusCode bad = StatusCode::kInvalidArgument;
  EXPECT_TRUE(Fails(kernel.Run({in}), bad, "buffer 1"));
  EXPECT_TRUE(
      Fails(kernel.Run({in, out.SubBuffer(0, 4092).value()}), bad, "4092"));
  EXPECT_TRUE(Fails(kernel.Run({in, out, in, in, in, in}), bad, "declares 5"));
  EXPECT_TRUE(Fails(kernel.Run({in, other.Allocate(4096).value()}), bad,
                    "another client"));
  EXPECT_TRUE(Fails(other.RunChain({{kernel, {}}}), bad, "this client"));
  EXPECT_TRUE(Fails(kernel.Run({in, out}, {.priority = 3}), bad, "priority"));
  EXPECT_TRUE(Fails(kernel.Run({in, out}, {.run_timeout = milliseconds(-1)}),
                    bad, "negative"));
  EXPECT_TRUE(Fails(Kernel().Run({in, out}), bad));
  EXPECT_TRUE(Fails(Future().Wait(), bad));
  EXPECT_TRUE(Fails(client.RunChain({}), bad));
  EXPECT_TRUE(kernel.Run({in, out}).ok());
}

TEST_F(JobTest, PreflightCanBeTurnedOff) {
  // What lies past this part is still the caller's own memory.
  const Buffer part = in.SubBuffer(0, 4092).value();
  EXPECT_TRUE(Load("copy").Run({part, out}, {.preflight = false}).ok());
  EXPECT_TRUE(Load("copy", {.preflight = false}).Run({part, out}).ok());
}

TEST_F(JobTest, FlushesOnlyWhatIsSaidToBeDirty) {
  const Kernel kernel = Load("copy");
  ASSERT_TRUE(kernel.Run({in, out}).ok());
  Fill(in, 2);
  ASSERT_TRUE(kernel.Run({Unchanged(in, Access::kRead), out}).ok());
  EXPECT_TRUE(Holds(out, 1));
  const std::vector<Range> second_half = {{2048, 2048}};
  ASSERT_TRUE(kernel.Run({{in, Access::kRead, second_half}, out}).ok());
  EXPECT_TRUE(Holds(out.SubBuffer(0, 2048).value(), 1));
  EXPECT_TRUE(Holds(out.SubBuffer(2048, 2048).value(), 2));
  ASSERT_TRUE(kernel.Run({in, out}).ok());
  EXPECT_TRUE(Holds(out, 2));
}

TEST_F(JobTest, AChainFeedsOneKernelFromAnother) {
  const Kernel one = Load("two_kernels", {.name = "ADD_ONE"});
  const Kernel two = Load("two_kernels", {.name = "ADD_TWO"});
  const std::vector<Step> chain = {{one, {in, out}}, {two, {out, in}}};
  ASSERT_TRUE(client.RunChain(chain).ok());
  EXPECT_TRUE(Holds(in, 4));
  ASSERT_TRUE(client.SubmitChain(chain).Wait().ok());
  EXPECT_TRUE(Holds(in, 7));
  ASSERT_TRUE(
      client.RunChain({{one, {in, out}}, {Load("copy"), {out, in}}}).ok());
  EXPECT_TRUE(Holds(in, 8));
}

TEST_F(JobTest, BringsItsOwnInstructions) {
  const Kernel bare = client.Load(Design("add_4/npu1/final.xclbin")).value();
  EXPECT_TRUE(Fails(bare.Run({in, out}), StatusCode::kInvalidArgument,
                    "no instructions"));
  const Kernel to_1 =
      bare.WithInstructions(Contents(Design("copy/npu1/insts.bin")));
  const Kernel to_2 =
      bare.WithInstructions(Contents(Design("dpu_1x4/npu1/insts.bin")));
  ASSERT_TRUE(to_1.Run({in, out}).ok());
  ASSERT_TRUE(to_2.Submit({out, {}, in}).Wait().ok());
  EXPECT_TRUE(Holds(in, 9));
  const uint64_t received = Status().counters.artifacts_received;
  EXPECT_EQ(to_1.Run({in, out}).value().context, ContextUse::kReused);
  EXPECT_TRUE(Holds(out, 13));
  EXPECT_EQ(Status().counters.artifacts_received, received);
}

TEST_F(JobTest, ResendsInstructionsThatNpudDidNotKeep) {
  const Kernel kernel = Load("copy").WithInstructions(
      Contents(Design("transpose/npu1/insts.bin")));
  // Refused before npud looks at them, so they are only believed to be there.
  ASSERT_FALSE(kernel.Run({in, out}, {.priority = 3}).ok());
  ASSERT_EQ(kernel.Run({in, out}).status(), absl::OkStatus());
  EXPECT_TRUE(Holds(out, 1));
}

TEST_F(JobTest, JobsRunInOrderAndKeepWhatTheyUse) {
  Future last;
  {
    const Kernel add = Load("add_1");
    const Buffer scratch = client.Allocate<int32_t>(kWords).value();
    for (int i = 0; i < 200; ++i) {
      (void)add.Submit({out, scratch});
      last = add.Submit({scratch, out});
    }
  }
  ASSERT_TRUE(last.Wait().ok());
  EXPECT_TRUE(Holds(out, 400));
}

TEST_F(JobTest, QueuedJobsObeyCancelsDeadlinesAndPriorities) {
  const Kernel sum = Load("accumulator");
  const Buffer urgent_out = client.Allocate<int32_t>(kWords).value();
  const Future held = Block();
  const Future low = sum.Submit({in, out}, {.priority = -2});
  const Future urgent = sum.Submit({in, urgent_out}, {.priority = 2});
  const Future late = sum.Submit({in, in}, {.queue_timeout = milliseconds(1)});
  const Future unwanted = sum.Submit({in, in});
  held.Cancel();
  unwanted.Cancel();
  EXPECT_TRUE(Fails(unwanted.Wait(), StatusCode::kCancelled));
  EXPECT_TRUE(Fails(late.Wait(), StatusCode::kDeadlineExceeded));
  EXPECT_FALSE(held.WaitFor(milliseconds(1)));
  kill(Worker(), SIGCONT);
  EXPECT_TRUE(held.Wait().ok());
  ASSERT_TRUE(low.WaitFor(std::chrono::nanoseconds::max()));
  ASSERT_TRUE(low.Wait().ok() && urgent.Wait().ok());
  EXPECT_TRUE(Holds(urgent_out, 1));
  EXPECT_TRUE(Holds(out, 2));
}

TEST_F(JobTest, AFailedRunIsAnErrorUnlessAllowed) {
  const Kernel hang = Load("hang");
  RunOptions options = {.run_timeout = milliseconds(20)};
  EXPECT_TRUE(Fails(hang.Run({in, out}, options), StatusCode::kAborted));
  options.fail_on_error = false;
  const RunResult result = hang.Run({in, out}, options).value();
  EXPECT_STREQ(ToString(result.state), "timeout");
  EXPECT_NE(result.detail, "");
  EXPECT_EQ(result.blame, Blame::kCertain);
}

TEST_F(JobTest, ALostPinSaysSo) {
  const Kernel pinned = Load("accumulator", {.pinned = true});
  ASSERT_TRUE(pinned.Run({in, out}).ok());
  kill(Worker(), SIGKILL);
  WaitUntil([&] { return Status().contexts.empty(); });
  EXPECT_TRUE(
      Fails(pinned.Run({in, out}), StatusCode::kDataLoss, "state lost"));
  ASSERT_TRUE(pinned.Evict().ok());
  EXPECT_TRUE(pinned.Run({in, out}).ok());
}

TEST_F(JobTest, ThreadsShareOneClient) {
  const Kernel shared = Load("add_1");
  std::vector<std::jthread> threads;
  threads.reserve(8);
  for (int n = 0; n < 8; ++n) {
    threads.emplace_back([&, n] {
      for (int round = 0; round < 10; ++round) {
        const Buffer buffer = client.Allocate<int32_t>(kWords).value();
        const Future first = shared.Submit({buffer, buffer});
        EXPECT_TRUE(
            Load("add_" + std::to_string(n % 4)).Run({buffer, buffer}).ok());
        EXPECT_TRUE(first.Wait().ok());
        EXPECT_TRUE(Holds(buffer, 1 + n % 4));
      }
    });
  }
}

TEST_F(JobTest, WritesATraceAsHexLines) {
  in.span<uint32_t>()[1] = 0xfefe0a0b;
  in.span<uint32_t>()[2] = 0;
  ASSERT_TRUE(Load("copy").Run({in, out}).ok());
  const std::string path = testing::TempDir() + "/trace.txt";
  ASSERT_TRUE(WriteTrace(out.SubBuffer(0, 12).value(), path).ok());
  EXPECT_EQ(Contents(path), "00000001\nfefe0a0b\n00000000\n");
  EXPECT_FALSE(WriteTrace(out, path + "/below").ok());
}

}  // namespace
}  // namespace npud::test
