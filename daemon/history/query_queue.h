// Runs slow reads on threads, away from the loop's lock and fairly.
//
// A user has one running at a time, and users take turns. Needs the loop's
// lock. Its threads never take that, so nothing has to wait for them.

#ifndef NPUD_DAEMON_HISTORY_QUERY_QUEUE_H_
#define NPUD_DAEMON_HISTORY_QUERY_QUEUE_H_

#include <atomic>
#include <deque>
#include <functional>
#include <list>
#include <map>
#include <memory>

#include "absl/status/status.h"
#include "common/base/user_id.h"
#include "common/loop/event_loop.h"

namespace npud::daemon {

class QueryQueue {
 public:
  static constexpr size_t kMaxRunning = 3;
  static constexpr size_t kMaxWaitingOfAUser = 64;
  static constexpr absl::Duration kTimeLimit = absl::Seconds(20);

  // Runs without the lock. It should end soon once the flag is set, and must
  // own all that it uses.
  using Read = std::function<void(const std::atomic<bool>& cancelled)>;

  struct Task {
    // Both are called under the lock: the first when its turn has come, and the
    // second once the read has returned, or with the reason why it did not.
    std::function<Read()> prepare;
    std::function<void(const absl::Status&)> done;
  };

  explicit QueryQueue(EventLoop& loop) : loop_(loop) {}
  ~QueryQueue();

  // Dropping the returned token cancels the task.
  std::shared_ptr<void> Add(const UserId& user, Task task);

 private:
  struct Ticket;
  struct Signals;
  struct Running {
    UserId user;
    std::weak_ptr<Ticket> ticket;
    std::shared_ptr<Signals> signals;
    EventLoop::Handle watch;
    EventLoop::Handle limit;
  };

  void Advance();
  absl::Status Start(const UserId& user, const std::shared_ptr<Ticket>& ticket);
  void End(std::list<Running>::iterator running, const absl::Status& status);

  EventLoop& loop_;
  std::map<UserId, std::deque<std::weak_ptr<Ticket>>> waiting_;
  // The users who have tasks waiting and none running, in their order.
  std::deque<UserId> turns_;
  std::list<Running> running_;
};

}  // namespace npud::daemon

#endif  // NPUD_DAEMON_HISTORY_QUERY_QUEUE_H_
