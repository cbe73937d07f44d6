#include "common/formats/instructions.h"

#include <elf.h>

#include <cstring>
#include <string>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "common/formats/analyzer.h"
#include "common/formats/artifact_limits.h"
#include "common/formats/testing/checks.h"
#include "common/formats/testing/containers.h"
#include "common/formats/testing/streams.h"
#include "gtest/gtest.h"

namespace npud::formats {
namespace {

using enum Direction;

Analysis Analyze(const std::string& bytes) {
  const absl::StatusOr<Instructions> parsed = ParseInstructions(bytes);
  EXPECT_TRUE(parsed.ok()) << parsed.status();
  return parsed.ok() ? parsed->analysis : Analysis{};
}

// The refusal that a job with preflight on would get.
absl::Status Verdict(const std::string& bytes) {
  const absl::StatusOr<Instructions> parsed = ParseInstructions(bytes);
  return parsed.ok() ? parsed->analysis.damage : parsed.status();
}

TEST(InstructionsTest, TellsEveryFormByContent) {
  using enum InstructionForm;
  const auto files = SampleFiles();
  for (const auto& [name, form] : {std::pair{"transaction.bin", kTransaction},
                                   {"transaction.txt", kTransaction},
                                   {"compact.bin", kTransaction},
                                   {"legacy.bin", kLegacySequence},
                                   {"dpu.bin", kDpuSequence},
                                   {"every_operation.bin", kDpuSequence},
                                   {"instructions.elf", kElf}}) {
    SCOPED_TRACE(name);
    const auto parsed =
        ParseInstructions(files.at(name), {.dpu_sequence = true});
    ASSERT_TRUE(parsed.ok()) << parsed.status();
    EXPECT_EQ(parsed->form, form);
    EXPECT_EQ(Uses(parsed->analysis), kSampleUses);
    EXPECT_TRUE(parsed->analysis.complete);
    EXPECT_EQ(parsed->binary,
              files.at(parsed->hex_text ? "transaction.bin" : name));
    EXPECT_EQ(ParseInstructions(files.at(name)).ok(), form != kDpuSequence);
  }
}

TEST(InstructionsTest, ADpuSequenceMayBeginLikeATransaction) {
  for (const Words& start : {Words{0x02010100, 0x20, 0},
                             Words{0x06030100, 0, 0, 0, 0, 0, 0, 0, 0, 0}}) {
    const std::string words =
        Binary(start) + SampleSequence(/*preamble=*/false);
    EXPECT_TRUE(Refuses(Verdict(words), {"probably a bare DPU"}));
    const auto parsed = ParseInstructions(words, {.dpu_sequence = true});
    ASSERT_TRUE(parsed.ok());
    EXPECT_EQ(Uses(parsed->analysis), kSampleUses);
  }
}

TEST(InstructionsTest, ATruncatedTransactionIsNeverADpuSequence) {
  const auto parsed = ParseInstructions(
      SampleTransaction().Build().substr(0, 100), {.dpu_sequence = true});
  ASSERT_TRUE(parsed.ok());
  EXPECT_TRUE(Refuses(parsed->analysis.damage, {"truncated"}));
}

TEST(InstructionsTest, ReadsTheGenerationAndColumns) {
  const auto analyze = [](uint8_t device) {
    return Analyze(SampleTransaction({.device = device, .columns = 4}).Build());
  };
  EXPECT_EQ(analyze(3).generation, Generation::kNpu1);
  EXPECT_EQ(analyze(4).generation, Generation::kNpu2);
  EXPECT_EQ(analyze(9).generation, Generation::kNpu2);
  EXPECT_EQ(analyze(4).columns, 4);
  EXPECT_EQ(analyze(5).generation, std::nullopt);
  EXPECT_TRUE(Warns(analyze(5).warnings, {"device type 5"}));
}

TEST(InstructionsTest, NamesWhatElseAFileIs) {
  ElfBuilder other = SampleInstructionElf();
  EXPECT_TRUE(Refuses(Verdict(""), {"empty"}));
  EXPECT_TRUE(Refuses(Verdict(XclbinBuilder().Build()), {"xclbin", "swapped"}));
  EXPECT_TRUE(Refuses(Verdict(SampleFullElf().Build()), {"full ELF"}));
  EXPECT_TRUE(Refuses(Verdict(Binary({0xDD, 0x11223344})), {"PDI"}));
  EXPECT_TRUE(Refuses(Verdict("version https://git-lfs\n"), {"git lfs pull"}));
  EXPECT_TRUE(Refuses(Verdict(Binary({1, 2})), {"no known form", "01000000"}));
  EXPECT_TRUE(Refuses(Verdict("# nothing\n"), {"without a single word"}));
  EXPECT_TRUE(Refuses(Verdict(Binary({0x06030100, 0, ~0U, ~0U, ~0U})),
                      {"impossible header"}));
  EXPECT_TRUE(Refuses(Verdict(SampleFiles().at("core.elf")),
                      {"one AIE core", "insts.bin"}));
  for (const std::string& sequence :
       {SequenceOfEveryOperation(), HexText(SequenceOfEveryOperation())}) {
    EXPECT_TRUE(Refuses(Verdict(sequence), {"probably", "--dpu-sequence"}));
  }
  other.abi = 0;
  EXPECT_TRUE(Refuses(Verdict(other.Build()), {"not for an NPU"}));
  other.abi = 64;
  EXPECT_TRUE(Refuses(Verdict(other.Build()), {"AIE2PS"}));
}

TEST(InstructionsTest, NoticesEveryTruncation) {
  const std::string stream = SampleTransaction().Build();
  for (const std::string& whole : {stream, SampleInstructionElf().Build()}) {
    for (size_t size = 4; size < whole.size(); ++size) {
      ASSERT_TRUE(Refuses(Verdict(whole.substr(0, size)), {"truncated"}))
          << size;
    }
  }
  const std::string text = HexText(stream);
  for (size_t size = 8; size < text.size() - 1; ++size) {
    ASSERT_TRUE(Refuses(Verdict(text.substr(0, size)), {"truncated"})) << size;
  }
  const std::string legacy = SampleSequence(/*preamble=*/true);
  EXPECT_TRUE(Refuses(Verdict(legacy.substr(0, 12)), {"preamble"}));
  EXPECT_TRUE(Refuses(Verdict(legacy.substr(0, 80)), {"past the end"}));
}

TEST(InstructionsTest, KeepsTheWordsOfADamagedStream) {
  const std::string padded = SampleTransaction().Build() + Binary({0});
  const auto parsed = ParseInstructions(padded);
  ASSERT_TRUE(parsed.ok());
  EXPECT_EQ(parsed->binary, padded);
  EXPECT_FALSE(parsed->analysis.complete);
  EXPECT_TRUE(Refuses(parsed->analysis.damage, {"states 256", "are 260"}));
}

std::string Widen(const std::string& text, size_t unit, bool big_endian,
                  bool mark) {
  std::string wide;
  const auto add = [&](uint32_t code) {
    const std::string bytes = Binary({code}).substr(0, unit);
    wide += big_endian ? std::string(bytes.rbegin(), bytes.rend()) : bytes;
  };
  if (mark) add(0xFEFF);
  for (const char c : text) add(c == '~' ? 0x4E0A : c);
  return wide;
}

TEST(HexTextTest, ReadsTheSameHoweverItIsWritten) {
  const std::string stream = SampleTransaction().Build();
  const std::string text = HexText(stream);
  const auto lines = [&text](const char* end) {
    return absl::StrReplaceAll(text, {{"\n", end}});
  };
  std::vector<std::string> variants = {
      lines("\r\n"),
      lines("\r"),
      lines(" "),
      lines(" \t\n\n  "),
      lines(" # caf\xC3\xA9 12\n"),
      lines(" # caf\xE9\n"),  // Latin-1.
      lines("\n\xEF\xBB\xBF"),
      lines("// 12\r"),
      lines(";12\n"),
      "0x" + lines("\n0X").substr(0, text.size() / 9 * 11 - 2),
      absl::StrReplaceAll(text, {{"\n000000", "\n"}}),
      "\xEF\xBB\xBF" + text,
      absl::AsciiStrToLower(text),
      text.substr(0, text.size() - 1),
      text + "\x1A"};
  for (const size_t unit : {2, 4}) {
    for (const int flags : {0, 1, 2, 3}) {
      variants.push_back(
          Widen(lines(" #~ 12\r\n"), unit, flags & 1, flags & 2));
    }
  }
  for (const std::string& variant : variants) {
    SCOPED_TRACE(testing::PrintToString(variant.substr(0, 40)));
    const auto parsed = ParseInstructions(variant);
    ASSERT_TRUE(parsed.ok()) << parsed.status();
    EXPECT_TRUE(parsed->analysis.damage.ok());
    EXPECT_EQ(parsed->binary, stream);
  }
}

TEST(HexTextTest, NamesTheLineOfABadWord) {
  for (const char* word : {"12g4", "123456789", "0x", "-1", "+1", "0x0x1"}) {
    EXPECT_TRUE(Refuses(Verdict("1\r\n# c\n\r" + std::string(word) + "\n"),
                        {"line 4", word}));
  }
}

TEST(AnalysisTest, KeepsTheLargestExtentAndEveryDirection) {
  EXPECT_EQ(Uses(Analyze(TransactionBuilder()
                             .Transfer(1, kRead, 64, uint64_t{3} << 30)
                             .Transfer(1, kWrite, 8)
                             .Transfer(3, kWrite, 0)
                             .Transfer(4, kRead, 8, UINT64_MAX - 3)
                             .Transfer(5, kWrite, 8, kHostAddressShift + 4)
                             .Build())),
            "1:read_write:3221225536 4:read:18446744073709551615 5:write:12");
}

TEST(AnalysisTest, ASequenceNeedsNoShiftAndHasLongOffsets) {
  const DescriptorSpec far = {.geometry = {.length = 1}, .address = 3ULL << 32};
  const Analysis analysis =
      AnalyzeSequence(Binary({0x0B000050}) + Binary(far.Encode()) +
                      Binary({0x02000000, 0x1D204, 0}));
  EXPECT_EQ(Uses(analysis), "5:write:12884901892");
  EXPECT_TRUE(analysis.warnings.empty());
}

TEST(AnalysisTest, WarnsOfWhatASequenceHidesFromIt) {
  for (const auto& [words, phrase] :
       {std::pair{Words{0x08000011, 0, 0, 0}, "opcode 8"},
        {Words{0x0D000000, 0x1D000, 0}, "at run time"},
        {Words{0x12000000}, "nothing after it"}}) {
    const Analysis analysis =
        AnalyzeSequence(SampleSequence(/*preamble=*/false) + Binary(words));
    EXPECT_TRUE(Warns(analysis.warnings, {"cannot tell", phrase}));
  }
}

TEST(AnalysisTest, WarnsOfEachBlindSpot) {
  const DescriptorSpec spec = {.id = 7, .geometry = {.length = 1}};
  const std::pair<TransactionBuilder, const char*> cases[] = {
      {SampleTransaction().Operation({134, 8}), "opcode 134"},
      {SampleTransaction().Operation({14, 0, 0}), "nothing after it"},
      {SampleTransaction().Operation({12, 0, 0}), "at run time"},
      {SampleTransaction().Operation({129, 8}), "a patch names no"},
      {SampleTransaction().Describe(spec).Start(spec, kRead), "descriptor 7"},
      {SampleTransaction().Patch(spec, 1).Start(spec, kRead), "descriptor 7"},
      {TransactionBuilder().Transfer(0, kRead, 64), "control packets"}};
  for (const auto& [builder, phrase] : cases) {
    const Analysis analysis = Analyze(builder.Build());
    EXPECT_TRUE(analysis.damage.ok()) << analysis.damage;
    EXPECT_FALSE(analysis.complete) << phrase;
    EXPECT_TRUE(Warns(analysis.warnings, {"cannot tell", phrase}));
    EXPECT_TRUE(Uses(analysis).starts_with("0:read:64")) << phrase;
  }
}

TEST(AnalysisTest, AnImpossibleBufferIsDamage) {
  EXPECT_TRUE(
      Refuses(Verdict(SampleTransaction().Transfer(70000, kRead, 4).Build()),
              {"buffer 70000"}));
}

// Word by word this would take years, so the test ends only if time is linear.
TEST(AnalysisTest, NeverEnumeratesWords) {
  TransactionBuilder builder;
  for (uint32_t id = 0; id < 16; ++id) {
    const DescriptorSpec spec = {
        .id = id, .geometry = {.length = UINT32_MAX}, .next = (id + 1) % 16};
    builder.Describe(spec).Patch(spec, 0);
  }
  for (int i = 0; i < 50000; ++i) builder.Start({}, kWrite, 255);
  EXPECT_EQ(Uses(Analyze(builder.Build())), "0:write:17179869180");
}

class InstructionElfTest : public testing::Test {
 protected:
  ElfBuilder elf_;
  uint32_t code_ = elf_.AddCode(SampleTransaction().Build());
};

TEST_F(InstructionElfTest, RelocationsOverruleTheStreamsPatches) {
  elf_.Relocate(code_, "4", kSampleDescriptors[0], 1000);
  EXPECT_EQ(Uses(Analyze(elf_.Build())), "1:read:1064 2:write:128");
}

TEST_F(InstructionElfTest, AbiVersionOneHasTheTypeInTheAddend) {
  elf_.abi_version = 1;
  elf_.Relocate(code_, "4", kSampleDescriptors[0], 1000 << 4 | 5, 0);
  EXPECT_EQ(Uses(Analyze(elf_.Build())), "1:read:1064 2:write:128");
}

TEST_F(InstructionElfTest, AsksForNoBufferThatXrtSupplies) {
  elf_.Add({.name = ".ctrldata", .data = Binary({1, 2, 3, 4})});
  elf_.Relocate(code_, "control-packet", kSampleDescriptors[0]);
  const Analysis analysis = Analyze(elf_.Build());
  EXPECT_EQ(Uses(analysis), "2:write:128");
  EXPECT_TRUE(Warns(analysis.warnings, {"control packets"}));
}

TEST_F(InstructionElfTest, ReadsAnUnalignedSectionTable) {
  std::string file = elf_.Build();
  Elf32_Ehdr header;
  std::memcpy(&header, file.data(), sizeof(header));
  const std::string table = file.substr(header.e_shoff);
  file.resize((file.size() + 3) / 4 * 4 + 2);
  header.e_shoff = file.size();
  std::memcpy(file.data(), &header, sizeof(header));
  EXPECT_EQ(Uses(Analyze(file + table)), Uses(Analyze(elf_.Build())));
}

TEST_F(InstructionElfTest, BoundsItsTables) {
  elf_.Named(".rela.dyn")
      .data.resize(sizeof(Elf32_Rela) * (kMaxElfEntries + 1));
  EXPECT_TRUE(Refuses(ParseInstructions(elf_.Build()), {"limit is 1048576"}));
}

TEST_F(InstructionElfTest, RefusesWhatWouldTakeXrtOutOfBounds) {
  const auto changed = [this](const auto& change) {
    ElfBuilder elf = elf_;
    change(elf);
    return ParseInstructions(elf.Build());
  };
  EXPECT_TRUE(Refuses(changed([&](auto& e) { e.Relocate(code_, "3", 248); }),
                      {"byte 260 of 256"}));
  EXPECT_TRUE(Refuses(changed([](auto& e) { e.Relocate(99, "3", 0); }),
                      {"section 99"}));
  EXPECT_TRUE(Refuses(changed([](auto& e) {
                        e.Named(".rela.dyn").data = Binary({0, 0x905, 0});
                      }),
                      {"symbol 9 of 1"}));
  EXPECT_TRUE(Refuses(changed([&](auto& e) {
                        e.Relocate(code_, "3", 0);
                        e.Named(".dynstr").data.pop_back();
                      }),
                      {"a name"}));
  EXPECT_TRUE(
      Refuses(changed([](auto& e) { e.Named(".ctrltext").type = SHT_NOBITS; }),
              {"no content"}));
  EXPECT_TRUE(
      Refuses(changed([](auto& e) { e.sections.pop_back(); }), {"no code"}));
}

}  // namespace
}  // namespace npud::formats
