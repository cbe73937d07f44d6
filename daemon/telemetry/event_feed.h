#ifndef NPUD_DAEMON_TELEMETRY_EVENT_FEED_H_
#define NPUD_DAEMON_TELEMETRY_EVENT_FEED_H_

#include <functional>
#include <list>
#include <memory>

#include "absl/status/statusor.h"
#include "common/loop/event_loop.h"
#include "daemon/telemetry/event_log.h"
#include "daemon/telemetry/event_view.h"
#include "proto/admin.pb.h"

namespace npud::daemon {

// Shows the event log to clients, each as much as it may see.
class EventFeed {
 public:
  using Reply =
      std::function<void(const absl::StatusOr<v1::ReadEventsResponse>&)>;

  EventFeed(EventLoop& loop, EventLog& log, uint64_t npud_start,
            bool simulated);

  // For the events in the log, as of now.
  EventStamp Stamp() const;

  // Replies now, or later unless the returned token has been dropped by then.
  // The request has been checked, and its cursor is from this npud.
  std::shared_ptr<void> Read(const v1::ReadEventsRequest& request,
                             const Viewer& viewer, Reply reply);

 private:
  struct Follower {
    v1::ReadEventsRequest request;
    Viewer viewer;
    Reply reply;
  };

  v1::ReadEventsResponse Page(const v1::ReadEventsRequest& request,
                              const Viewer& viewer) const;
  void Wake();

  EventLoop& loop_;
  const EventLog& log_;
  const uint64_t npud_start_;
  const bool simulated_;
  std::list<std::weak_ptr<Follower>> followers_;
  bool waking_ = false;
  EventLoop::Handle wake_;
};

}  // namespace npud::daemon

#endif  // NPUD_DAEMON_TELEMETRY_EVENT_FEED_H_
