#include "common/formats/preflight.h"

#include <optional>
#include <string>
#include <vector>

#include "common/formats/convention.h"
#include "common/formats/testing/checks.h"
#include "common/formats/testing/containers.h"
#include "common/formats/testing/streams.h"
#include "gtest/gtest.h"

namespace npud::formats {
namespace {

constexpr std::nullopt_t kGap = std::nullopt;

class PreflightTest : public testing::Test {
 protected:
  void SetDesign(const std::string& bytes) {
    design_ = ParseDesign(bytes).value();
  }
  void SetInstructions(const std::string& bytes) {
    instructions_ = ParseInstructions(bytes).value();
  }
  const Instructions* instructions() const {
    return instructions_ ? &*instructions_ : nullptr;
  }
  const Kernel& kernel() const { return design_.kernels[0]; }

  absl::StatusOr<std::vector<std::string>> Load() const {
    return PreflightLoad(target_, design_, kernel(), instructions());
  }
  absl::Status RunWith(
      const std::vector<std::optional<uint64_t>>& sizes) const {
    return PreflightRun(kernel(), instructions(), sizes);
  }

  Target target_ = {Generation::kNpu2, 8};
  Design design_ = ParseDesign(XclbinBuilder().Build()).value();
  std::optional<Instructions> instructions_ =
      ParseInstructions(SampleTransaction().Build()).value();
};

TEST_F(PreflightTest, PassesAValidJobInSilence) {
  EXPECT_TRUE(Load().value().empty());
  EXPECT_TRUE(RunWith({64, kGap, 128}).ok());
  EXPECT_TRUE(RunWith({65, 1, 1 << 30, kGap, 4}).ok());
}

TEST_F(PreflightTest, RefusesAShortOrMissingBuffer) {
  EXPECT_TRUE(Refuses(RunWith({64, kGap, 127}),
                      {"buffer 2 ('bo2')", "127 bytes", "at least 128 bytes"}));
  EXPECT_TRUE(Refuses(RunWith({64, 128}), {"buffer 2 ('bo2') is missing"}));
  EXPECT_TRUE(Refuses(RunWith({kGap, 64, 128}), {"buffer 0", "read it", "64"}));
}

TEST_F(PreflightTest, RefusesMoreBuffersThanDeclared) {
  EXPECT_TRUE(CheckBufferCount(kernel(), 5).ok());
  EXPECT_TRUE(Refuses(RunWith({64, kGap, 128, kGap, kGap, 4}),
                      {"buffer 5", "declares 5 buffers"}));
  SetInstructions(SampleTransaction().Transfer(5, Direction::kRead, 4).Build());
  EXPECT_TRUE(Refuses(Load(), {"use buffer 5", "declares 5 buffers"}));
}

TEST_F(PreflightTest, RefusesTheWrongGenerationBeforeTheWidth) {
  target_ = {Generation::kNpu1, 5};
  SetDesign(XclbinBuilder({{}}, 8).Build());
  EXPECT_TRUE(
      Refuses(Load(), {"built for npu2", "device is npu1", "--no-preflight"}));
  instructions_.reset();
  EXPECT_TRUE(Refuses(Load(), {"8 columns wide", "has 5"}));
  SetDesign(XclbinBuilder({{}}, 5).Build());
  EXPECT_TRUE(Load().ok());
}

TEST_F(PreflightTest, RefusesOnlyAJobThatBindsAnArgumentWithoutABank) {
  KernelSpec spec;
  spec.arguments[4] += "!";
  SetDesign(XclbinBuilder({spec}).Build());
  EXPECT_TRUE(Load().value().empty());
  EXPECT_TRUE(RunWith({64, kGap, 128}).ok());
  EXPECT_TRUE(Refuses(RunWith({64, 4, 128}), {"buffer 1", "no memory bank"}));
  SetInstructions(SampleTransaction().Transfer(1, Direction::kRead, 4).Build());
  EXPECT_TRUE(Refuses(Load(), {"buffer 1", "no memory bank"}));

  spec = {};
  spec.arguments[1] += "!";
  SetDesign(XclbinBuilder({spec}).Build());
  EXPECT_TRUE(Refuses(Load(), {"the instructions", "no memory bank"}));
  SetInstructions(SampleInstructionElf().Build());
  EXPECT_TRUE(Load().ok());
}

TEST_F(PreflightTest, NamesAShiftThatIsMissing) {
  KernelSpec spec;
  spec.arguments.emplace_back("*bo5");
  SetDesign(XclbinBuilder({spec}).Build());
  SetInstructions(SampleFiles().at("unshifted.bin"));
  EXPECT_TRUE(Refuses(Load(), {"buffer 5 lack the shift of 0x80000000"}));
  spec.arguments.back() = "integer";
  SetDesign(XclbinBuilder({spec}).Build());
  EXPECT_TRUE(Refuses(Load(), {"lack the shift"}));
}

TEST_F(PreflightTest, NamesAShiftThatXrtWouldDouble) {
  KernelSpec spec;
  spec.arguments.emplace_back("*bo5");
  SetDesign(XclbinBuilder({spec}).Build());
  SetInstructions(SampleFiles().at("shifted.elf"));
  EXPECT_TRUE(Warns(Load().value(), {"buffer 5", "include the shift"}));
  EXPECT_TRUE(Refuses(RunWith({kGap, kGap, 128, kGap, kGap, 64}),
                      {"2147483712 bytes", "shift of 0x80000000"}));
  EXPECT_TRUE(RunWith({kGap, kGap, 128, kGap, kGap, 3ULL << 30}).ok());

  // With one low offset, the high one is just far into a large buffer.
  ElfBuilder elf = ElfBuilder();
  const uint32_t code = elf.AddCode(SampleTransaction().Build());
  elf.Relocate(code, "8", kSampleDescriptors[0]);
  elf.Relocate(code, "8", kSampleDescriptors[1], kHostAddressShift);
  SetInstructions(elf.Build());
  EXPECT_TRUE(Load().value().empty());
}

TEST_F(PreflightTest, RefusesNothingOverAnOverlaysControlPackets) {
  const KernelSpec overlay = {.arguments = {"opcode", "*ifm", "*param", "*ofm",
                                            "*inter", "*instruct", "n", "*mc"}};
  SetDesign(XclbinBuilder({overlay}).Build());
  const std::string sequence =
      WithWord(SampleSequence(/*preamble=*/false), 0, 0x06000150);
  instructions_ = ParseInstructions(sequence, {.dpu_sequence = true}).value();
  EXPECT_TRUE(Warns(Load().value(), {"control packets"}));
  EXPECT_TRUE(RunWith({kGap, kGap, 128, kGap, 64}).ok());
  EXPECT_TRUE(Refuses(RunWith({kGap, kGap, 124, kGap, 64}), {"too small"}));
}

TEST_F(PreflightTest, RefusesDamage) {
  SetInstructions(SampleTransaction().Build().substr(0, 100));
  EXPECT_TRUE(Refuses(Load(), {"truncated", "256", "100"}));
}

TEST_F(PreflightTest, InstructionsMayComeWithTheRun) {
  instructions_.reset();
  EXPECT_TRUE(Load().ok());
  EXPECT_TRUE(Refuses(RunWith({}), {"has no instructions"}));
}

TEST_F(PreflightTest, AFullElfIsCheckedByItsOwnStream) {
  SetDesign(SampleFullElf().Build());
  EXPECT_TRUE(Refuses(Load(), {"carries its own instructions"}));
  instructions_.reset();
  EXPECT_TRUE(Load().value().empty());
  EXPECT_TRUE(RunWith({64, kGap, 128}).ok());
  EXPECT_TRUE(Refuses(RunWith({60, kGap, 128}), {"buffer 0", "too small"}));
  target_.generation = Generation::kNpu1;
  EXPECT_TRUE(Refuses(Load(), {"built for npu2"}));
}

TEST_F(PreflightTest, OnlyWarnsOfDoubts) {
  SetDesign(XclbinBuilder({{}}, 4).Build());
  EXPECT_TRUE(Warns(Load().value(), {"1 column and the design for 4"}));
  SetDesign(XclbinBuilder({{}}, 1, 0x15).Build());
  EXPECT_TRUE(Warns(Load().value(), {"looks built for npu1"}));
}

TEST_F(PreflightTest, StillChecksWhatItSeesOfAnIncompleteStream) {
  SetInstructions(SampleTransaction().Operation({134, 8}).Build());
  EXPECT_TRUE(Warns(Load().value(), {"opcode 134"}));
  EXPECT_TRUE(RunWith({64, kGap, 128}).ok());
  EXPECT_TRUE(Refuses(RunWith({60, kGap, 128}), {"too small"}));
}

TEST_F(PreflightTest, ChecksTheSizesThatNoScratchpadValueChanges) {
  SetInstructions(SampleTransaction().Operation({12, 0, 0}).Build());
  EXPECT_TRUE(Warns(Load().value(), {"at run time"}));
  EXPECT_TRUE(Refuses(RunWith({4, kGap, 4}), {"too small"}));
}

TEST_F(PreflightTest, RefusesNothingOverAnElfThatNumbersBuffersOtherwise) {
  const KernelSpec legacy = {.arguments = {"*instr", "ninstr", "*in", "*out"}};
  SetDesign(XclbinBuilder({legacy}).Build());
  SetInstructions(SampleInstructionElf().Build());
  EXPECT_TRUE(Warns(Load().value(), {"older toolchain"}));
  EXPECT_TRUE(RunWith({kGap, 64}).ok());
}

TEST_F(PreflightTest, DefaultsFollowTheForm) {
  const auto defaults = [this] {
    const Convention c = DefaultConvention(kernel(), instructions_->form);
    return std::vector{c.opcode, InstructionCount(*instructions_, c.count_unit),
                       AddressShift(c.opcode)};
  };
  using Values = std::vector<uint64_t>;
  EXPECT_EQ(defaults(), (Values{3, 256, 0}));
  SetInstructions(SampleInstructionElf().Build());
  EXPECT_EQ(defaults(), (Values{3, 0, 0}));
  SetInstructions(SampleSequence(/*preamble=*/true));
  EXPECT_EQ(defaults(), (Values{1, 45, 0}));
  EXPECT_EQ(AddressShift(2), 0x80000000);
}

}  // namespace
}  // namespace npud::formats
