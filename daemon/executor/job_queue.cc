#include "daemon/executor/job_queue.h"

#include "daemon/telemetry/job_event.h"

namespace npud::daemon {

JobQueue::~JobQueue() {
  const absl::Status gone = absl::UnavailableError("the connection closed");
  CancelAll(gone);
  if (current_) End(current_->id, gone);
}

JobQueue::JobId JobQueue::Add(Job job, Done done) {
  const JobId id = job.origin().job;
  entries_.emplace(id, Entry{std::move(job), std::move(done)});
  Park(id);
  if (current_ && Rank(id) < Rank(current_->id) &&
      current_->domain->Cancel(current_->task)) {
    Park(std::exchange(current_, std::nullopt)->id);
  }
  StartNext();
  return id;
}

void JobQueue::Cancel(JobId id, const absl::Status& cause) {
  if (!entries_.contains(id)) return;
  if (current_ && current_->id == id) {
    if (!current_->domain->Cancel(current_->task)) {
      return current_->domain->Abandon(current_->task, cause);
    }
    current_.reset();
  }
  End(id, cause);
  StartNext();
}

void JobQueue::CancelAll(const absl::Status& cause) {
  while (!parked_.empty()) End(parked_.begin()->second, cause);
  if (current_) Cancel(current_->id, cause);
}

void JobQueue::SetHeld(bool held) {
  held_ = held;
  StartNext();
}

std::pair<int, JobQueue::JobId> JobQueue::Rank(JobId id) const {
  return {-entries_.at(id).job.priority(), id};
}

void JobQueue::Park(JobId id) {
  parked_.insert(Rank(id));
  Entry& entry = entries_.at(id);
  entry.deadline = loop_.At(entry.job.deadline(), [this, id, &job = entry.job] {
    End(id, domain_.DeadlineError(job.deadline() - job.submitted()));
  });
}

void JobQueue::StartNext() {
  if (held_ || current_ || parked_.empty()) return;
  const JobId id = parked_.extract(parked_.begin()).value().second;
  Entry& entry = entries_.at(id);
  entry.deadline = {};
  Task task = entry.job.MakeTask();
  task.request.tenant = tenant_;
  task.done = [weak = std::weak_ptr(self_), id](auto outcome) {
    const auto self = weak.lock();
    if (self == nullptr) return;
    JobQueue& queue = **self;
    queue.current_.reset();
    queue.End(id, std::move(outcome));
    queue.StartNext();
  };
  const Pin* pin = entry.job.pin();
  Domain& domain = pin == nullptr ? domain_ : pin->membership->domain;
  current_ = {id, &domain, domain.Start(std::move(task))};
}

void JobQueue::End(JobId id, absl::StatusOr<v1::JobResult> result) {
  parked_.erase(Rank(id));
  const Job& job = entries_.at(id).job;
  RecordJob(events_, job.origin(), job.submitted(), result);
  if (result.ok()) result = job.Conclude(*std::move(result));
  // The job lets go of its buffers and pins before the client hears of it.
  const Done done = std::move(entries_.extract(id).mapped().done);
  done(std::move(result));
}

}  // namespace npud::daemon
