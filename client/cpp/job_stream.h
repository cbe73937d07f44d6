// One Submit call: the jobs that are written to it, and their start marks.

#ifndef NPUD_CLIENT_CPP_JOB_STREAM_H_
#define NPUD_CLIENT_CPP_JOB_STREAM_H_

#include <memory>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "client/cpp/link.h"
#include "client/cpp/pending_job.h"
#include "common/os/lock.h"
#include "proto/npud.pb.h"

namespace npud::client {

// One thread reads and then finishes it, and any may write.
class JobStream {
 public:
  static absl::StatusOr<std::shared_ptr<JobStream>> Open(
      std::shared_ptr<Link> link);

  Link& link() const { return *link_; }
  // Null if npud had no room for them.
  const std::shared_ptr<StartMarks>& marks() const { return marks_; }

  // May block. If it fails, so does Read.
  void Write(const v1::Submission& submission);
  bool Read(v1::Completion& completion) { return call_->Read(completion); }
  // After Read has failed. Hangs up the link, and says why the call ended.
  absl::Status Finish();

 private:
  std::shared_ptr<Link> link_;
  std::shared_ptr<StartMarks> marks_;
  std::unique_ptr<Channel::Stream> call_;

  Mutex write_mutex_;
  bool finished_ ABSL_GUARDED_BY(write_mutex_) = false;
};

// Fills `message` with a checked job, in the ids of `link`'s npud. That may
// mean waiting for npud, to introduce kernels and buffers after a restart.
absl::Status EncodeJob(const PendingJob& job, Link& link, v1::Job& message);

}  // namespace npud::client

#endif  // NPUD_CLIENT_CPP_JOB_STREAM_H_
