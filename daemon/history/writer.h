// Stores events on a thread of its own, so that no caller waits for the disk.
//
// It writes what has come ten times a second. While that fails it tries again
// each second, and keeps a bounded number of each shelf's events meanwhile. A
// damaged file is set aside and a new one begun. Any thread may call it.

#ifndef NPUD_DAEMON_HISTORY_WRITER_H_
#define NPUD_DAEMON_HISTORY_WRITER_H_

#include <array>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "common/os/lock.h"
#include "daemon/history/history_file.h"
#include "daemon/history/id_file.h"
#include "daemon/history/options.h"

namespace npud::daemon {

class HistoryWriter {
 public:
  static constexpr size_t kQueuedOfEachShelf = 8192;

  // Waits up to 2 s for the ids that earlier npuds used. The thread shares the
  // object, since a stuck disk can keep it past Stop.
  static std::shared_ptr<HistoryWriter> Start(HistoryOptions options);
  // Waits up to 2 s for the rest to be stored.
  void Stop(uint64_t next_job);

  // Their times must be times of day. A command's event replaces what was kept
  // of it as running.
  void Add(Event event);
  void KeepRunning(Event command);

  // A reader has met damage, so the file is to be checked.
  void Suspect();
  // Waits briefly for the file to be opened, and says whether the disk answers.
  bool AwaitFile();

  const std::string& path() const { return options_.path; }
  uint64_t npud_start() const { return npud_start_; }
  // The least id that a job may have. It grows if the disk answered late.
  uint64_t first_job() const { return first_job_; }
  uint64_t dropped() const { return dropped_; }
  // What is wrong and what to do about it, or nothing. It is printable.
  std::string fault() const;

 private:
  using Clock = std::chrono::steady_clock;

  explicit HistoryWriter(HistoryOptions options);

  bool IsStuck() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  std::string StuckFault() const;
  void Wake() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  // The rest runs on the thread.
  void Serve();
  void TakeBatch() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Tell(const absl::Status& status, const std::string& kept_aside)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // These return whether the file wants another Write soon.
  absl::StatusOr<bool> StoreOrStartAnew(std::string& kept_aside);
  absl::StatusOr<bool> Store();
  absl::Status OpenFiles();
  absl::Status Adopt(const UsedIds& used);
  absl::Status ReserveIds();

  const HistoryOptions options_;
  std::atomic<uint64_t> npud_start_;
  std::atomic<uint64_t> first_job_ = 1;
  std::atomic<uint64_t> highest_job_ = 0;
  std::atomic<uint64_t> dropped_ = 0;
  std::atomic<bool> suspect_ = false;

  // Never held during a system call on the files.
  mutable Mutex mutex_;
  std::condition_variable changed_;
  std::vector<Event> queue_ ABSL_GUARDED_BY(mutex_);
  std::array<size_t, kEventShelves> queued_ ABSL_GUARDED_BY(mutex_) = {};
  std::map<uint64_t, Event> running_ ABSL_GUARDED_BY(mutex_);
  bool running_changed_ ABSL_GUARDED_BY(mutex_) = false;
  bool woken_ ABSL_GUARDED_BY(mutex_) = false;
  // Start may return; it has; the first attempt to store is over.
  bool ids_known_ ABSL_GUARDED_BY(mutex_) = false;
  bool started_ ABSL_GUARDED_BY(mutex_) = false;
  bool tried_ ABSL_GUARDED_BY(mutex_) = false;
  // Stop's argument; the thread has ended, or Stop has given up on it.
  std::optional<uint64_t> final_job_ ABSL_GUARDED_BY(mutex_);
  bool ended_ ABSL_GUARDED_BY(mutex_) = false;
  // When the disk will count as stuck, and whether the log has said so.
  Clock::time_point stuck_at_ ABSL_GUARDED_BY(mutex_) =
      Clock::time_point::max();
  bool said_stuck_ ABSL_GUARDED_BY(mutex_) = false;
  std::string failure_ ABSL_GUARDED_BY(mutex_);
  std::string damage_ ABSL_GUARDED_BY(mutex_);

  // Only the thread uses these.
  std::optional<IdFile> ids_;
  std::optional<HistoryFile> file_;
  bool adopted_ = false;
  uint64_t reserved_ = 0;
  Batch batch_;
};

}  // namespace npud::daemon

#endif  // NPUD_DAEMON_HISTORY_WRITER_H_
