#include "common/formats/design.h"

#include <string>
#include <vector>

#include "absl/strings/str_replace.h"
#include "common/formats/testing/checks.h"
#include "common/formats/testing/containers.h"
#include "common/formats/testing/streams.h"
#include "gtest/gtest.h"

namespace npud::formats {
namespace {

using enum XclbinBuilder::Kind;

absl::StatusOr<Design> Parse(const std::vector<KernelSpec>& kernels) {
  return ParseDesign(XclbinBuilder(kernels).Build());
}

// O, I and N for the opcode, the instructions and their count; a buffer's
// number, and "i" if it is passed as an integer.
std::string Roles(const std::vector<std::string>& arguments) {
  const Design design = Parse({{.arguments = arguments}}).value();
  std::string roles;
  for (const Argument& argument : design.kernels[0].arguments) {
    if (argument.role == Role::kBuffer) {
      roles +=
          std::to_string(argument.buffer) + (argument.is_pointer ? "" : "i");
    } else {
      roles += "OIN"[static_cast<int>(argument.role)];
    }
  }
  return roles;
}

std::string Selected(const Design& design, const char* name) {
  const absl::StatusOr<const Kernel*> kernel = SelectKernel(design, name);
  return kernel.ok() ? (*kernel)->name : kernel.status().ToString();
}

TEST(XclbinTest, ReadsWidthUuidAndKernel) {
  const Design design = ParseDesign(XclbinBuilder({{}}, 4).Build()).value();
  EXPECT_EQ(design.form, DesignForm::kXclbin);
  EXPECT_EQ(design.columns, 4);
  EXPECT_EQ(design.uuid, "30313233-3435-3637-3839-616263646566");
  ASSERT_EQ(design.kernels.size(), 1);
  EXPECT_EQ(design.kernels[0].buffer_count, 5);
  EXPECT_EQ(design.kernels[0].FindBuffer(4)->index, 7);
  EXPECT_EQ(design.kernels[0].FindBuffer(5), nullptr);
}

TEST(XclbinTest, BindsEveryFamily) {
  EXPECT_EQ(Roles({"opcode", "*instr", "ninstr", "*bo0", "*bo1"}), "OIN01");
  EXPECT_EQ(Roles({"opcode", "*instruct", "nistruct", "argv0", "argv1"}),
            "OIN0i1i");
  EXPECT_EQ(Roles({"opcode", "*ifm", "*param", "*ofm", "*inter", "*instruct",
                   "nistruct", "*mc"}),
            "O0123IN4");
  EXPECT_EQ(Roles({"*instr", "ninstr", "*in", "*tmp", "*out"}), "IN012");
  EXPECT_EQ(Roles({"a", "*b", "c", "*d"}), "OIN0");
  EXPECT_EQ(Roles({"a", "*b", "c", "*instr", "n"}), "O01iIN");
}

TEST(XclbinTest, GuessesTheGenerationOnlyFromEvidence) {
  const auto guess = [](uint32_t columns, uint8_t first_program_byte) {
    return ParseDesign(XclbinBuilder({{}}, columns, first_program_byte).Build())
        ->likely_generation;
  };
  EXPECT_EQ(guess(4, 0x15), Generation::kNpu1);
  EXPECT_EQ(guess(4, 0x44), Generation::kNpu2);
  EXPECT_EQ(guess(8, 0), Generation::kNpu2);
  EXPECT_EQ(guess(5, 0), std::nullopt);
}

TEST(XclbinTest, SelectsKernelsAndInstances) {
  const Design design = Parse({{.name = "vadd", .npu = false},
                               {.name = "one"},
                               {.name = "two", .instances = {"a", "b"}}})
                            .value();
  EXPECT_EQ(Selected(design, ""), "one");
  EXPECT_EQ(Selected(design, "one:MLIRAIE"), "one");
  EXPECT_EQ(Selected(design, "two"), "two:{a}");
  EXPECT_EQ(Selected(design, "two:b"), "two:{b}");
  EXPECT_EQ(Selected(design, "two:{b}"), "two:{b}");
  EXPECT_TRUE(Refuses(SelectKernel(design, "on\x1b"),
                      {"no kernel 'on\\x1b'", ": 'one', 'two:a', 'two:b'"}));
  EXPECT_TRUE(Refuses(SelectKernel(design, "one:a"), {"no kernel"}));
  EXPECT_TRUE(Refuses(SelectKernel(design, "vadd"), {"not run on an NPU"}));
}

TEST(XclbinTest, RefusesWrongWordsInEachTable) {
  struct Case {
    XclbinBuilder::Kind section;
    size_t offset;
    uint32_t value;
    const char* phrase;
  };
  constexpr size_t kPdi = XclbinBuilder::kPdiAt;
  constexpr size_t kGroup = XclbinBuilder::kGroupAt;
  for (const Case& c : std::vector<Case>{
           {kUnits, 0, 1000000, "IP_LAYOUT claims 1000000"},
           {kUnits, 0, 2, "IP_LAYOUT claims 2"},
           {kUnits, 24, 0, "no compute unit"},
           {kBanks, 0, UINT32_MAX, "MEM_TOPOLOGY claims"},
           {kConnections, 0, 7, "CONNECTIVITY claims 7"},
           {kConnections, 4, UINT32_MAX, "argument -1"},
           {kConnections, 4, 1 << 30, "argument 1073741824"},
           {kConnections, 8, 1, "compute unit 1 (of 1)"},
           {kConnections, 12, 1, "bank 1 (of 1)"},
           {kPartition, 4, 100000, "a name"},
           {kPartition, 32, 0, "0 columns"},
           {kPartition, 40, 100000, "start columns"},
           {kPartition, 120, UINT32_MAX, "its PDIs"},
           {kPartition, kPdi + 16, 100000, "a PDI ("},
           {kPartition, kPdi + 16, 0, "a PDI is empty"},
           {kPartition, kPdi + 28, UINT32_MAX, "groups"},
           {kPartition, kGroup, 100000, "a name"},
           {kPartition, kGroup + 16, 100000, "kernel ids"},
           {kPartition, XclbinBuilder::kKernelIdAt, 7, "has no PDI"}}) {
    XclbinBuilder xclbin;
    std::string& section = xclbin.sections[c.section];
    section = WithWord(section, c.offset, c.value);
    EXPECT_TRUE(Refuses(ParseDesign(xclbin.Build()), {c.phrase}));
  }
}

TEST(XclbinTest, ChecksGroupSectionsToo) {
  XclbinBuilder xclbin;
  xclbin.sections[kGroupConnections] =
      WithWord(xclbin.sections[kConnections], 4, UINT32_MAX);
  EXPECT_TRUE(Refuses(ParseDesign(xclbin.Build()), {"argument -1"}));
  std::swap(xclbin.sections[kGroupConnections], xclbin.sections[kConnections]);
  EXPECT_TRUE(Refuses(ParseDesign(xclbin.Build()), {"argument -1"}));
}

TEST(XclbinTest, NamesEachMissingSection) {
  for (const auto& [kind, name] : {std::pair{kXml, "EMBEDDED_METADATA"},
                                   {kBanks, "MEM_TOPOLOGY"},
                                   {kConnections, "CONNECTIVITY"},
                                   {kUnits, "IP_LAYOUT"},
                                   {kPartition, "AIE_PARTITION"}}) {
    XclbinBuilder xclbin;
    xclbin.sections.erase(kind);
    EXPECT_TRUE(Refuses(ParseDesign(xclbin.Build()), {"has no", name}));
  }
}

TEST(XclbinTest, RefusesABadContainer) {
  const std::string good = XclbinBuilder().Build();
  EXPECT_TRUE(Refuses(ParseDesign(good + "x"), {"damaged", "states"}));
  EXPECT_TRUE(Refuses(ParseDesign(WithWord(good, 448, 9999)), {"9999"}));
  EXPECT_TRUE(Refuses(ParseDesign(WithWord(good, 484, 1)), {"section 0"}));
}

TEST(XclbinTest, RefusesBadXml) {
  std::string deep;
  for (int i = 0; i < 100000; ++i) deep += "<a>";
  for (int i = 0; i < 100000; ++i) deep += "</a>";
  const std::vector<std::vector<std::string>> cases = {
      {"</project>", "", "not well formed"},
      {"<core>", "<core>" + deep, "nested too deeply"},
      {"id=\"4\"", "id=\"9\"", "argument 4 of kernel 'MLIR_AIE' is missing"},
      {"id=\"4\"", "id=\"x\"", "no number for id"},
      {"Qualifier=\"1\"", "Qualifier=\"0\"", "takes no instructions"},
      {"core>", "shell>", "no kernel at all"}};
  for (const std::vector<std::string>& c : cases) {
    XclbinBuilder xclbin;
    absl::StrReplaceAll({{c[0], c[1]}}, &xclbin.sections[kXml]);
    EXPECT_TRUE(Refuses(ParseDesign(xclbin.Build()), {c[2].c_str()}));
  }
}

TEST(XclbinTest, OneKernelsDefectSparesTheOthers) {
  const auto check = [](const XclbinBuilder& xclbin, const char* name,
                        const char* phrase) {
    const absl::StatusOr<Design> design = ParseDesign(xclbin.Build());
    ASSERT_TRUE(design.ok()) << design.status();
    EXPECT_EQ(Selected(*design, "good"), "good");
    EXPECT_TRUE(Refuses(SelectKernel(*design, name), {phrase}));
  };
  const KernelSpec good = {.name = "good", .arguments = {"*instr", "ninstr"}};
  for (const std::vector<const char*>& c :
       std::vector<std::vector<const char*>>{
           {R"(offset="56")", R"(offset="4090")", "does not fit"},
           {R"(id="7" size="0x8")", R"(id="7" size="-1")", "does not fit"},
           {R"("1" id="7")", R"("4" id="7")", "neither a number nor"}}) {
    XclbinBuilder xclbin({{}, good});
    absl::StrReplaceAll({{c[0], c[1]}}, &xclbin.sections[kXml]);
    // The default is the first kernel even so, and never silently another.
    check(xclbin, "", c[2]);
  }
  KernelSpec many;
  many.arguments.resize(300, "*more");
  check(XclbinBuilder({good, many}), "MLIR_AIE", "the limit is 256");
  check(XclbinBuilder({good, {.instances = {"a", "["}}}), "MLIR_AIE:[", "'['");
}

TEST(XclbinTest, RefusesNamesAndCountsThatXrtCannotTake) {
  const KernelSpec regex = {.name = "(a*)*b", .npu = false};
  EXPECT_TRUE(Refuses(Parse({regex, {}}), {"'(a*)*b'"}));
  EXPECT_TRUE(Refuses(Parse({{.name = std::string(64, 'k')}}), {"has no end"}));
  EXPECT_TRUE(Refuses(Parse({{.instances = std::vector<std::string>(33, "a")}}),
                      {"more than 32"}));
}

TEST(FullElfTest, ReadsKernelAndStream) {
  const Design design = ParseDesign(SampleFullElf().Build()).value();
  EXPECT_EQ(design.form, DesignForm::kFullElf);
  EXPECT_EQ(design.columns, 4);
  ASSERT_EQ(design.kernels.size(), 1);
  EXPECT_EQ(Selected(design, "main"), "main:sequence");
  EXPECT_EQ(design.kernels[0].buffer_count, 3);
  EXPECT_EQ(design.kernels[0].FindBuffer(2)->index, 2);
  EXPECT_EQ(design.kernels[0].Find(Role::kOpcode), nullptr);
  EXPECT_EQ(Uses(*design.kernels[0].analysis), kSampleUses);
}

TEST(FullElfTest, PrefersAnEntryPointAndKeepsStreamsApart) {
  ElfBuilder elf;
  elf.MakeFull(1);
  elf.AddKernel("_Z4partPcPcPc", "a", elf.AddCode(SampleTransaction().Build()));
  const uint32_t code =
      elf.AddCode(SampleTransaction().Operation({8, 0, 0, 0}).Build());
  elf.Relocate(code, "5", kSampleDescriptors[0], kHostAddressShift);
  elf.AddKernel("_Z5wholePvPiPPcPcPcPc", "b", code);
  const Design design = ParseDesign(elf.Build()).value();
  EXPECT_EQ(Selected(design, ""), "whole:b");
  EXPECT_EQ(Uses(*design.kernels[0].analysis), "2:write:128 5:read:2147483712");
  EXPECT_EQ(Uses(*design.kernels[1].analysis), kSampleUses);
}

TEST(FullElfTest, RefusesBadKernels) {
  for (const char* mangled : {"main", "_Z", "_Z9mainPc", "_Z4maini", "_Z4mainP",
                              "_Z4mainPf", "_Z99999999999999999999999mainPc"}) {
    ElfBuilder elf = SampleFullElf();
    elf.AddKernel(mangled, "x", elf.AddCode(SampleTransaction().Build()));
    EXPECT_TRUE(Refuses(ParseDesign(elf.Build()), {mangled, "signature"}));
  }
  ElfBuilder elf = SampleFullElf();
  elf.Named(".group").info = 99;
  EXPECT_TRUE(Refuses(ParseDesign(elf.Build()), {"names no kernel"}));
  elf.Named(".group").data = Binary({1, 99});
  EXPECT_TRUE(Refuses(ParseDesign(elf.Build()), {"section 99"}));
  elf.Named(".note.xrt.configuration").data.resize(18);
  EXPECT_TRUE(Refuses(ParseDesign(elf.Build()), {"no whole note"}));
}

TEST(DesignTest, NoticesEveryTruncation) {
  for (const std::string& whole :
       {XclbinBuilder().Build(), SampleFullElf().Build()}) {
    for (size_t size = 8; size < whole.size(); ++size) {
      ASSERT_TRUE(Refuses(ParseDesign(whole.substr(0, size)), {"truncated"}))
          << size;
    }
  }
}

TEST(DesignTest, NamesWhatElseAFileIs) {
  const auto files = SampleFiles();
  for (const char* name :
       {"transaction.bin", "utf16.txt", "legacy.bin", "instructions.elf"}) {
    EXPECT_TRUE(Refuses(ParseDesign(files.at(name)), {"swapped"}));
  }
  EXPECT_TRUE(Refuses(ParseDesign(files.at("dpu.bin")),
                      {"DPU sequence", "xclbin first"}));
  EXPECT_TRUE(Refuses(ParseDesign(files.at("core.elf")),
                      {"one AIE core", "final.xclbin"}));
  EXPECT_TRUE(Refuses(ParseDesign(""), {"empty"}));
  EXPECT_TRUE(Refuses(ParseDesign("module {}"), {"is text"}));
}

}  // namespace
}  // namespace npud::formats
