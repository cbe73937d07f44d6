// How long a report over a million stored commands takes, from opening the file
// to the finished message. The file goes in $TMPDIR, and is in the page cache.

#include <unistd.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <iostream>
#include <memory>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/time/clock.h"
#include "common/base/status_macros.h"
#include "daemon/history/history_file.h"
#include "daemon/history/query.h"

namespace npud::daemon {
namespace {

constexpr int kRecords = 1'000'000;
constexpr absl::Duration kGoal = absl::Seconds(2);
constexpr EventStamp kStamp = {.npud_start = 1'700'000'000'000'000};

// One every 2 s. A third have waited for the one before, and 1 in 100 failed.
Event Command(uint64_t n, int labels, absl::Time now) {
  const auto origin = [labels](uint64_t job) {
    const uint64_t label = job % labels;
    return Origin{job, std::make_shared<const Owner>(Owner{
                           1000, static_cast<pid_t>(job),
                           absl::StrCat("pull request ", label / 500,
                                        " / npu-xrt/test_", label % 500)})};
  };
  const absl::Duration held = absl::Milliseconds(100 + n % 1009);
  const absl::Duration waited = absl::Milliseconds(n % 3 == 0 ? n % 499 : 0);
  const absl::Time start = now - absl::Seconds(2) * (kRecords - n + 1);
  return {.type = EventType::kCommand,
          .start = start,
          .end = start + waited + held,
          .origin = origin(n),
          .kind = "gated",
          .outcome = n % 100 == 0 ? Outcome::kTimeout : Outcome::kEnded,
          .count = 2,
          .queue = waited,
          .command = std::make_shared<const CommandFacts>(
              CommandFacts{.held = held,
                           .slot_time = 2 * held,
                           .peak_contexts = 2,
                           .submissions = n % 50,
                           .blocker = n % 3 == 0 ? origin(n - 1) : Origin()}),
          .sequence = n};
}

absl::Status Fill(const std::string& path, int labels) {
  NPUD_ASSIGN_OR_RETURN(HistoryFile file, HistoryFile::Open(path, {}));
  const absl::Time now = absl::Now();
  Batch batch;
  for (int n = 1; n <= kRecords; ++n) {
    batch.events.push_back(Command(n, labels, now));
    if (n % 5000 != 0) continue;
    NPUD_RETURN_IF_ERROR(file.Write(batch, kStamp, now).status());
    batch.events.clear();
  }
  return absl::OkStatus();
}

absl::Status Measure(int labels) {
  const std::string path = std::filesystem::temp_directory_path() /
                           absl::StrCat("npud-benchmark-", getpid(), ".db");
  const absl::Cleanup remove = [&path] {
    for (const char* suffix : {"", "-wal", "-shm"})
      unlink((path + suffix).c_str());
  };
  NPUD_RETURN_IF_ERROR(Fill(path, labels));
  Query query = {.viewer = {.administrator = true},
                 .stamp = {.npud_start = kStamp.npud_start + 1}};
  query.request.set_jobs_only(true);
  const std::atomic<bool> cancelled = false;
  std::array<absl::Duration, 5> rounds;
  v1::Report report;
  for (absl::Duration& round : rounds) {
    const absl::Time start = absl::Now();
    NPUD_ASSIGN_OR_RETURN(Database file, OpenForQuery(path, cancelled));
    NPUD_ASSIGN_OR_RETURN(report,
                          MakeReport(query, Grouping::kLabel, 10'000, &file));
    round = absl::Now() - start;
  }
  std::ranges::sort(rounds);
  const absl::Duration median = rounds[rounds.size() / 2];
  std::cout << absl::StreamFormat(
      "%d commands, %d labels, %d MiB: median %.2f s, slowest %.2f s; %s\n",
      report.total().commands(), report.rows_size() + report.rows_left_out(),
      std::filesystem::file_size(path) >> 20, absl::ToDoubleSeconds(median),
      absl::ToDoubleSeconds(rounds.back()),
      median < kGoal ? "under 2 s" : "MISSES 2 s");
  return absl::OkStatus();
}

}  // namespace
}  // namespace npud::daemon

int main() {
  for (const int labels : {500, npud::daemon::kRecords}) {
    if (const absl::Status status = npud::daemon::Measure(labels);
        !status.ok()) {
      std::cerr << status << "\n";
      return 1;
    }
  }
}
