#ifndef NPUD_DAEMON_SCHEDULER_HOG_LIMIT_H_
#define NPUD_DAEMON_SCHEDULER_HOG_LIMIT_H_

#include "absl/time/time.h"
#include "common/loop/event_loop.h"
#include "daemon/scheduler/arbiter.h"

namespace npud::daemon {

// npud's setting max-hold. It has a tenant's holders ended when they have held
// for that long without a break, once they have kept others out for a few
// seconds. Those leave them the time to give way by themselves. It takes one
// tenant at a time, the oldest first, since that may be enough.
class HogLimit {
 public:
  // An infinite `limit` is none. The arbiter must not settle once this is gone.
  HogLimit(EventLoop& loop, Arbiter& arbiter, absl::Duration limit);

  void set_limit(absl::Duration limit);

 private:
  absl::Duration Grace() const;
  absl::Time DueOf(core::HolderId id, const Hold& hold) const;
  void Plan();
  void EndOldest();

  EventLoop& loop_;
  Arbiter& arbiter_;
  absl::Duration limit_;
  absl::Time last_ended_ = absl::InfinitePast();
  EventLoop::Handle due_;
};

}  // namespace npud::daemon

#endif  // NPUD_DAEMON_SCHEDULER_HOG_LIMIT_H_
