#ifndef NPUD_DAEMON_SERVER_EVENT_FEED_H_
#define NPUD_DAEMON_SERVER_EVENT_FEED_H_

#include <functional>
#include <list>
#include <memory>

#include "absl/status/statusor.h"
#include "daemon/events/event_log.h"
#include "daemon/loop/event_loop.h"
#include "daemon/server/caller.h"
#include "proto/admin.pb.h"

namespace npud {

// Shows the event log to clients, each as much as it may see.
class EventFeed {
 public:
  using Reply =
      std::function<void(const absl::StatusOr<v1::ReadEventsResponse>&)>;

  EventFeed(EventLoop& loop, EventLog& log);

  // Replies now, or later unless the returned token has been dropped by then.
  std::shared_ptr<void> Read(const v1::ReadEventsRequest& untrusted,
                             const Caller& caller, Reply reply);

 private:
  struct Follower {
    v1::ReadEventsRequest request;
    Caller caller;
    Reply reply;
  };

  v1::ReadEventsResponse Page(const v1::ReadEventsRequest& request,
                              const Caller& caller) const;
  void Wake();

  EventLoop& loop_;
  const EventLog& log_;
  std::list<std::weak_ptr<Follower>> followers_;
  bool waking_ = false;
  EventLoop::Handle wake_;
};

}  // namespace npud

#endif  // NPUD_DAEMON_SERVER_EVENT_FEED_H_
