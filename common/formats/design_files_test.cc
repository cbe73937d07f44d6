#include "common/formats/design_files.h"

#include <sys/stat.h>

#include <fstream>
#include <map>
#include <string>

#include "common/formats/testing/checks.h"
#include "common/formats/testing/containers.h"
#include "gtest/gtest.h"

namespace npud::formats {
namespace {

namespace fs = std::filesystem;

class DesignFilesTest : public testing::Test {
 protected:
  DesignFilesTest() { fs::create_directories(top_); }
  ~DesignFilesTest() override { fs::remove_all(top_); }

  // `content` is a sample's name, or else the file's bytes.
  void Put(const std::string& name, const std::string& content) {
    fs::create_directories((top_ / name).parent_path());
    std::ofstream(top_ / name)
        << (samples_.contains(content) ? samples_.at(content) : content);
  }

  // The two paths within the folder, or the error.
  std::string Resolve(DesignRequest request = {}) const {
    request.design = top_ / request.design;
    const absl::StatusOr<DesignFiles> files = ResolveDesignFiles(request);
    if (!files.ok()) return files.status().ToString();
    return files->design.lexically_relative(top_).native() + "+" +
           files->instructions.lexically_relative(top_).native();
  }

  const fs::path top_ = fs::path(testing::TempDir()) / "design";
  const std::map<std::string, std::string> samples_ = SampleFiles();
};

TEST_F(DesignFilesTest, TheUsualNamesComeFirstEvenIfDamaged) {
  Put("a.xclbin", "kernels.xclbin");
  Put("a.bin", "transaction.bin");
  Put("final.xclbin", "");
  Put("insts.bin", "");
  EXPECT_EQ(Resolve(), "final.xclbin+insts.bin");
}

TEST_F(DesignFilesTest, ThenContentDecides) {
  ElfBuilder core = SampleInstructionElf();
  core.abi = 0;
  Put("core_0_2.elf", core.Build());
  Put("aie.mlir", "module {}\n");
  Put("count.txt", "12345678\n");
  ASSERT_EQ(mkfifo((top_ / "pipe").c_str(), 0600), 0);
  Put("one", "kernels.xclbin");
  for (const char* form : {"utf16.txt", "legacy.bin", "instructions.elf"}) {
    Put("two", form);
    EXPECT_EQ(Resolve(), "one+two");
  }
  Put("one", "full.elf");
  EXPECT_EQ(Resolve(), "one+");
}

TEST_F(DesignFilesTest, NeverGuessesBetweenCandidates) {
  Put("final.xclbin", "kernels.xclbin");
  Put("b.bin", "transaction.bin");
  Put("a.txt", "transaction.txt");
  EXPECT_TRUE(Says(Resolve(), {"INVALID_ARGUMENT", "(a.txt, b.bin)"}));
  EXPECT_EQ(Resolve({.instructions = top_ / "b.bin"}), "final.xclbin+b.bin");
  EXPECT_EQ(Resolve({.design = "final.xclbin"}), "final.xclbin+");
}

TEST_F(DesignFilesTest, SaysWhatIsMissingAndWhere) {
  EXPECT_TRUE(Says(Resolve(), {"NOT_FOUND", "final.xclbin", top_.c_str()}));
  EXPECT_TRUE(Says(Resolve({.design = "x"}), {"NOT_FOUND", "design/x'"}));
  Put("final.xclbin", "kernels.xclbin");
  EXPECT_TRUE(Says(Resolve(), {"NOT_FOUND", "insts.bin", top_.c_str()}));
  EXPECT_TRUE(Says(Resolve({.instructions = "y"}),
                   {"instruction file", (fs::current_path() / "y").c_str()}));
  EXPECT_EQ(Resolve({.need_instructions = false}), "final.xclbin+");
}

TEST_F(DesignFilesTest, ChoosesTheGenerationsSubfolder) {
  Put("npu1/design.elf", "full.elf");
  EXPECT_EQ(Resolve(), "npu1/design.elf+");
  EXPECT_TRUE(Says(Resolve({.generation = Generation::kNpu2}),
                   {"design/npu2' is missing", "only npu1"}));
  Put("npu2/final.xclbin", "kernels.xclbin");
  Put("npu2/insts.txt", "transaction.txt");
  EXPECT_EQ(Resolve({.generation = Generation::kNpu2}),
            "npu2/final.xclbin+npu2/insts.txt");
  EXPECT_TRUE(Says(Resolve(), {"name its subfolder"}));
}

}  // namespace
}  // namespace npud::formats
