#include "daemon/history/history_file.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>
#include <memory>
#include <thread>

#include "absl/strings/str_cat.h"
#include "common/os/file.h"
#include "daemon/history/query.h"
#include "daemon/history/writer.h"

namespace npud::daemon {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

constexpr uint64_t kStart = 1'700'000'100'000'000;
constexpr absl::Time kNow = absl::FromUnixMicros(kStart);

class HistoryFileTest : public testing::Test {
 protected:
  Event Make(EventType type, Outcome outcome, absl::Time end = kNow) {
    ++sequence_;
    return {.type = type,
            .start = end,
            .end = end,
            .origin = {sequence_, owner_},
            .outcome = outcome,
            .sequence = sequence_};
  }

  void Write(HistoryFile& file, Batch batch, absl::Time now = kNow) {
    while (file.Write(std::exchange(batch, {}), {kStart}, now).value()) {
    }
  }
  void WriteMany(HistoryFile& file, int count, EventType type,
                 Outcome outcome) {
    for (int done = 0; done < count; done += 500) {
      Batch batch;
      for (int i = 0; i < 500; ++i) batch.events.push_back(Make(type, outcome));
      Write(file, std::move(batch));
    }
  }

  int64_t Ask(const std::string& sql) {
    return Database::Open(path_, Database::Access::kRead)->Number(sql).value();
  }
  int64_t CountOn(Shelf shelf) {
    return Ask(
        absl::StrCat("SELECT count(*) FROM events WHERE shelf = ", shelf));
  }

  Query Everything() const {
    return {.viewer = {.owner = *owner_},
            .stamp = {kStart},
            .last_sequence = sequence_};
  }
  v1::ReadEventsResponse Page(const Query& query) {
    Database file = OpenForQuery(path_, cancelled_).value();
    return ReadPage(query, &file).value();
  }
  std::vector<uint64_t> Jobs(const Query& query) {
    std::vector<uint64_t> jobs;
    const v1::ReadEventsResponse page = Page(query);
    for (const v1::Event& event : page.events()) jobs.push_back(event.job());
    return jobs;
  }

  const std::string path_ = absl::StrCat(
      testing::TempDir(), "/",
      testing::UnitTest::GetInstance()->current_test_info()->name());
  const std::shared_ptr<const Owner> owner_ =
      std::make_shared<const Owner>(Owner{1000, 1, "some test"});
  const std::atomic<bool> cancelled_ = false;
  uint64_t sequence_ = 0;
};

TEST_F(HistoryFileTest, ReadsAndWritesAFileOfVersion1) {
  std::ofstream(path_).close();
  ASSERT_TRUE(
      Database::Open(path_, Database::Access::kWrite)
          ->Execute(
              ReadFile("daemon/history/testdata/version1.sql", 1 << 20).value())
          .ok());
  HistoryFile file = HistoryFile::Open(path_, {}).value();
  EXPECT_EQ(file.FindUsedIds()->next_job, 9);
  ASSERT_TRUE(file.EndLeftovers(kStart).ok());
  Write(file, {{Make(EventType::kJob, Outcome::kCompleted)}});

  Query query = Everything();
  query.viewer.owner.container = "c1";
  const v1::ReadEventsResponse page = Page(query);
  ASSERT_EQ(page.events_size(), 4);
  EXPECT_FALSE(page.events(0).has_uid());
  EXPECT_EQ(
      page.events(1).ShortDebugString(),
      "sequence: 2 type: \"command\" start_us: 1700000001000000 "
      "duration_ns: 9000000000 job: 7 context: 14 uid: 1000 pid: 4711 "
      "label: \"nightly / gemm\" kind: \"gated\" reason: \"why\" count: 3 "
      "queue_ns: 2000000000 load_ns: 11 sync_ns: 12 npu_ns: 13 "
      "outcome: \"timeout\" detail: \"a run hung\" share_group: \"ci\" "
      "design: \"abc\" swaps: 15 power_mode: \"turbo\" held_ns: 6000000000 "
      "slot_ns: 12000000000 peak_contexts: 2 submissions: 40 "
      "kept_waiting_ns: 5000000000 blocker_job: 4 blocker_uid: 1001 "
      "blocker_label: \"other\" outsiders: 16 part_of: 5 continued: true "
      "hung_runs: 17 npud_start: 1700000000000000 simulated: true "
      "container: \"c1\" blocker_container: \"c2\"");
  EXPECT_EQ(page.events(2).label(), "hog");
  EXPECT_EQ(page.events(2).detail(), "npud stopped while it ran");
}

TEST_F(HistoryFileTest, HasAColumnForEachFieldOfAnEvent) {
  const HistoryFile file = HistoryFile::Open(path_, {}).value();
  EXPECT_EQ(Ask("SELECT count(*) FROM pragma_table_info('events')"),
            v1::Event::descriptor()->field_count() + 1);
}

TEST_F(HistoryFileTest, AFloodPushesOutNoCommandOrFailure) {
  HistoryFile file = HistoryFile::Open(path_, {.bytes = 1 << 20}).value();
  WriteMany(file, 3000, EventType::kCommand, Outcome::kEnded);
  WriteMany(file, 500, EventType::kJob, Outcome::kError);
  WriteMany(file, 8000, EventType::kJob, Outcome::kCompleted);
  WriteMany(file, 8000, EventType::kFreed, Outcome::kNone);
  WriteMany(file, 8000, EventType::kJob, Outcome::kRejected);
  EXPECT_EQ(CountOn(kCommandShelf), 3000);
  EXPECT_EQ(CountOn(kFailureShelf), 500);
  EXPECT_GT(CountOn(kCompletedShelf), 500);
  EXPECT_EQ(Ask("SELECT max(sequence) FROM events"), sequence_);
  EXPECT_LE(std::filesystem::file_size(path_) +
                std::filesystem::file_size(path_ + "-wal"),
            1 << 20);
}

TEST_F(HistoryFileTest, ALowerLimitShrinksItToItsLatestCommands) {
  {
    HistoryFile file = HistoryFile::Open(path_, {}).value();
    WriteMany(file, 500, EventType::kJob, Outcome::kError);
    WriteMany(file, 25'000, EventType::kCommand, Outcome::kEnded);
  }
  HistoryFile file = HistoryFile::Open(path_, {.bytes = 1 << 20}).value();
  Write(file, {});
  EXPECT_LE(std::filesystem::file_size(path_), 1 << 20);
  EXPECT_EQ(CountOn(kFailureShelf), 500);
  EXPECT_GT(CountOn(kCommandShelf), 3000);
  EXPECT_EQ(Ask("SELECT min(sequence) FROM events WHERE type = 'command'"),
            sequence_ - CountOn(kCommandShelf) + 1);
}

TEST_F(HistoryFileTest, ForgetsWhatIsTooOldEvenBehindARowFromTheFuture) {
  HistoryFile file = HistoryFile::Open(path_, {.age = absl::Hours(10)}).value();
  Batch batch;
  for (const int hours : {1000, 0, 1, 2})
    batch.events.push_back(
        Make(EventType::kCommand, Outcome::kEnded, kNow + absl::Hours(hours)));
  Write(file, batch);
  EXPECT_THAT(Jobs(Everything()), ElementsAre(1, 2, 3, 4));
  Write(file, {}, kNow + absl::Hours(11.5));
  EXPECT_THAT(Jobs(Everything()), ElementsAre(1, 4));
}

TEST_F(HistoryFileTest, AQuerySeesEachEventOnceWhereverItIs) {
  HistoryFile file = HistoryFile::Open(path_, {}).value();
  std::vector<Event> e;
  for (const Outcome outcome :
       {Outcome::kEnded, Outcome::kKilled, Outcome::kEnded, Outcome::kEnded,
        Outcome::kEnded, Outcome::kEnded}) {
    e.push_back(Make(EventType::kCommand, outcome));
  }
  // The third was dropped, and the last came after the query.
  Write(file, {{e[0], e[1], e[3], e[5]}});
  Query query = Everything();
  query.last_sequence = 5;
  query.recent = {e[2], e[3], e[4]};
  EXPECT_THAT(Jobs(query), ElementsAre(1, 2, 3, 4, 5));
  query.request.set_jobs_only(true);
  Database reader = OpenForQuery(path_, cancelled_).value();
  EXPECT_EQ(MakeReport(query, Grouping::kLabel, 1, &reader)->total().commands(),
            5);
  query.request.set_last(4);
  EXPECT_THAT(Jobs(query), ElementsAre(2, 3, 4, 5));
}

TEST_F(HistoryFileTest, PagesFollowEachOther) {
  HistoryFile file = HistoryFile::Open(path_, {}).value();
  WriteMany(file, 1500, EventType::kCommand, Outcome::kEnded);
  WriteMany(file, 1500, EventType::kJob, Outcome::kCompleted);
  Query query = Everything();
  query.stamp.npud_start = kStart + 2;
  query.last_sequence = 0;
  const v1::ReadEventsResponse first = Page(query);
  ASSERT_TRUE(first.more());
  query.request.set_npud_start(first.npud_start());
  query.request.set_after(first.cursor());
  const v1::ReadEventsResponse second = Page(query);
  ASSERT_FALSE(second.events().empty());
  EXPECT_EQ(second.events(0).job(), first.events_size() + 1);
  EXPECT_EQ(first.events_size() + second.events_size(), 3000);
  EXPECT_FALSE(second.more());
  EXPECT_EQ(second.npud_start(), kStart + 2);
}

TEST_F(HistoryFileTest, TheWriterKeepsOnlyWhatStillRanAtItsStop) {
  auto writer = HistoryWriter::Start({path_});
  const Event ended = Make(EventType::kCommand, Outcome::kEnded, absl::Now());
  writer->KeepRunning(ended);
  writer->KeepRunning(Make(EventType::kCommand, Outcome::kEnded, absl::Now()));
  writer->Add(ended);
  writer->Stop(/*next_job=*/3);

  writer = HistoryWriter::Start({path_});
  ASSERT_TRUE(writer->AwaitFile());
  EXPECT_EQ(writer->first_job(), 3);
  Query query = Everything();
  query.stamp.npud_start = writer->npud_start();
  const v1::ReadEventsResponse page = Page(query);
  ASSERT_EQ(page.events_size(), 2);
  EXPECT_EQ(page.events(0).detail(), "");
  EXPECT_EQ(page.events(1).detail(), "npud stopped while it ran");
  writer->Stop(3);
}

TEST_F(HistoryFileTest, AWriterThatCannotStoreDropsAFloodButNoCommand) {
  const auto first = HistoryWriter::Start({path_});
  const auto second = HistoryWriter::Start({path_});
  ASSERT_TRUE(second->AwaitFile());
  EXPECT_THAT(second->fault(), HasSubstr("another npud is using it"));
  const size_t flood = 3 * HistoryWriter::kQueuedOfEachShelf;
  for (size_t i = 0; i < flood; ++i)
    second->Add(Make(EventType::kJob, Outcome::kCompleted, absl::Now()));
  second->Add(Make(EventType::kCommand, Outcome::kEnded, absl::Now()));
  EXPECT_GE(second->dropped(), HistoryWriter::kQueuedOfEachShelf);
  first->Stop(1);
  second->Stop(1);
  // A slow machine may take longer than Stop waits.
  while (CountOn(kCommandShelf) == 0) std::this_thread::yield();
  EXPECT_EQ(CountOn(kCompletedShelf) + second->dropped(), flood);
}

}  // namespace
}  // namespace npud::daemon
