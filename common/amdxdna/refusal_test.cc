#include "common/amdxdna/refusal.h"

#include <gtest/gtest.h>

#include <cerrno>

namespace npud::amdxdna {
namespace {

TEST(ClassifyRefusal, ReadsTheErrnoTogetherWithTheCount) {
  const struct {
    int error;
    Answer<uint32_t> count;
    bool out_of_tree;
    Refusal expected;
  } cases[] = {
      {EINVAL, {16}, false, Refusal::kFull},
      {ENOENT, {16}, true, Refusal::kFull},
      {ENOSPC, {16}, false, Refusal::kFull},
      {ENOSPC, {15}, false, Refusal::kUnexplained},
      {EINVAL, {15}, false, Refusal::kLostSlots},
      {EINVAL, {8}, false, Refusal::kLostSlots},
      {EINVAL, {7}, false, Refusal::kUnexplained},
      {ENODEV, {1}, false, Refusal::kColumns},
      {EBUSY, {1}, true, Refusal::kColumns},
      {ENOSPC, {1}, true, Refusal::kColumns},
      {EBUSY, {1}, false, Refusal::kUnexplained},
      {ENOMEM, {16}, false, Refusal::kUnexplained},
      // An empty device has room for any design that fits.
      {ENODEV, {0}, false, Refusal::kUnexplained},
      {EINVAL, {16, EIO}, false, Refusal::kUnexplained},
      {ENODEV, {0, ENODEV}, false, Refusal::kDeviceGone},
  };
  for (const auto& c : cases) {
    EXPECT_EQ(ClassifyRefusal(c.error, c.count, 16, c.out_of_tree), c.expected)
        << "case " << &c - cases;
  }
}

// Its counter says 2, and its list has 3.
struct Driver {
  int operator()(int, unsigned long, DrmVersion* version) const {
    version->minor = minor;
    return 0;
  }

  int operator()(int, unsigned long, GetInfo* info) const {
    const auto& [param, size, buffer] = *info;
    errno = 0;
    if (param == kQueryResourceInfo) {
      reinterpret_cast<ResourceInfo*>(buffer)->npu_task_curr = 2;
      errno = counter_error;
    } else if (param == kQueryAieMetadata) {
      *reinterpret_cast<AieMetadata*>(buffer) = {.col_size = 504, .cols = 5};
    } else if (param == kQueryAieStatus) {
      errno = ping_error;
    } else {
      auto* records = reinterpret_cast<HwctxSummary*>(buffer);
      for (int i = 0; i < 3; ++i) records[i].pid = 100;
    }
    return errno == 0 ? 0 : -1;
  }

  int counter_error = 0;
  int minor = 10;
  int ping_error = 0;
};

TEST(ExplainRefusal, TellsSilentFirmwareFromTakenColumns) {
  EXPECT_EQ(ExplainRefusal(Driver(), 0, ENODEV, 6, false).refusal,
            Refusal::kColumns);
  EXPECT_EQ(
      ExplainRefusal(Driver{.ping_error = ENODEV}, 0, ENODEV, 6, false).refusal,
      Refusal::kUnexplained);
}

TEST(CountContexts, UsesTheListOnlyWhereTheCounterIsMissingOrWrong) {
  EXPECT_EQ(CountContexts(Driver(0), 0, /*out_of_tree=*/false).value, 2);
  EXPECT_EQ(CountContexts(Driver(0), 0, /*out_of_tree=*/true).value, 3);
  EXPECT_EQ(CountContexts(Driver(EOPNOTSUPP), 0, false).value, 3);
  EXPECT_EQ(CountContexts(Driver(ENODEV), 0, false).error, ENODEV);
  EXPECT_EQ(CountContexts(Driver{.minor = 1}, 0, false).value, 3);
}

}  // namespace
}  // namespace npud::amdxdna
