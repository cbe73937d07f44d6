// Decides how and when each of a client's jobs travels. It does no I/O, has no
// thread and is not thread-safe; the Dispatcher drives it.
//
// A job is held here, on npud's stream or on a ring. Only one stream or ring
// is in use at a time, which keeps jobs in order. A job that certainly has not
// started, when a ring closes or npud goes, is held again in its old place.
//
// A queue timeout is enforced by whoever has the job: this class, or npud for a
// job on the stream. If npud lets a grace pass too, the job is taken back
// through its start mark.

#ifndef NPUD_CLIENT_CPP_JOB_ROUTER_H_
#define NPUD_CLIENT_CPP_JOB_ROUTER_H_

#include <array>
#include <chrono>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "client/cpp/pending_job.h"
#include "client/cpp/ring_queue.h"
#include "client/cpp/routes.h"
#include "client/cpp/tile_watch.h"

namespace npud::client {

class JobRouter {
 public:
  struct Options {
    bool fast_path = true;
    bool reconnect = true;
    // How long after a job's queue timeout npud gets to report that itself.
    std::chrono::milliseconds grace = std::chrono::seconds(3);
  };

  explicit JobRouter(Options options) : options_(options) {}
  JobRouter(const JobRouter&) = delete;
  JobRouter& operator=(const JobRouter&) = delete;

  // The job must stay valid until it has appeared in ended().
  void Add(PendingJob& job);
  void Cancel(PendingJob& job);
  // Collects from the ring, and fills it.
  void Advance();
  // Ends the jobs that have waited too long and certainly have not started.
  void Expire(Clock::time_point now);

  // The job that should now go to npud, if any. Take it and then, before the
  // next, say what became of it: Sent, PutBack, Refuse or GiveUp.
  PendingJob* NextForStream() const;
  // Which ring it should ask for a route on, if any.
  std::optional<size_t> RingToAsk(const PendingJob& job) const;
  void Take(PendingJob& job);
  // Call before writing it. `ring` is empty unless it asks for a route. Returns
  // false, having put it back, if it is no longer to be written.
  bool Sent(PendingJob& job, uint64_t epoch, std::shared_ptr<StartMarks> marks,
            const AttachedRing& ring);
  // Null unless it has a route that npud may still know.
  const Placement* EarlierRoute(const PendingJob& job) const {
    return routes_.HasRoute(job) ? &job.shape->placement : nullptr;
  }
  void PutBack(PendingJob& job);
  void Refuse(PendingJob& job, absl::Status error);
  // npud kept it from being written until its `give_up`.
  void GiveUp(PendingJob& job);

  // What npud said.
  void OnOutcome(uint64_t tag, absl::StatusOr<RunResult> outcome,
                 Placement placement = {});
  void OnRingClosed(const RingEnd& end);

  void OnConnected(uint64_t epoch);
  // Returns the jobs that may have started, each of which is owed a Lose.
  std::vector<PendingJob*> OnDisconnected();
  void Lose(PendingJob& job, std::string_view cause);
  // Ends every held job, since no npud will take it.
  void FailHeld(const absl::Status& error);

  // For the caller to empty: jobs with their outcome, and tags to cancel.
  std::vector<PendingJob*>& ended() { return ended_; }
  std::vector<uint64_t>& cancels() { return cancels_; }

  bool holding() const { return !held_.empty(); }
  // Whether npud has answered every job that was sent to it.
  bool all_answered() const { return on_stream_.empty() && given_up_.empty(); }
  // The one that was last used. No other has jobs.
  const RingQueue& ring() const { return *ring_; }
  uint64_t last_tag() const { return last_tag_; }
  // No job expires before this.
  Clock::time_point next_expiry() const { return next_expiry_; }

 private:
  bool RingTakes(const PendingJob& job);
  void Push(PendingJob& job);
  void Collect();
  // Returns when the next job on the stream is to be given up.
  Clock::time_point ExpireOnStream(Clock::time_point now);
  void CloseRing(RingQueue& ring);
  // Leaves it with only the jobs that its worker claimed and did not complete.
  void SettleRing(RingQueue& ring);
  void EndEntry(PendingJob& job, RingEnd::Fate fate, RunResult failure);
  void Hold(PendingJob& job);
  PendingJob& Unhold(PendingJob& job);
  // Ends a job that was held, and so is thought not to have started.
  void Withdraw(PendingJob& job, absl::Status error);
  void End(PendingJob& job, absl::StatusOr<RunResult> outcome);

  const Options options_;
  uint64_t last_tag_ = 0;
  uint64_t epoch_ = 0;
  // There is a stream, and its npud is not stopping.
  bool accepting_ = false;
  bool simulated_ = false;
  PowerMode power_mode_ = PowerMode::kUnknown;
  Clock::time_point next_expiry_ = kNever;

  // By priority, and then by age.
  std::map<std::pair<int64_t, uint64_t>, PendingJob*> held_;
  bool taken_ = false;
  std::map<uint64_t, PendingJob*> on_stream_;
  // The marks of jobs that have ended without npud's answer, by tag.
  std::map<uint64_t, StartMark> given_up_;
  int stream_priority_ = 0;  // The lowest since the stream was last empty.
  Routes routes_;
  TileWatch tiles_;
  std::array<RingQueue, ring::kMaxRings> rings_;
  RingQueue* ring_ = rings_.data();
  int ring_priority_ = 0;  // Of its newest entry.

  std::vector<PendingJob*> ended_;
  std::vector<uint64_t> cancels_;
};

}  // namespace npud::client

#endif  // NPUD_CLIENT_CPP_JOB_ROUTER_H_
