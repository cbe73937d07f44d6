#include "daemon/history/report.h"

#include <gtest/gtest.h>

#include <numeric>

namespace npud::daemon {
namespace {

constexpr int64_t kSecond = 1'000'000'000;
constexpr int64_t kStartUs = 1'700'000'000'000'000;

Work Command(std::string_view label, int64_t waited_s, int64_t held_s) {
  return {.is_command = true,
          .label = label,
          .outcome = "ended",
          .start_us = kStartUs,
          .duration_ns = (waited_s + held_s) * kSecond,
          .queue_ns = waited_s * kSecond,
          .held_ns = held_s * kSecond,
          .slot_ns = 2 * held_s * kSecond,
          .peak_contexts = 2};
}

v1::Report Sum(const std::vector<Work>& entries, Grouping by = Grouping::kLabel,
               uint32_t rows = 10) {
  ReportBuilder builder(by, 0, {});
  for (const Work& work : entries) builder.Add(work);
  return builder.Finish(rows);
}

TEST(Report, TheHogComesFirstAndIsNamedByItsWaiters) {
  Work hog = Command("hog", 0, 10);
  hog.kept_waiting_ns = 9 * kSecond;
  Work victim = Command("victim", 9, 1);
  victim.blocker_uid = 0;
  victim.blocker_label = "hog";
  const v1::Report report =
      Sum({victim, Command("long", 0, 12), hog}, Grouping::kLabel, 2);
  EXPECT_EQ(report.rows(0).name(), "hog");
  EXPECT_EQ(report.rows_left_out(), 1);
  EXPECT_EQ(report.total().held_s(), 23);
  ASSERT_EQ(report.waiters_size(), 1);
  EXPECT_EQ(report.waiters(0).blocker(), "hog");
}

TEST(Report, APartOrAContinuationIsNoNewCommand) {
  Work part = Command("a", 1, 4);
  part.is_part = true;
  part.peak_contexts = 5;
  part.outcome = "timeout";
  Work continued = Command("a", 2, 7);
  continued.continued = true;
  const v1::ReportRow row = Sum({Command("a", 0, 10), part, continued}).rows(0);
  EXPECT_EQ(row.commands(), 1);
  EXPECT_EQ(row.held_s(), 17);
  EXPECT_EQ(row.slot_s(), 34);
  EXPECT_EQ(row.waited_s(), 3);
  EXPECT_EQ(row.peak_contexts(), 5);
  EXPECT_EQ(row.failures(), 1);
}

TEST(Report, AClientIsOneCommandAndDoesNotWaitForItself) {
  std::vector<Work> jobs;
  for (const int64_t n : {0, 1, 2}) {
    for (const uint32_t pid : {1, 2}) {
      jobs.push_back({.start_us = kStartUs,
                      .duration_ns = (6 + n) * kSecond,
                      .queue_ns = (5 + n) * kSecond,
                      .held_ns = kSecond,
                      .runs = 1,
                      .client = ClientKey(1, pid)});
    }
  }
  const v1::ReportRow row = Sum(jobs).rows(0);
  EXPECT_EQ(row.commands(), 2);
  EXPECT_EQ(row.runs(), 6);
  EXPECT_EQ(row.waited_s(), 10);
}

TEST(Report, GroupsByEitherPartOfALabel) {
  const std::vector<Work> work = {Command("pr / a", 0, 1),
                                  Command("pr / b", 0, 4),
                                  Command("night / a", 0, 4)};
  EXPECT_EQ(Sum(work, Grouping::kRun).rows(0).name(), "pr");
  EXPECT_EQ(Sum(work, Grouping::kTest).rows(0).name(), "a");
}

TEST(Report, TheChartKeepsEverySecondAsItsRangeGrows) {
  std::vector<Work> work;
  for (const int64_t hour : {0, 1, -30, 500, 2}) {
    work.push_back(Command("a", 3, 5));
    work.back().start_us += hour * 3'600'000'000;
  }
  const v1::Report::Chart chart = Sum(work).chart();
  const auto area = [&chart](const auto& means) {
    return std::reduce(means.begin(), means.end()) * chart.period_us() / 1e6;
  };
  EXPECT_NEAR(area(chart.slots()), 50, 1e-6);
  EXPECT_NEAR(area(chart.waiters()), 15, 1e-6);
  EXPECT_GT(chart.slots(0), 0);
  EXPECT_GT(*chart.slots().rbegin(), 0);
  EXPECT_GE(chart.slots_size(), Chart::kPeriods / 2);
}

}  // namespace
}  // namespace npud::daemon
