#include "daemon/executor/job_queue.h"

#include "daemon/executor/domain.h"

namespace npud::daemon {
namespace {

std::pair<int, JobId> Rank(const Job& job) {
  return {-job.request.priority, job.id()};
}

}  // namespace

JobQueue::~JobQueue() {
  const JobEnd gone =
      Cancelled(absl::UnavailableError("the connection closed"));
  EndAllUnstarted(gone);
  if (current_ != nullptr) Interrupt(*current_, gone);
  if (current_ == nullptr) return;
  current_->leg().domain->Abandon(*current_);
  End(current_->id(), AfterLeg(*current_, gone));
}

void JobQueue::Add(const std::shared_ptr<Job>& job) {
  const JobId id = job->id();
  job->request.tenant = tenant_;
  job->due = job->submitted;
  entries_[id] = {job, std::exchange(job->on_end, nullptr)};
  ExpireAt(id, job->deadline());
  queued_.insert(Rank(*job));
  if (current_ != nullptr && Rank(*job) < Rank(*current_) &&
      !current_->begun() && current_->leg().domain->Recall(*current_)) {
    queued_.insert(Rank(*std::exchange(current_, nullptr)));
  }
  StartNext();
}

void JobQueue::EndUnstarted(JobId id, const JobEnd& end) {
  if (!contains(id)) return;
  Job& job = *entries_.at(id).job;
  if (!job.begun()) Interrupt(job, end);
}

void JobQueue::EndAllUnstarted(const JobEnd& end) {
  const bool held = std::exchange(held_, true);
  while (!queued_.empty()) End(queued_.begin()->second, end);
  if (current_ != nullptr) EndUnstarted(current_->id(), end);
  SetHeld(held);
}

void JobQueue::SetHeld(bool held) {
  held_ = held;
  StartNext();
}

void JobQueue::StartNext() {
  if (held_ || current_ != nullptr || queued_.empty()) return;
  const std::shared_ptr<Job>& job = entries_.at(queued_.begin()->second).job;
  if (job->filling) return;
  queued_.erase(queued_.begin());
  current_ = job.get();
  if (job->on_next) job->on_next(*job);
  StartLeg(job);
}

void JobQueue::StartLeg(const std::shared_ptr<Job>& job) {
  const Leg& leg = job->leg();
  job->request.kind = leg.kind;
  job->request.key = leg.key;
  job->request.columns = leg.columns;
  job->request.may_create = !leg.only_in;
  job->request.under_way = job->begun();
  job->request.more_follows = &leg != &job->legs.back();
  job->on_end = [this, id = job->id()](JobEnd end) {
    OnLegEnd(id, std::move(end));
  };
  leg.domain->Start(job);
}

void JobQueue::OnLegEnd(JobId id, JobEnd end) {
  const std::shared_ptr<Job>& job = entries_.at(id).job;
  end = AfterLeg(*job, std::move(end));
  if (end.outcome != Outcome::kCompleted ||
      end.contexts.size() == job->legs.size())
    return End(id, std::move(end));
  job->so_far = std::move(end);
  job->due = environment_.loop.Now();
  job->request.deadline = job->due + job->queue_timeout;
  job->end_if_unstarted.reset();
  ExpireAt(id, job->deadline());
  StartLeg(job);
}

void JobQueue::Interrupt(Job& job, const JobEnd& end) {
  if (&job != current_ || job.leg().domain->Recall(job))
    return End(job.id(), AfterLeg(job, end));
  if (!job.end_if_unstarted) job.end_if_unstarted = end;
}

// A job's deadline is enforced here. Only while it is in the core's queue is
// the core left to deny it, since that allows a granted context the time to
// load.
void JobQueue::ExpireAt(JobId id, absl::Time time) {
  Entry& entry = entries_.at(id);
  entry.deadline = environment_.loop.At(time, [this, &job = *entry.job] {
    if (job.state != Job::State::kWaiting)
      return Interrupt(job, Overdue(job, environment_.arbiter));
    ExpireAt(job.id(), environment_.loop.Now() + absl::Milliseconds(10));
  });
}

void JobQueue::End(JobId id, JobEnd end) {
  const Entry entry = std::move(entries_.extract(id).mapped());
  Job& job = *entry.job;
  queued_.erase(Rank(job));
  if (&job == current_) current_ = nullptr;
  if (job.state == Job::State::kQueued) job.state = Job::State::kEnded;
  job.on_next = nullptr;
  environment_.events.Record(JobEvent(job.request.origin, job.submitted,
                                      environment_.loop.Now(), end));
  entry.tell_client(std::move(end));
  StartNext();
}

}  // namespace npud::daemon
