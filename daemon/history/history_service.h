// What npud remembers, in memory and in its history file, for clients to read.
// Needs the loop's lock.

#ifndef NPUD_DAEMON_HISTORY_HISTORY_SERVICE_H_
#define NPUD_DAEMON_HISTORY_HISTORY_SERVICE_H_

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "common/loop/event_loop.h"
#include "daemon/history/options.h"
#include "daemon/history/query_queue.h"
#include "daemon/scheduler/arbiter.h"
#include "daemon/telemetry/event_feed.h"
#include "daemon/telemetry/event_log.h"
#include "proto/admin.pb.h"

namespace npud::daemon {

class HistoryWriter;
struct Query;

class HistoryService {
 public:
  template <typename Response>
  using Reply = std::function<void(absl::StatusOr<Response>)>;

  // It has `arbiter` number jobs from where the last npud stopped. The log's
  // sinks must be removed before it goes. If the disk is stuck, this and the
  // destructor each take 2 s.
  HistoryService(EventLoop& loop, EventLog& log, Arbiter& arbiter,
                 const HistoryOptions& options);
  ~HistoryService();

  // Each replies now, or later unless the returned token has been dropped.
  std::shared_ptr<void> Read(const v1::ReadEventsRequest& untrusted,
                             const Viewer& viewer,
                             Reply<v1::ReadEventsResponse> reply);
  std::shared_ptr<void> Report(const v1::ReportRequest& untrusted,
                               const Viewer& viewer, Reply<v1::Report> reply);

  // As in HistoryWriter.
  std::string fault() const;
  uint64_t dropped() const;

 private:
  void OnEvent(const Event& event);
  void OnCheckpoint(const Event& command);
  Event InWallTime(Event event) const;
  // With no more than `most` of the events in memory.
  Query MakeQuery(const v1::ReadEventsRequest& request, const Viewer& viewer,
                  size_t most) const;

  const EventLog& log_;
  Arbiter& arbiter_;
  // Null if there is no file.
  const std::shared_ptr<HistoryWriter> writer_;
  EventFeed feed_;
  // Each running command's latest checkpoint, by its job.
  std::map<uint64_t, Event> running_;
  QueryQueue queries_;
};

}  // namespace npud::daemon

#endif  // NPUD_DAEMON_HISTORY_HISTORY_SERVICE_H_
