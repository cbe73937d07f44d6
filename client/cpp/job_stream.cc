#include "client/cpp/job_stream.h"

#include "common/base/status_macros.h"

namespace npud::client {

absl::StatusOr<std::shared_ptr<JobStream>> JobStream::Open(
    std::shared_ptr<Link> link) {
  auto stream = std::make_shared<JobStream>();
  auto marks = link->AttachMarks();
  if (absl::IsUnavailable(marks.status())) return marks.status();
  stream->marks_ = std::move(marks).value_or(nullptr);
  NPUD_ASSIGN_OR_RETURN(stream->call_, link->channel().Submit());
  stream->link_ = std::move(link);
  return stream;
}

void JobStream::Write(const v1::Submission& submission) {
  const Locked lock(write_mutex_);
  if (!finished_) call_->Write(submission);
}

absl::Status JobStream::Finish() {
  link_->Shutdown();
  const Locked lock(write_mutex_);
  finished_ = true;
  return call_->Finish();
}

}  // namespace npud::client
