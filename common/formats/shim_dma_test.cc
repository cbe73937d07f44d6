#include "common/formats/shim_dma.h"

#include <algorithm>
#include <map>
#include <random>
#include <utility>
#include <vector>

#include "common/formats/analyzer.h"
#include "common/formats/testing/checks.h"
#include "common/formats/testing/streams.h"
#include "gtest/gtest.h"

namespace npud::formats {
namespace {

using End = WalkResult::End;
using enum Direction;

std::vector<ShimTransfer> Transfers(const TransactionBuilder& builder) {
  std::vector<ShimTransfer> transfers;
  const WalkResult result = WalkTransaction(
      builder.Build(), [&](const ShimTransfer& t) { transfers.push_back(t); });
  EXPECT_EQ(result.end, End::kComplete) << result.detail;
  return transfers;
}

WalkResult Walk(const std::string& stream) {
  return WalkTransaction(stream, [](const ShimTransfer&) {});
}

TEST(ShimDmaTest, ReportsEveryFieldInBothVersions) {
  const DescriptorSpec spec = {.column = 3,
                               .id = 9,
                               .geometry = {.length = 7},
                               .address = 0x7F12'8000'0040};
  for (const bool compact : {false, true}) {
    const auto transfers = Transfers(TransactionBuilder({.compact = compact})
                                         .Describe(spec)
                                         .Patch(spec, 4, uint64_t{5} << 32)
                                         .Start(spec, kWrite, 255, 1));
    ASSERT_EQ(transfers.size(), 1);
    const ShimTransfer& t = transfers[0];
    EXPECT_EQ(t.direction, kWrite);
    EXPECT_EQ(t.column, 3);
    EXPECT_EQ(t.channel, 1);
    EXPECT_EQ(t.descriptor, 9);
    EXPECT_EQ(t.written_at, compact ? 28 : 32);
    EXPECT_EQ(t.buffer, 4);
    EXPECT_EQ(t.offset, uint64_t{5} << 32);
    EXPECT_EQ(t.address, spec.address);
    EXPECT_EQ(t.geometry.length, 7);
    EXPECT_EQ(t.executions, 256);
  }
}

TEST(ShimDmaTest, FollowsAChainOnceAroundItsLoop) {
  const DescriptorSpec a = {.id = 0, .geometry = {.length = 1}, .next = 1};
  const DescriptorSpec b = {.id = 1, .geometry = {.length = 2}, .next = 0};
  Words both = a.Encode();
  for (const uint32_t word : b.Encode()) both.push_back(word);
  const auto transfers = Transfers(
      TransactionBuilder().BlockWrite(a.Register(), both).Start(b, kRead));
  ASSERT_EQ(transfers.size(), 2);
  EXPECT_EQ(transfers[0].geometry.length, 2);
  EXPECT_EQ(transfers[1].geometry.length, 1);
}

TEST(ShimDmaTest, APatchLastsUntilTheAddressIsWrittenAgain) {
  const DescriptorSpec spec = {.geometry = {.length = 0x100}};
  const auto transfers = Transfers(TransactionBuilder()
                                       .Describe(spec)
                                       .Patch(spec, 1)
                                       .MaskWrite(spec.Register(0), 0xFFF, 0xF)
                                       .Start(spec, kRead)
                                       .Write(spec.Register(1), 0)
                                       .Start(spec, kRead));
  ASSERT_EQ(transfers.size(), 2);
  EXPECT_EQ(transfers[0].buffer, 1);
  EXPECT_EQ(transfers[0].geometry.length, 0x10F);
  EXPECT_EQ(transfers[1].buffer, std::nullopt);
}

TEST(ShimDmaTest, IgnoresTheSameRegistersInOtherRows) {
  EXPECT_TRUE(
      Transfers(TransactionBuilder().Write(2 << 20 | 0x1D214, 0)).empty());
}

TEST(ShimDmaTest, StepsOverEveryKnownOperation) {
  TransactionBuilder builder;
  for (const Words& op : std::vector<Words>{{3, 0, 0, 0, 0, 0, 32, 0},
                                            {4, 0, 0, 0, 0, 0, 32, 0},
                                            {7, 0, 0, 0, 0, 0, 28},
                                            {5},
                                            {0x306},
                                            {8, 0, 0, 0},
                                            {9, 0},
                                            {10, 0, 0, 0},
                                            {11, 0},
                                            {13},
                                            {128, 16, 0, 0},
                                            {131, 12, 0}}) {
    builder.Operation(op);
  }
  EXPECT_EQ(Transfers(builder.Transfer(0, kRead, 4)).size(), 1);
  const WalkResult result = Walk(builder.Build());
  EXPECT_TRUE(result.loads_pdi);
  EXPECT_EQ(result.skipped_opcode, std::nullopt);
}

TEST(ShimDmaTest, StopsAtImpossibleLengths) {
  for (const uint32_t length : {0U, 4U, 10U, 16U, 0xFFFFFFFCU}) {
    const WalkResult result =
        Walk(TransactionBuilder().Operation({128, length, 0}).Build());
    EXPECT_EQ(result.end, End::kDamaged) << length;
    EXPECT_TRUE(Says(result.detail, {"opcode 128 at byte 16"}));
  }
}

TEST(ShimDmaTest, NoticesAWrongOperationCount) {
  for (const uint32_t count : {0U, 5U, 7U, UINT32_MAX}) {
    EXPECT_EQ(Walk(WithWord(SampleTransaction().Build(), 8, count)).end,
              End::kDamaged);
  }
}

TEST(ShimDmaTest, JoinsAdjacentRunsAndStopsWhenTold) {
  using Runs = std::vector<std::pair<uint64_t, uint64_t>>;
  const ShimTransfer transfer = {
      .geometry = {
          .length = 24, .wrap0 = 4, .wrap1 = 2, .stride1 = 4, .stride2 = 100}};
  Runs runs;
  ForEachRun(transfer, [&runs](uint64_t offset, uint64_t bytes) {
    runs.emplace_back(offset, bytes);
    return runs.size() < 2;
  });
  EXPECT_EQ(runs, (Runs{{0, 32}, {400, 32}}));
}

TEST(ShimDmaTest, TheLargestDescriptorDoesNotOverflow) {
  constexpr uint32_t kStride = 1 << 20;
  const ShimTransfer transfer = {.geometry = {.length = UINT32_MAX,
                                              .stride0 = kStride,
                                              .iterations = 64,
                                              .iteration_stride = kStride},
                                 .executions = 256};
  EXPECT_EQ(Extent(transfer),
            4 * ((uint64_t{UINT32_MAX} - 1 + 63) * kStride + 1));
}

// A DMA engine as counters, with no division and no shortcut. It returns each
// word's position, and leaves `g` as the next task finds it.
std::vector<uint64_t> BruteForce(Geometry& g, uint32_t executions) {
  std::vector<uint64_t> positions;
  for (uint32_t execution = 0; execution < executions; ++execution) {
    uint64_t x = 0;
    uint64_t y = 0;
    uint64_t z = 0;
    for (uint32_t n = 0; n < g.length; ++n) {
      positions.push_back(x * g.stride0 + y * g.stride1 + z * g.stride2 +
                          uint64_t{g.iteration} * g.iteration_stride);
      if (++x != g.wrap0) continue;
      x = 0;
      if (++y != g.wrap1) continue;
      y = 0;
      ++z;
    }
    if (++g.iteration == g.iterations) g.iteration = 0;
  }
  return positions;
}

class RandomTest : public testing::Test {
 protected:
  uint32_t Below(uint32_t limit) { return random_() % limit; }

  uint32_t Stride() {
    constexpr uint32_t kLimits[] = {1, 8, 64, 1 << 20};
    return 1 + Below(kLimits[Below(4)]);
  }

  Geometry RandomGeometry() {
    const uint32_t iterations = Below(2) ? 1 : 1 + Below(Below(2) ? 5 : 64);
    return {.length = 1 + Below(80),
            .wrap0 = Below(8),
            .stride0 = Stride(),
            .wrap1 = Below(6),
            .stride1 = Stride(),
            .stride2 = Stride(),
            .iteration = Below(iterations),
            .iterations = iterations,
            .iteration_stride = Stride()};
  }

 private:
  std::mt19937 random_{20260101};
};

TEST_F(RandomTest, RunsAndExtentsMatchBruteForce) {
  for (int round = 0; round < 10000; ++round) {
    Geometry geometry = RandomGeometry();
    const ShimTransfer transfer = {.geometry = geometry,
                                   .executions = 1 + Below(6)};
    const auto expected = BruteForce(geometry, transfer.executions);
    std::vector<uint64_t> positions;
    ForEachRun(transfer, [&positions](uint64_t offset, uint64_t bytes) {
      for (uint64_t at = offset; at < offset + bytes; at += 4) {
        positions.push_back(at / 4);
      }
      return true;
    });
    ASSERT_EQ(positions, expected) << "round " << round;
    ASSERT_EQ(Extent(transfer), 4 * (std::ranges::max(expected) + 1))
        << "round " << round;
  }
}

// Whole streams: descriptors are reused, chained, and started more than once.
TEST_F(RandomTest, AnalysisMatchesBruteForce) {
  constexpr uint32_t kIds = 4;
  struct Bound {
    DescriptorSpec spec;
    uint32_t buffer = 0;
    uint64_t offset = 0;
  };
  for (int round = 0; round < 1000; ++round) {
    TransactionBuilder builder({.compact = Below(2) == 0});
    std::map<std::pair<uint32_t, uint32_t>, Bound> shim;
    const auto describe = [&](uint32_t column, uint32_t id) {
      Bound& bound = shim[{column, id}];
      bound = {{column, id, RandomGeometry()}, Below(7), 4 * Below(1000)};
      if (id + 1 < kIds && Below(3) == 0) bound.spec.next = id + 1;
      builder.Describe(bound.spec)
          .Patch(bound.spec, bound.buffer,
                 bound.offset + (bound.buffer >= 5 ? kHostAddressShift : 0));
    };
    for (uint32_t i = 0; i < 2 * kIds; ++i) describe(i / kIds, i % kIds);

    std::map<uint32_t, BufferUse> uses;
    for (int task = 0; task < 8; ++task) {
      const uint32_t column = Below(2);
      const uint32_t repeats = Below(4);
      const bool read = Below(2) == 0;
      const Access access = read ? Access::kRead : Access::kWrite;
      describe(Below(2), Below(kIds));
      std::optional<uint32_t> id = Below(kIds);
      builder.Start({column, *id}, read ? kRead : kWrite, repeats, Below(2));
      for (; id; id = shim[{column, *id}].spec.next) {
        Bound& bound = shim[{column, *id}];
        BufferUse& use =
            uses.try_emplace(bound.buffer, BufferUse{bound.buffer, access})
                .first->second;
        if (use.access != access) use.access = Access::kReadWrite;
        for (const uint64_t at : BruteForce(bound.spec.geometry, repeats + 1)) {
          use.bytes = std::max(use.bytes, bound.offset + 4 * at + 4);
        }
      }
    }
    Analysis expected;
    for (const auto& [index, use] : uses) expected.buffers.push_back(use);
    ASSERT_EQ(Uses(AnalyzeTransaction(builder.Build())), Uses(expected))
        << "round " << round;
  }
}

}  // namespace
}  // namespace npud::formats
