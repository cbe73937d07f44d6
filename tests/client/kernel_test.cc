// Loading kernels, and what happens to their contexts.

#include <cstdlib>
#include <vector>

#include "tests/client/fixture.h"

namespace npud::test {
namespace {

using KernelTest = ClientTest;

TEST_F(KernelTest, RunsAndSaysHow) {
  const Kernel kernel = Load("add_5");
  const RunResult first = kernel.Run({in, out}).value();
  EXPECT_TRUE(Holds(out, 6));
  EXPECT_EQ(first.state, RunState::kCompleted);
  EXPECT_EQ(first.context, ContextUse::kCreated);
  EXPECT_TRUE(first.simulated);
  // The model's times for a creation and a dispatch are lower bounds.
  EXPECT_GE(first.timing.load, std::chrono::milliseconds(1));
  EXPECT_GE(first.timing.npu, std::chrono::microseconds(110));
  EXPECT_GT(first.timing.sync.count(), 0);
  EXPECT_EQ(kernel.Run({in, out}).value().context, ContextUse::kReused);
}

TEST_F(KernelTest, DescribesItself) {
  const KernelInfo info = Load("copy").info();
  EXPECT_EQ(info.name, "MLIR_AIE");
  EXPECT_EQ(info.buffer_count, 5);
  ASSERT_EQ(info.buffers.size(), 2);
  EXPECT_EQ(info.buffers[0].access, Access::kRead);
  EXPECT_EQ(info.buffers[1].index, 1);
  EXPECT_EQ(info.buffers[1].access, Access::kWrite);
  EXPECT_EQ(info.buffers[1].bytes, 4096);
}

TEST(ParametersTest, WritesAllValuesOrNone) {
  const Parameters names =
      Parameters::Load(Design("full_elf_scratchpad/npu2/params.txt")).value();
  std::vector<uint32_t> words(2);
  EXPECT_TRUE(
      names.Write({{"position", 7}, {"scale", 1.0}}, absl::MakeSpan(words))
          .ok());
  EXPECT_FALSE(
      names.Write({{"position", 8}, {"size", 1}}, absl::MakeSpan(words)).ok());
  EXPECT_EQ(words, (std::vector<uint32_t>{7, 0x3F80 << 2}));
  EXPECT_TRUE(Fails(Parameters::Load("none.txt"), StatusCode::kNotFound));
}

TEST_F(KernelTest, SendsEachFileOnce) {
  const Kernel same_instructions = Load("copy");
  const std::string stream = Contents(Design("copy/npu1/insts.bin"));
  const uint64_t before = Status().counters.artifacts_received;
  // A UUID that npud has not seen makes the bytes new.
  std::string design = Contents(Design("copy/npu1/final.xclbin"));
  design.replace(416, 8, std::to_string(10'000'000 + before));
  const Kernel first = client.LoadBytes(design, stream).value();
  EXPECT_EQ(Status().counters.artifacts_received, before + 1);
  const Client other = Client::Connect().value();
  EXPECT_TRUE(other.LoadBytes(design, stream).ok());
  EXPECT_EQ(Status().counters.artifacts_received, before + 1);
}

TEST_F(KernelTest, LoadsFromMemory) {
  const Kernel kernel =
      client
          .LoadBytes(Contents(Design("add_3/npu1/final.xclbin")),
                     Contents(Design("add_3/npu1/insts.bin")))
          .value();
  ASSERT_TRUE(kernel.Run({in, out}).ok());
  EXPECT_TRUE(Holds(out, 4));
}

TEST_F(KernelTest, RefusesBadFilesByName) {
  const auto xclbin = Design("copy/npu1/final.xclbin");
  const auto stream = Design("copy/npu1/insts.bin");
  EXPECT_TRUE(Fails(client.Load("nowhere"), StatusCode::kNotFound, "nowhere"));
  EXPECT_TRUE(Fails(client.Load(stream, xclbin), StatusCode::kInvalidArgument,
                    "insts.bin"));
  EXPECT_TRUE(Fails(client.Load(xclbin, "/dev/null"),
                    StatusCode::kInvalidArgument, "is empty"));
  EXPECT_TRUE(Fails(client.Load(Design("copy/npu2")),
                    StatusCode::kInvalidArgument, "built for npu2"));
  EXPECT_TRUE(Fails(client.LoadBytes("", ""), StatusCode::kInvalidArgument));
}

TEST_F(KernelTest, AnUnknownNameListsTheRealOnes) {
  EXPECT_TRUE(Fails(client.Load(Design("two_kernels"), {}, {.name = "\xff"}),
                    StatusCode::kInvalidArgument, "ADD_TWO"));
}

TEST_F(KernelTest, OverridesTheOpcode) {
  // The firmware takes no transaction with opcode 1.
  EXPECT_TRUE(
      Fails(Load("copy", {.opcode = 1}).Run({in, out}), StatusCode::kAborted));
  EXPECT_TRUE(Load("copy", {.opcode = 3}).Run({in, out}).ok());
}

TEST_F(KernelTest, OutnumbersSlotsAndSurvivesEviction) {
  std::vector<Kernel> kernels;
  for (int n = 0; n < 8; ++n) {
    kernels.push_back(Load("add_" + std::to_string(n)));
    ASSERT_TRUE(kernels.back().Run({in, out}).ok());
  }
  EXPECT_TRUE(Fails(kernels[0].Run({in, out}, {.only_if_loaded = true}),
                    StatusCode::kFailedPrecondition));
  EXPECT_TRUE(Holds(out, 8));
  EXPECT_EQ(kernels[0].Run({in, out}).value().context, ContextUse::kReloaded);
  EXPECT_TRUE(Holds(out, 1));
}

TEST_F(KernelTest, EvictionFollowsEarlierJobsAndDropsState) {
  const Kernel kernel = Load("accumulator");
  EXPECT_FALSE(kernel.Evict().value());
  for (int i = 0; i < 20; ++i) (void)kernel.Submit({in, out});
  EXPECT_TRUE(kernel.Evict().value());
  EXPECT_TRUE(Holds(out, 20));
  EXPECT_EQ(kernel.Run({in, out}).value().context, ContextUse::kReloaded);
  EXPECT_TRUE(Holds(out, 1));
}

TEST_F(KernelTest, AFreshContextHasNoState) {
  const Kernel kernel = Load("accumulator");
  ASSERT_TRUE(kernel.Run({in, out}).ok());
  ASSERT_TRUE(kernel.Run({in, out}, {.fresh_context = true}).ok());
  EXPECT_TRUE(Holds(out, 1));
  // On npu1, destroying one of a worker's contexts drops the others.
  EXPECT_EQ(kernel.Run({in, out}).value().context, ContextUse::kReloaded);
  EXPECT_TRUE(Holds(out, 1));
}

TEST_F(KernelTest, APinKeepsItsContextUnderPressureAndTellsOfLostState) {
  const Kernel pinned = Load("accumulator", {.pinned = true});
  EXPECT_FALSE(pinned.Run({in, out}).value().state_kept);
  EXPECT_TRUE(pinned.Run({in, out}).value().state_kept);
  EXPECT_TRUE(Holds(out, 2));
  const Client other = Client::Connect().value();
  const Buffer buffer = other.Allocate<int32_t>(kWords).value();
  for (int n = 0; n < 8; ++n) {
    const Kernel kernel =
        other.Load(Design("add_" + std::to_string(n))).value();
    ASSERT_TRUE(kernel.Run({buffer, buffer}).ok());
  }
  const RunResult result = pinned.Run({in, out}).value();
  EXPECT_EQ(result.context, ContextUse::kReused);
  EXPECT_FALSE(result.state_kept);
  EXPECT_EQ(result.warnings.size(), 1u);
  EXPECT_TRUE(Holds(out, 1));
}

TEST_F(KernelTest, DroppingAPinMakesRoomForAnother) {
  std::vector<Kernel> pins;
  pins.reserve(4);
  for (int n = 0; n < 4; ++n) {
    pins.push_back(Load("add_" + std::to_string(n), {.pinned = true}));
  }
  for (int n = 0; n < 3; ++n) ASSERT_TRUE(pins[n].Run({in, out}).ok());
  EXPECT_TRUE(
      Fails(pins[3].Run({in, out}), StatusCode::kResourceExhausted, "pin"));
  pins[0] = {};
  EXPECT_TRUE(pins[3].Run({in, out}).ok());
}

TEST_F(KernelTest, OnlyAShareGroupReusesContexts) {
  const auto visit = [](const std::string& group, bool evict) {
    const Client visitor = Client::Connect({.share_group = group}).value();
    const Kernel kernel = visitor.Load(Design("copy")).value();
    const Buffer buffer = visitor.Allocate<int32_t>(kWords).value();
    const ContextUse use = kernel.Run({buffer, buffer}).value().context;
    if (evict) kernel.Evict().value();
    return use;
  };
  EXPECT_EQ(visit("caf\xe9", false), ContextUse::kCreated);
  EXPECT_EQ(visit("", false), ContextUse::kCreated);
  EXPECT_EQ(visit("caf\xe9", true), ContextUse::kReused);
}

TEST_F(KernelTest, StatusNamesTheOwner) {
  const auto label_of = [&](const ClientOptions& options) {
    const Client owner = Client::Connect(options).value();
    const Kernel kernel = owner.Load(Design("copy")).value();
    const Buffer buffer = owner.Allocate<int32_t>(kWords).value();
    kernel.Run({buffer, buffer}).value();
    const DaemonStatus status = Status();
    EXPECT_EQ(status.budget.used, 1);
    EXPECT_EQ(status.contexts.at(0).owner.pid, getpid());
    EXPECT_EQ(status.contexts.at(0).design.size(), 64);
    kernel.Evict().value();
    return status.contexts.at(0).owner.label;
  };
  unsetenv("NPUD_LABEL");
  EXPECT_EQ(label_of({}), program_invocation_short_name);
  setenv("NPUD_LABEL", "nightly", 1);
  EXPECT_EQ(label_of({}), "nightly");
  EXPECT_EQ(label_of({.label = "a\xff\n"}), "nightly / a\\xff\\x0a");
  unsetenv("NPUD_LABEL");
  EXPECT_EQ(Status().budget.limit, 6);
  EXPECT_EQ(client.device().generation, "npu1");
  EXPECT_TRUE(client.device().simulated);
}

}  // namespace
}  // namespace npud::test
