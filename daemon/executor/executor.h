#ifndef NPUD_DAEMON_EXECUTOR_EXECUTOR_H_
#define NPUD_DAEMON_EXECUTOR_EXECUTOR_H_

#include <list>
#include <memory>

#include "common/loop/event_loop.h"
#include "daemon/device/worker_pool.h"
#include "daemon/executor/domain.h"
#include "daemon/scheduler/arbiter.h"

namespace npud::daemon {

// Keeps each domain while it has members or holds anything.
class Executor {
 public:
  // A share in a domain. When a private domain's last one goes, so do its
  // contexts and any run. A share group's stay, for its next member.
  struct Membership {
    Domain& domain;
    core::TenantId tenant;
  };

  explicit Executor(const ExecutorEnvironment& environment)
      : environment_(environment) {}

  const ExecutorEnvironment& environment() const { return environment_; }

  // Joins the user's domain for `owner.share_group`, or if that is empty makes
  // a private one. The result must not outlive this object.
  std::shared_ptr<const Membership> Join(const Owner& owner);

 private:
  struct Entry {
    Owner owner;
    core::TenantId tenant;
    std::unique_ptr<Domain> domain;
    std::weak_ptr<const Membership> members;
  };

  void SweepSoon();

  const ExecutorEnvironment environment_;
  std::list<Entry> entries_;
  EventLoop::Handle sweep_;
};

}  // namespace npud::daemon

#endif  // NPUD_DAEMON_EXECUTOR_EXECUTOR_H_
