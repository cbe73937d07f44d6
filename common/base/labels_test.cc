#include "common/base/labels.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string>

#include "common/base/text.h"

namespace npud {
namespace {

using ::testing::EndsWith;
using ::testing::HasSubstr;
using ::testing::StartsWith;

TEST(NestLabel, JoinsWhatThereIs) {
  EXPECT_EQ(NestLabel("run 7", "add", 160), "run 7 / add");
  EXPECT_EQ(NestLabel("", "add", 160), "add");
  EXPECT_EQ(NestLabel("run 7", "", 160), "run 7");
  EXPECT_EQ(NestLabel("run\n7", "add", 160), "run\\x0a7 / add");
}

TEST(NestLabel, DoesNotRepeatAName) {
  EXPECT_EQ(NestLabel("add", "add", 160), "add");
  EXPECT_EQ(NestLabel("run 7 / add", "add", 160), "run 7 / add");
  EXPECT_EQ(NestLabel("run 7 / madd", "add", 160), "run 7 / madd / add");
}

TEST(NestLabel, KeepsTheRunAndTheTestsFileWhenItCuts) {
  const std::string path = std::string(300, 'd') + "/add/run.lit";
  const std::string label = NestLabel("repo run 7", path, 160);
  EXPECT_EQ(label.size(), 160U);
  EXPECT_THAT(label, StartsWith("repo run 7 / ddd"));
  EXPECT_THAT(label, EndsWith("ddd/add/run.lit"));

  const std::string both = NestLabel(std::string(300, 'r') + " 7", path, 160);
  EXPECT_EQ(both.size(), 160U);
  EXPECT_THAT(both, HasSubstr("rrr 7 / ddd"));
  EXPECT_THAT(both, EndsWith("ddd/add/run.lit"));
}

TEST(NestLabel, CutsBetweenCharacters) {
  std::string text;
  for (int i = 0; i < 100; ++i) text += "\xe2\x82\xac";
  for (size_t limit = 100; limit < 106; ++limit) {
    const std::string label = NestLabel(text, text + "x", limit);
    EXPECT_LE(label.size(), limit);
    EXPECT_EQ(Printable(label), label);
  }
}

}  // namespace
}  // namespace npud
