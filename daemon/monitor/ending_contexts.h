#ifndef NPUD_DAEMON_MONITOR_ENDING_CONTEXTS_H_
#define NPUD_DAEMON_MONITOR_ENDING_CONTEXTS_H_

#include <sys/types.h>

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "absl/time/time.h"
#include "daemon/arbiter/arbiter.h"
#include "proto/worker.pb.h"

namespace npud {

// Follows the contexts of dead processes. On current drivers a run outlives its
// process: it goes on writing, and keeps all that process's contexts.
class EndingContexts {
 public:
  // `same_pids`: the driver's list gives pids as this process sees them.
  EndingContexts(Arbiter& arbiter, bool same_pids)
      : arbiter_(arbiter), same_pids_(same_pids) {}

  // As Arbiter::Watcher::AwaitEnd.
  std::shared_ptr<void> Add(Arbiter::Death death, std::function<void()> done,
                            absl::Time now);

  // When the driver should next be asked for its list.
  absl::Time Due() const;
  // Takes the answer to a question that was sent at `asked`. It also charges
  // the contexts of dead processes that npud did not know.
  void Observe(const wire::Inspection& inspection, absl::Time asked,
               absl::Time now);

  // Whether a dead process is known to have a run on the device.
  bool running() const;
  // A process whose run has lasted for longer than `patience`, if any. It is
  // then no longer due.
  std::optional<pid_t> Overdue(absl::Duration patience, absl::Time now);

 private:
  struct Entry {
    Arbiter::Death death;
    std::function<void()> done;
    absl::Time died;
    absl::Time last_running;
    bool running = false;
    bool overdue = false;
  };

  // For a process that npud never heard of, or that an earlier npud knew.
  struct Stranger {
    std::unique_ptr<Holder> holder;
    std::shared_ptr<void> wait;
  };

  std::vector<std::shared_ptr<Entry>> Entries() const;
  bool IsKnown(pid_t pid) const;
  void Adopt(pid_t pid, const wire::Inspection& inspection, absl::Time died);

  Arbiter& arbiter_;
  const bool same_pids_;
  std::vector<std::weak_ptr<Entry>> entries_;
  std::map<pid_t, Stranger> strangers_;
  absl::Time observed_ = absl::InfinitePast();
};

}  // namespace npud

#endif  // NPUD_DAEMON_MONITOR_ENDING_CONTEXTS_H_
