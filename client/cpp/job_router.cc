#include "client/cpp/job_router.h"

#include <algorithm>
#include <iterator>

#include "absl/strings/str_cat.h"
#include "absl/time/time.h"
#include "common/base/lost_state.h"

namespace npud::client {
namespace {

using Place = PendingJob::Place;

constexpr std::chrono::milliseconds kLongestTimeout = std::chrono::years(1);
// Each search for expired jobs visits them all.
constexpr auto kExpiryStep = std::chrono::milliseconds(2);
// A job that itself brings npud down must not do so for ever.
constexpr int kMaxInterruptions = 100;
constexpr char kBroken[] = "the connection to npud broke";

std::pair<int64_t, uint64_t> Rank(const PendingJob& job) {
  return {-int64_t{job.options.priority}, job.tag};
}

absl::Status CancelledError() {
  return absl::CancelledError("cancelled while queued");
}

absl::Status ExpiredError(
    const PendingJob& job,
    const char* advice = "; see `npuctl status`, or raise the timeout") {
  return absl::DeadlineExceededError(absl::StrCat(
      "the job did not start within its queue timeout of ",
      absl::FormatDuration(absl::FromChrono(job.options.queue_timeout)),
      advice));
}

absl::Status UnansweredError(const PendingJob& job) {
  return ExpiredError(
      job, ", and npud does not answer; check that it is not stopped or hung");
}

}  // namespace

void JobRouter::Add(PendingJob& job) {
  job.tag = ++last_tag_;
  if (const auto timeout = job.options.queue_timeout; timeout.count() > 0) {
    job.deadline = Clock::now() + std::min(timeout, kLongestTimeout);
    job.give_up = job.deadline + options_.grace;
  }
  if (options_.fast_path) job.shape = routes_.ShapeOf(job);
  bool overtakes = false;
  if (job.options.priority > ring_priority_) {
    ring_->ForEachUnclaimed([&](PendingJob&) { overtakes = true; });
  }
  if (overtakes || ring_->ShouldClose()) CloseRing(*ring_);
  held_.empty() && RingTakes(job) ? Push(job) : Hold(job);
}

void JobRouter::Cancel(PendingJob& job) {
  if (std::exchange(job.cancelled, true)) return;
  if (job.place == Place::kHeld) Withdraw(Unhold(job), CancelledError());
  if (job.place == Place::kStream) cancels_.push_back(job.tag);
  // An entry cannot be taken back alone.
  if (job.place == Place::kRing) CloseRing(*ring_);
}

void JobRouter::Advance() {
  Collect();
  if (ring_->ShouldClose()) CloseRing(*ring_);
  while (!held_.empty()) {
    PendingJob& job = *held_.begin()->second;
    if (job.early_result ? ring_->busy() || !on_stream_.empty() || taken_
                         : !RingTakes(job))
      return;
    Unhold(job);
    job.early_result ? End(job, *job.early_result) : Push(job);
  }
}

void JobRouter::Expire(Clock::time_point now) {
  if (now < next_expiry_) return;
  Clock::time_point next = kNever;
  ring_->ForEachUnclaimed(
      [&](PendingJob& job) { next = std::min(next, job.deadline); });
  if (next <= now) CloseRing(*ring_);
  for (auto it = held_.begin(); it != held_.end();) {
    PendingJob& job = *(it++)->second;
    next = std::min(next, job.deadline);
    if (job.deadline <= now) Withdraw(Unhold(job), ExpiredError(job));
  }
  next = std::min(next, ExpireOnStream(now));
  next_expiry_ = std::max(next, now + kExpiryStep);
}

Clock::time_point JobRouter::ExpireOnStream(Clock::time_point now) {
  Clock::time_point next = kNever;
  for (auto it = on_stream_.begin(); it != on_stream_.end();) {
    PendingJob& job = *(it++)->second;
    if (job.give_up > now) {
      next = std::min(next, job.give_up);
      continue;
    }
    // If it may have started, only npud can say that nothing writes its
    // buffers.
    if (!job.mark.Bar()) continue;
    on_stream_.erase(job.tag);
    given_up_[job.tag] = std::exchange(job.mark, {});
    // Spares npud a context for it.
    if (!job.cancelled) cancels_.push_back(job.tag);
    End(job, job.cancelled ? CancelledError() : UnansweredError(job));
  }
  return next;
}

PendingJob* JobRouter::NextForStream() const {
  if (held_.empty() || !accepting_ || taken_ || ring_->busy()) {
    return nullptr;
  }
  PendingJob* job = held_.begin()->second;
  if (job->early_result) return nullptr;
  if (job->shape == nullptr) return job;
  // It can open the ring again once that has ended.
  if (rings_[job->shape->ring].closing()) return nullptr;
  if (on_stream_.empty() || job->options.priority > stream_priority_)
    return job;
  if (on_stream_.contains(job->shape->asking)) return nullptr;
  if (!routes_.HasRoute(*job)) return job;
  // Waiting for the stream to empty does not pay for a single job.
  const auto next = std::next(held_.begin());
  return next != held_.end() && !routes_.HasRoute(*next->second) ? job
                                                                 : nullptr;
}

std::optional<size_t> JobRouter::RingToAsk(const PendingJob& job) const {
  if (!routes_.IsWorthARoute(job, Clock::now()) || routes_.CanUseRoute(job))
    return std::nullopt;
  return job.shape->ring;
}

void JobRouter::Take(PendingJob& job) {
  Unhold(job);
  taken_ = true;
  routes_.OnSend(job, Clock::now());
}

bool JobRouter::Sent(PendingJob& job, uint64_t epoch,
                     std::shared_ptr<StartMarks> marks,
                     const AttachedRing& ring) {
  if (!accepting_ || epoch != epoch_ || job.cancelled || job.mark.IsSet()) {
    PutBack(job);
    return false;
  }
  taken_ = false;
  job.place = Place::kStream;
  job.mark.Take(std::move(marks));
  if (on_stream_.empty() || job.options.priority < stream_priority_) {
    stream_priority_ = job.options.priority;
  }
  on_stream_[job.tag] = &job;
  next_expiry_ = std::min(next_expiry_, job.give_up);
  if (ring.ring != nullptr) {
    job.shape->asking = job.tag;
    rings_[job.shape->ring].Offer(ring);
  }
  return true;
}

void JobRouter::PutBack(PendingJob& job) {
  taken_ = false;
  Hold(job);
}

void JobRouter::Refuse(PendingJob& job, absl::Status error) {
  taken_ = false;
  Withdraw(job, std::move(error));
}

void JobRouter::GiveUp(PendingJob& job) { Refuse(job, UnansweredError(job)); }

void JobRouter::OnOutcome(uint64_t tag, absl::StatusOr<RunResult> outcome,
                          Placement placement) {
  if (const auto late = given_up_.extract(tag)) return late.mapped().Return();
  const auto entry = on_stream_.extract(tag);
  if (entry.empty()) return;
  PendingJob& job = *entry.mapped();
  // npud set the mark just as the client set the bar.
  if (absl::IsCancelled(outcome.status()) && !job.cancelled &&
      job.mark.IsBarred()) {
    outcome = ExpiredError(job);
  }
  job.mark.Return();
  if (absl::IsUnavailable(outcome.status()) && options_.reconnect) {
    accepting_ = false;
    for (RingQueue& ring : rings_) CloseRing(ring);
    return Hold(job);
  }
  if (absl::IsAborted(outcome.status())) NoteContext(job, epoch_);
  if (absl::IsAborted(outcome.status()) ||
      (outcome.ok() && outcome->state != RunState::kCompleted)) {
    tiles_.Lose();
  } else if (outcome.ok()) {
    outcome->state_kept =
        tiles_.AfterStream(job, placement, outcome->state_kept);
    if (outcome->state_kept)
      std::erase_if(outcome->warnings, IsLostStateWarning);
    if (routes_.OnCompleted(job, std::move(placement), Clock::now()))
      rings_[job.shape->ring].Opened();
  }
  if (outcome.ok()) {
    // This npud cannot know of a context that went with an earlier one, and
    // says "reused" if another kernel has brought the design back.
    if (NoteContext(job, epoch_)) {
      outcome->context = ContextUse::kReloaded;
      outcome->state_kept = false;
    }
    simulated_ = outcome->simulated;
    power_mode_ = outcome->power_mode;
  }
  End(job, std::move(outcome));
}

void JobRouter::OnRingClosed(const RingEnd& end) {
  const auto ring = std::ranges::find(rings_, end.buffer, &RingQueue::buffer);
  if (end.buffer == 0 || ring == rings_.end()) return;
  SettleRing(*ring);
  size_t n = 0;
  ring->End([&, count = ring->unfinished()](PendingJob& job) {
    EndEntry(job, end.FateOf(n++, count), end.failure);
  });
  ring->Reset();
}

void JobRouter::OnConnected(uint64_t epoch) {
  epoch_ = epoch;
  accepting_ = true;
}

std::vector<PendingJob*> JobRouter::OnDisconnected() {
  accepting_ = false;
  cancels_.clear();
  given_up_.clear();
  std::vector<PendingJob*> started;
  const auto note_started = [&](PendingJob& job) {
    job.place = Place::kElsewhere;
    NoteContext(job, epoch_);
    started.push_back(&job);
  };
  for (RingQueue& ring : rings_) {
    SettleRing(ring);
    ring.End(note_started);
    ring = {};
  }
  routes_.OnDisconnected();
  tiles_.Lose();
  for (const auto& [tag, job] : std::exchange(on_stream_, {})) {
    job->mark.Bar();
    if (job->mark.empty() || job->mark.IsSet()) {
      note_started(*job);
    } else if (++job->interruptions < kMaxInterruptions) {
      // It keeps its mark, in case that npud lives and is too old to heed the
      // bar.
      Hold(*job);
    } else {
      Withdraw(*job,
               absl::UnavailableError(
                   "npud keeps stopping before the job starts; see its log"));
    }
  }
  return started;
}

void JobRouter::Lose(PendingJob& job, std::string_view cause) {
  End(job,
      FailureOf(job, {.state = RunState::kLost,
                      .detail = absl::StrCat("it may or may not have run: ",
                                             std::string(cause)),
                      .simulated = simulated_}));
}

void JobRouter::FailHeld(const absl::Status& error) {
  for (const auto& [rank, job] : std::exchange(held_, {}))
    Withdraw(*job, error);
}

bool JobRouter::RingTakes(const PendingJob& job) {
  if (!on_stream_.empty() || taken_ || !routes_.CanUseRoute(job)) return false;
  RingQueue& ring = rings_[job.shape->ring];
  if (ring.ShouldClose()) CloseRing(ring);
  return ring.open() && !ring.full() && (&ring == ring_ || !ring_->busy());
}

void JobRouter::Push(PendingJob& job) {
  if (job.mark.IsSet()) return Lose(job, kBroken);
  job.place = Place::kRing;
  ring_priority_ = job.options.priority;
  next_expiry_ = std::min(next_expiry_, job.deadline);
  ring_ = &rings_[job.shape->ring];
  ring_->Push(job.shape->placement.route, job);
}

void JobRouter::Collect() {
  ring_->Collect([this](PendingJob& job, const Timing& timing) {
    RunResult result = {.state = RunState::kCompleted,
                        .context = ContextUse::kReused,
                        .timing = timing,
                        .simulated = simulated_,
                        .fast_path = true,
                        .state_kept = tiles_.AfterRing(
                            job, job.shape->placement, ring_->state_kept()),
                        .power_mode = power_mode_};
    if (!result.state_kept && IsPinned(job))
      result.warnings.push_back(LostStateWarning(
          "another context or kernel has used the NPU, or it has slept"));
    End(job, std::move(result));
  });
}

void JobRouter::CloseRing(RingQueue& ring) {
  ring.Close([this](PendingJob& job) { Hold(job); });
}

void JobRouter::SettleRing(RingQueue& ring) {
  CloseRing(ring);
  if (!ring.closing()) return;
  Collect();
  routes_.OnRingEnd(&ring - rings_.data(), ring.collected());
}

void JobRouter::EndEntry(PendingJob& job, RingEnd::Fate fate,
                         RunResult failure) {
  if (fate == RingEnd::Fate::kNotStarted) return Hold(job);
  const bool behind_held = !held_.empty() && held_.begin()->first < Rank(job);
  tiles_.Lose();
  const bool completed = fate == RingEnd::Fate::kCompleted;
  if (!completed && (failure.state == RunState::kUnknown ||
                     failure.state == RunState::kCompleted)) {
    return Lose(job, "its worker did not report it");
  }
  RunResult result =
      completed ? RunResult{.state = RunState::kCompleted,
                            .warnings = {"this job was already on its way when "
                                         "an earlier one failed, and ran in "
                                         "that context before it was replaced"}}
                : std::move(failure);
  result.context = ContextUse::kReused;
  result.simulated = simulated_;
  result.power_mode = power_mode_;
  result.fast_path = true;
  if (!completed) return End(job, FailureOf(job, std::move(result)));
  if (!behind_held) return End(job, std::move(result));
  job.early_result = std::move(result);
  job.deadline = kNever;
  Hold(job);
}

void JobRouter::Hold(PendingJob& job) {
  if (job.cancelled || job.mark.IsSet()) return Withdraw(job, CancelledError());
  job.place = Place::kHeld;
  next_expiry_ = std::min(next_expiry_, job.deadline);
  held_.emplace_hint(held_.end(), Rank(job), &job);
}

PendingJob& JobRouter::Unhold(PendingJob& job) {
  held_.erase(Rank(job));
  job.place = Place::kElsewhere;
  return job;
}

void JobRouter::Withdraw(PendingJob& job, absl::Status error) {
  if (job.early_result) return End(job, *job.early_result);
  if (job.mark.IsSet()) return Lose(job, kBroken);
  End(job, std::move(error));
}

void JobRouter::End(PendingJob& job, absl::StatusOr<RunResult> outcome) {
  job.place = Place::kElsewhere;
  job.mark.Return();
  job.outcome = std::move(outcome);
  ended_.push_back(&job);
}

}  // namespace npud::client
