// Sums work up into a v1::Report.

#ifndef NPUD_DAEMON_HISTORY_REPORT_H_
#define NPUD_DAEMON_HISTORY_REPORT_H_

#include <cstdint>
#include <functional>
#include <map>
#include <memory_resource>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "daemon/history/chart.h"
#include "daemon/telemetry/event.h"
#include "proto/admin.pb.h"

namespace npud::daemon {

// What a report needs of a v1::Event that is work, which describes the fields.
// A million of those messages would take too long to make.
struct Work {
  // It points into `event`.
  static Work Of(const v1::Event& event);

  bool is_command = false;
  bool running = false;
  bool simulated = false;
  uint32_t uid = 0;
  std::string_view container;
  std::string_view label;
  std::string_view outcome;
  int64_t start_us = 0;
  int64_t duration_ns = 0;
  int64_t queue_ns = 0;
  // For a job, its load, sync and NPU time.
  int64_t held_ns = 0;
  // A command's submissions, or else `count`.
  int64_t runs = 0;

  // For a job: the same for all of one process.
  uint64_t client = 0;

  // For a command.
  int64_t slot_ns = 0;
  int64_t kept_waiting_ns = 0;
  int64_t peak_contexts = 0;
  bool is_part = false;
  bool continued = false;
  std::optional<uint32_t> blocker_uid;
  std::string_view blocker_container;
  std::string_view blocker_label;
};

enum class Grouping { kLabel, kUser, kRun, kTest };

// From ReportRequest.by.
absl::StatusOr<Grouping> ParseGrouping(const std::string& untrusted);

class ReportBuilder {
 public:
  ReportBuilder(Grouping grouping, uint64_t since_us, Viewer viewer)
      : grouping_(grouping),
        since_us_(static_cast<int64_t>(since_us)),
        viewer_(std::move(viewer)) {}

  // One client's jobs should come in the order in which they ended.
  void Add(const Work& work);
  // Lists up to `rows` rows.
  v1::Report Finish(uint32_t rows) const;

 private:
  struct Row {
    // Adds one entry's sums.
    void Add(const Row& more);
    void Fill(std::string_view name, v1::ReportRow& out) const;

    double waited_ns = 0;
    double held_ns = 0;
    double slot_ns = 0;
    double kept_waiting_ns = 0;
    uint64_t runs = 0;
    uint32_t commands = 0;
    uint32_t running = 0;
    uint32_t failures = 0;
    uint32_t peak_contexts = 0;
    int64_t longest_hold_ns = 0;
    int64_t longest_hold_end_us = 0;

    std::optional<uint32_t> uid;
    std::string_view blocker;
    int64_t blocked_ns = 0;
    // Most rows have one client, which then needs no place in `clients_`.
    uint64_t first_client = 0;
    int64_t first_client_end_us = 0;
  };

  // Valid until the next call.
  std::string_view NameOf(uint32_t uid, std::string_view container,
                          std::string_view label);
  // A copy that lasts as long as this object.
  std::string_view Keep(std::string_view text);
  Row& RowOf(const Work& work);
  Row SumsOfJob(const Work& job, int64_t end_us, Row& row);
  Row SumsOfCommand(const Work& command, Row& row);
  void Plot(Chart::Series series, int64_t from_us, int64_t until_us,
            double total_ns);

  const Grouping grouping_;
  const int64_t since_us_;
  const Viewer viewer_;

  std::pmr::monotonic_buffer_resource memory_;
  std::pmr::unordered_map<std::string_view, Row> rows_{&memory_};
  // The same in the order of their memory, which is far quicker to walk.
  std::vector<const std::pair<const std::string_view, Row>*> listed_;
  // When each further client's last job ended.
  std::pmr::unordered_map<uint64_t, int64_t> clients_{&memory_};
  Row total_;
  std::map<std::string, uint64_t, std::less<>> failures_;
  Chart chart_;
  int64_t from_us_ = INT64_MAX;
  int64_t until_us_ = 0;
  bool simulated_ = false;
  std::string user_name_;
};

// For Work::client. It is odd.
inline uint64_t ClientKey(uint64_t npud_start, uint32_t pid) {
  return npud_start << 23 | uint64_t{pid} << 1 | 1;
}

}  // namespace npud::daemon

#endif  // NPUD_DAEMON_HISTORY_REPORT_H_
