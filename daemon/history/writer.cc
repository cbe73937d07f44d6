#include "daemon/history/writer.h"

#include <spdlog/spdlog.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "common/base/status_macros.h"
#include "common/base/text.h"
#include "common/os/background.h"

namespace npud::daemon {
namespace {

constexpr auto kBatchTime = std::chrono::milliseconds(100);
constexpr auto kRetryTime = std::chrono::seconds(1);
// How long a start, a stop or a query waits for the thread.
constexpr auto kPatience = std::chrono::seconds(2);
constexpr auto kStuckAfter = std::chrono::seconds(10);
// Job ids are written down this far ahead, in case npud is killed.
constexpr uint64_t kReservedJobs = 1'000'000;

const char* Advice(const absl::Status& status) {
  if (absl::IsResourceExhausted(status))
    return "; make room, and npud goes on by itself";
  return absl::IsUnavailable(status) ? "; check the file and its disk" : "";
}

}  // namespace

HistoryWriter::HistoryWriter(HistoryOptions options)
    : options_(std::move(options)),
      npud_start_(absl::ToUnixMicros(absl::Now())) {}

std::shared_ptr<HistoryWriter> HistoryWriter::Start(HistoryOptions options) {
  // That also keeps SQLite from taking it for a URI, or for ":memory:".
  std::error_code error;
  if (auto path = std::filesystem::absolute(options.path, error); !error)
    options.path = path;
  std::shared_ptr<HistoryWriter> self(new HistoryWriter(std::move(options)));
  const Locked lock(self->mutex_);
  if (!StartThread([self] { self->Serve(); })) {
    self->Tell(absl::UnknownError("cannot start a thread; restart npud"), "");
    self->ids_known_ = self->tried_ = self->ended_ = true;
  }
  const auto until = Clock::now() + kPatience;
  while (!self->ids_known_ && Clock::now() < until)
    self->mutex_.Wait(self->changed_, until);
  if (!self->ids_known_) self->stuck_at_ = until;
  self->started_ = true;
  return self;
}

void HistoryWriter::Stop(uint64_t next_job) {
  const Locked lock(mutex_);
  final_job_ = next_job;
  changed_.notify_all();
  const auto until = Clock::now() + kPatience;
  while (!ended_ && Clock::now() < until) mutex_.Wait(changed_, until);
  if (!std::exchange(ended_, true))
    spdlog::warn("{}; the last events may be lost", StuckFault());
}

void HistoryWriter::Add(Event event) {
  const Locked lock(mutex_);
  highest_job_ = std::max<uint64_t>(highest_job_, event.origin.job);
  if (event.type == EventType::kCommand)
    running_changed_ |= running_.erase(event.origin.job) > 0;
  if (size_t& queued = queued_[ShelfOf(event)]; queued < kQueuedOfEachShelf) {
    ++queued;
    queue_.push_back(std::move(event));
  } else if (dropped_++ == 0) {
    spdlog::warn("the history file cannot keep up, so events are left out");
  }
  Wake();
}

void HistoryWriter::KeepRunning(Event command) {
  const Locked lock(mutex_);
  const uint64_t job = command.origin.job;
  highest_job_ = std::max<uint64_t>(highest_job_, job);
  running_[job] = std::move(command);
  running_changed_ = true;
  Wake();
}

void HistoryWriter::Suspect() {
  suspect_ = true;
  const Locked lock(mutex_);
  Wake();
}

void HistoryWriter::Wake() {
  if (!std::exchange(woken_, true)) changed_.notify_all();
  if (IsStuck() && !std::exchange(said_stuck_, true))
    spdlog::warn("{}", StuckFault());
}

bool HistoryWriter::AwaitFile() {
  const Locked lock(mutex_);
  while (!tried_ && !IsStuck())
    mutex_.Wait(changed_, std::min(stuck_at_, Clock::now() + kPatience));
  return !IsStuck();
}

bool HistoryWriter::IsStuck() const {
  return stuck_at_ != Clock::time_point::max() && Clock::now() >= stuck_at_;
}

std::string HistoryWriter::StuckFault() const {
  return absl::StrCat("history is not being stored in ", Quoted(path()),
                      ": its disk does not answer; see `dmesg`");
}

std::string HistoryWriter::fault() const {
  const Locked lock(mutex_);
  if (IsStuck()) return StuckFault();
  return failure_.empty() ? damage_ : failure_;
}

void HistoryWriter::Serve() {
  std::string kept_aside;
  const Locked lock(mutex_);
  while (!ended_) {
    // A batch that failed is tried again before more is taken.
    const bool is_retry = !batch_.events.empty();
    if (!is_retry) TakeBatch();
    const std::optional<uint64_t> final_job = final_job_;
    stuck_at_ = std::min(stuck_at_, Clock::now() + kStuckAfter);
    const std::string was_aside = kept_aside;
    absl::StatusOr<bool> more;
    {
      const Unlocked unlocked(mutex_);
      more = StoreOrStartAnew(kept_aside);
    }
    stuck_at_ = Clock::time_point::max();
    // A new file lacks the commands that are running.
    if (kept_aside != was_aside) running_changed_ = woken_ = true;
    ids_known_ = tried_ = true;
    changed_.notify_all();
    // The process may be exiting, and its log gone.
    if (ended_) break;
    Tell(more.status(), kept_aside);
    if (final_job && !(is_retry && more.ok())) {
      const Unlocked unlocked(mutex_);
      if (ids_ && adopted_) {
        ids_->Write({std::max<uint64_t>(*final_job, first_job_), npud_start_})
            .IgnoreError();
      }
      file_.reset();
      ids_.reset();
      break;
    }
    const bool watchful = !more.ok() || *more || !kept_aside.empty();
    auto until =
        Clock::now() +
        (watchful ? kRetryTime
                  : absl::ToChronoSeconds(TrimPeriod(options_.limits)));
    while (!final_job_ && Clock::now() < until) {
      if (more.ok() && (woken_ || *more))
        until = std::min(until, Clock::now() + kBatchTime);
      mutex_.Wait(changed_, until);
    }
  }
  ended_ = true;
  changed_.notify_all();
}

void HistoryWriter::TakeBatch() {
  woken_ = false;
  // The emptied vector goes back, so that Add seldom has to grow one.
  batch_.events.swap(queue_);
  queued_ = {};
  if (!std::exchange(running_changed_, false)) return;
  batch_.running.emplace();
  for (const auto& [job, command] : running_)
    batch_.running->push_back(command);
}

void HistoryWriter::Tell(const absl::Status& status,
                         const std::string& kept_aside) {
  const std::string damage =
      kept_aside.empty()
          ? ""
          : absl::StrCat(
                "the history file was damaged, so npud began a new "
                "one; the old one is kept as ",
                Quoted(kept_aside), " until you remove it");
  if (std::exchange(damage_, damage) != damage && !damage.empty())
    spdlog::warn("{}", damage);
  const std::string failure =
      status.ok()
          ? ""
          : absl::StrCat("history is not being stored in ", Quoted(path()),
                         ": ", Printable(std::string(status.message())),
                         Advice(status));
  const bool was_stuck = std::exchange(said_stuck_, false);
  if (std::exchange(failure_, failure) == failure && !was_stuck) return;
  failure.empty() ? spdlog::info("history is being stored again")
                  : spdlog::warn("{}", failure);
}

absl::StatusOr<bool> HistoryWriter::StoreOrStartAnew(std::string& kept_aside) {
  if (!kept_aside.empty() && access(kept_aside.c_str(), F_OK) != 0)
    kept_aside.clear();
  absl::StatusOr<bool> more = Store();
  if (!absl::IsDataLoss(more.status())) return more;
  file_.reset();
  NPUD_ASSIGN_OR_RETURN(kept_aside, HistoryFile::SetAside(path()));
  return Store();
}

absl::StatusOr<bool> HistoryWriter::Store() {
  const bool suspect = suspect_.exchange(false);
  if (file_ && file_->HasMoved()) ids_.reset();
  // An open file's cached pages could hide the damage.
  if (suspect || !ids_) file_.reset();
  if (!file_) NPUD_RETURN_IF_ERROR(OpenFiles());
  if (suspect) NPUD_RETURN_IF_ERROR(file_->Verify());
  NPUD_RETURN_IF_ERROR(ReserveIds());
  NPUD_ASSIGN_OR_RETURN(
      const bool more,
      file_->Write(batch_, {npud_start_, options_.simulated}, absl::Now()));
  batch_.events.clear();
  batch_.running.reset();
  return more;
}

absl::Status HistoryWriter::OpenFiles() {
  std::error_code ignored;
  if (const auto status = std::filesystem::status(path(), ignored);
      exists(status) && !is_regular_file(status)) {
    return absl::FailedPreconditionError(
        "it is not a regular file; name one, or \"\" for no history");
  }
  if (!ids_) {
    NPUD_ASSIGN_OR_RETURN(ids_, IdFile::Open(path()));
    reserved_ = 0;
  }
  if (const auto used = ids_->Read(); used && !adopted_)
    NPUD_RETURN_IF_ERROR(Adopt(*used));
  // Jobs go on being numbered while the database cannot be opened.
  if (adopted_) NPUD_RETURN_IF_ERROR(ReserveIds());
  NPUD_ASSIGN_OR_RETURN(HistoryFile file,
                        HistoryFile::Open(path(), options_.limits));
  if (!adopted_) {
    NPUD_ASSIGN_OR_RETURN(const UsedIds used, file.FindUsedIds());
    NPUD_RETURN_IF_ERROR(Adopt(used));
  }
  NPUD_RETURN_IF_ERROR(file.EndLeftovers(npud_start_));
  file_ = std::move(file);
  return absl::OkStatus();
}

absl::Status HistoryWriter::Adopt(const UsedIds& used) {
  adopted_ = true;
  first_job_ = used.next_job;
  {
    const Locked lock(mutex_);
    // The clock may have gone back. EndLeftovers needs the number between.
    if (!started_)
      npud_start_ = std::max<uint64_t>(npud_start_, used.npud_start + 2);
  }
  // The start waits for this, but not for ReserveIds's sync.
  absl::Status status =
      ids_->Write({used.next_job + kReservedJobs, npud_start_});
  const Locked lock(mutex_);
  ids_known_ = true;
  changed_.notify_all();
  return status;
}

absl::Status HistoryWriter::ReserveIds() {
  const uint64_t next = std::max<uint64_t>(first_job_, highest_job_ + 1);
  if (next + kReservedJobs / 2 <= reserved_) return absl::OkStatus();
  NPUD_RETURN_IF_ERROR(ids_->Write({next + kReservedJobs, npud_start_}));
  ids_->Sync();
  reserved_ = next + kReservedJobs;
  return absl::OkStatus();
}

}  // namespace npud::daemon
