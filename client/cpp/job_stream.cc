#include "client/cpp/job_stream.h"

#include <system_error>
#include <utility>

#include "absl/memory/memory.h"
#include "absl/strings/str_cat.h"
#include "client/cpp/messages.h"
#include "common/base/status_macros.h"

namespace npud::client {

absl::StatusOr<std::unique_ptr<JobStream>> JobStream::Start(Channel& channel) {
  NPUD_ASSIGN_OR_RETURN(auto stream, channel.Submit());
  auto jobs = absl::WrapUnique(new JobStream(std::move(stream)));
  try {
    jobs->reader_ = std::thread(&JobStream::ReadCompletions, jobs.get());
  } catch (const std::system_error& error) {
    return absl::ResourceExhaustedError(
        absl::StrCat("cannot start a thread: ", error.what()));
  }
  return jobs;
}

JobStream::~JobStream() {
  if (reader_.joinable()) reader_.join();
}

void JobStream::Submit(v1::Job job,
                       const std::shared_ptr<PendingJob>& pending) {
  v1::Submission submission;
  *submission.mutable_job() = std::move(job);
  const absl::MutexLock write_lock(&write_mutex_);
  if (!ended_.ok()) {
    pending->Finish(ended_);
    return;
  }
  {
    const absl::MutexLock lock(&mutex_);
    pending->tag = ++last_tag_;
    pending_.emplace(pending->tag, pending);
  }
  submission.set_tag(pending->tag);
  // If this fails, so does the reader, which then finishes the job.
  stream_->Write(submission);
}

void JobStream::Cancel(uint64_t tag) {
  v1::Submission submission;
  submission.set_tag(tag);
  submission.set_cancel(true);
  Write(submission);
}

void JobStream::Release(v1::ReleaseRequest request) {
  v1::Submission submission;
  *submission.mutable_release() = std::move(request);
  Write(submission);
}

bool JobStream::Idle() const {
  const absl::MutexLock lock(&mutex_);
  return pending_.empty();
}

void JobStream::Drain() const {
  const absl::MutexLock lock(&mutex_);
  const auto drained = [this, last = last_tag_] {
    mutex_.AssertReaderHeld();
    return pending_.empty() || pending_.begin()->first > last;
  };
  mutex_.Await(absl::Condition(&drained));
}

void JobStream::MarkClosed() {
  const absl::MutexLock lock(&mutex_);
  closed_ = true;
}

void JobStream::Write(const v1::Submission& submission) {
  const absl::MutexLock lock(&write_mutex_);
  if (ended_.ok()) stream_->Write(submission);
}

void JobStream::ReadCompletions() {
  for (v1::Completion completion; stream_->Read(completion);) {
    const absl::MutexLock lock(&mutex_);
    const auto job = pending_.extract(completion.tag());
    if (job.empty()) continue;
    if (completion.has_result()) {
      job.mapped()->Finish(FromProto(completion.result()));
    } else {
      job.mapped()->Finish(ToStatus(completion.error()));
    }
  }
  FailAll();
}

void JobStream::FailAll() {
  const absl::MutexLock write_lock(&write_mutex_);
  ended_ = stream_->Finish();
  const absl::MutexLock lock(&mutex_);
  if (closed_) ended_ = ClosedError();
  // Not kUnavailable, which tells the caller that it is safe to try again.
  const absl::Status lost = absl::AbortedError(absl::StrCat(
      "the job is lost, and may or may not have run: ", ended_.message()));
  for (const auto& [tag, job] : pending_) job->Finish(lost);
  pending_.clear();
}

}  // namespace npud::client
