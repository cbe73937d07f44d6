// A worker therefore aborts its contexts before it exits, which takes up to 2
// s, and is killed only if that fails. Where the driver hides a gated program's
// contexts from npud, one that does not end counts as an outsider's instead of
// making the device sick.

#ifndef NPUD_DAEMON_DEVICE_ENDING_CONTEXTS_H_
#define NPUD_DAEMON_DEVICE_ENDING_CONTEXTS_H_

#include <sys/types.h>

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "absl/time/time.h"
#include "daemon/scheduler/arbiter.h"
#include "proto/worker.pb.h"

namespace npud::daemon {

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

  // How long the driver's watchdog may need to end a run.
  absl::Duration patience() const { return patience_; }
  void set_patience(absl::Duration patience) { patience_ = patience; }

  // When the driver should next be asked for its list.
  absl::Time Due(bool even_overdue) const;
  // Takes the answer to a question that was sent at `asked`. It also charges
  // the contexts of dead processes that npud did not know.
  void Observe(const wire::Inspection& inspection, absl::Time asked,
               absl::Time now);

  // Whether a dead process is known to have a run on the device.
  bool running() const;
  // A process whose run has been seen to outlast the patience, if any.
  std::optional<pid_t> Overdue() const;

 private:
  struct Entry {
    Arbiter::Death death;
    std::function<void()> done;
    absl::Time died;
    absl::Time last_running;
    bool running = false;
  };

  // For a process that npud never heard of, or that an earlier npud knew.
  struct UnknownProcess {
    std::unique_ptr<Holder> holder;
    std::shared_ptr<void> wait;
  };

  std::vector<std::shared_ptr<Entry>> Entries() const;
  bool IsOverdue(const Entry& entry) const;
  bool IsKnown(pid_t pid) const;
  void Adopt(pid_t pid, const wire::Inspection& inspection, absl::Time died);

  Arbiter& arbiter_;
  const bool same_pids_;
  absl::Duration patience_;
  std::vector<std::weak_ptr<Entry>> entries_;
  std::map<pid_t, UnknownProcess> unknown_;
  absl::Time observed_ = absl::InfinitePast();
};

}  // namespace npud::daemon

#endif  // NPUD_DAEMON_DEVICE_ENDING_CONTEXTS_H_
