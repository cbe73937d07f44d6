#include "common/formats/parameter_file.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <array>
#include <cmath>
#include <string>

namespace npud::formats {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

constexpr char kFile[] = R"(5
offset 0 i32 addr 0 96
length 1 i32 addr 1 8
count 2 i32 core - -
scale 3 bf16 core - -
again 4 i8 repeat - -
1
length offset 8 104
)";

class ParameterFileTest : public ::testing::Test {
 protected:
  std::string Set(std::string_view name, double number, bool is_bits = false) {
    return std::string(file_.Set(name, number, is_bits, words_).message());
  }

  const ParameterFile file_ = ParameterFile::Parse(kFile).value();
  std::array<uint32_t, 5> words_ = {};
};

TEST_F(ParameterFileTest, EncodesEachKindAndType) {
  EXPECT_EQ(
      Set("offset", 96) + Set("count", 7) + Set("scale", 1.5) + Set("again", 3),
      "");
  EXPECT_THAT(words_, ElementsAre(96, 0, 7 << 2, 0x3FC0 << 2, 3 << 16));
  EXPECT_EQ(Set("scale", 0x4049, /*is_bits=*/true), "");
  EXPECT_EQ(words_[3], 0x4049 << 2);
}

TEST_F(ParameterFileTest, RefusesWhatWouldNotArrive) {
  EXPECT_THAT(Set("offset", 97), HasSubstr("from 0 to 96"));
  EXPECT_THAT(Set("count", -1), HasSubstr("only 30 of its bits"));
  EXPECT_THAT(Set("count", 0.5), HasSubstr("a whole number"));
  EXPECT_THAT(Set("count", NAN), HasSubstr("a whole number"));
  EXPECT_THAT(Set("again", 256), HasSubstr("from -128 to 255"));
  EXPECT_THAT(Set("scale", 1e300), HasSubstr("fits that type"));
  EXPECT_THAT(Set("ofset", 0), HasSubstr("there are: 'offset', 'length'"));
  EXPECT_THAT(file_.CheckSize(4).message(),
              HasSubstr("is word 4, but the scratchpad has 4 words"));
  EXPECT_THAT(words_, ElementsAre(0, 0, 0, 0, 0));
}

TEST_F(ParameterFileTest, ChecksAnOffsetAndALengthTogether) {
  EXPECT_EQ(Set("offset", 96) + Set("length", 1), "");
  EXPECT_TRUE(file_.CheckTogether(words_).ok());
  EXPECT_EQ(Set("length", 2), "");
  EXPECT_THAT(file_.CheckTogether(words_).message(), HasSubstr("passes 104"));
}

TEST(ParameterFileParseTest, ReadsTheFirstCompilersForm) {
  const auto file = ParameterFile::Parse("\uFEFF1\r\n\r  n\t0 i32 core");
  ASSERT_TRUE(file.ok()) << file.status();
  EXPECT_EQ(file->parameters().at(0).shift, 2);
}

TEST(ParameterFileParseTest, KernelsMayShareAWord) {
  constexpr char kShared[] = R"(3 1
row 0 i8 addr 0 64
gain 0 i32 core - -
unused - i32 core - -
0
2
main:read 1 row
main:scale 1 gain
1
row 4)";
  EXPECT_THAT(ParameterFile::Parse(kShared).status().message(),
              HasSubstr("name the kernel"));
  const ParameterFile file = ParameterFile::Parse(kShared, "main:read").value();
  std::array<uint32_t, 1> words = {};
  EXPECT_TRUE(file.Set("row", 8, false, words).ok());
  EXPECT_THAT(file.Set("row", 6, false, words).message(),
              HasSubstr("a multiple of 4"));
  for (const char* name : {"gain", "unused"}) {
    EXPECT_THAT(file.Set(name, 1, false, words).message(),
                HasSubstr("does not read"));
  }
  EXPECT_THAT(words, ElementsAre(8));
}

TEST(ParameterFileParseTest, NamesWhatIsWrong) {
  const auto error = [](std::string_view text) {
    return std::string(ParameterFile::Parse(text).status().message());
  };
  EXPECT_THAT(error("\n"), HasSubstr("it is empty"));
  EXPECT_THAT(error("n 0 i32 core"), HasSubstr("a count should be there"));
  EXPECT_THAT(error("2\nn 0 i32 core"), HasSubstr("ends 1 line early"));
  EXPECT_THAT(error("1\nn 256 i32 core"), HasSubstr("line 2"));
  EXPECT_THAT(error("1\nn 0 i32 cor"), HasSubstr("the kinds are"));
  EXPECT_THAT(error("2\nn 0 i8 core\nn 1 i8 core"), HasSubstr("is taken"));
  EXPECT_THAT(error("0\n1\na b 1 2"), HasSubstr("no parameter 'a'"));
  EXPECT_THAT(error("0\n0\n0\n0\n0"), HasSubstr("the end should be there"));
}

}  // namespace
}  // namespace npud::formats
