// Carries a client's jobs over one Submit call, which keeps them in order.

#ifndef NPUD_CLIENT_CPP_JOB_STREAM_H_
#define NPUD_CLIENT_CPP_JOB_STREAM_H_

#include <cstdint>
#include <map>
#include <memory>
#include <thread>

#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "client/cpp/channel.h"
#include "client/cpp/state.h"
#include "proto/npud.pb.h"

namespace npud::client {

// A thread of its own reads completions, so npud is never held up by futures
// that nobody waits for. Thread-safe.
class JobStream {
 public:
  // `channel` must outlive the stream, and be shut down before it is destroyed.
  static absl::StatusOr<std::unique_ptr<JobStream>> Start(Channel& channel);
  ~JobStream();

  // Gives `pending` its tag. It is finished exactly once, whatever happens.
  void Submit(v1::Job job, const std::shared_ptr<PendingJob>& pending);
  void Cancel(uint64_t tag);
  // Takes effect after the jobs submitted so far have reached npud.
  void Release(v1::ReleaseRequest request);

  // Whether every job has ended.
  bool Idle() const;
  // Waits for the jobs submitted so far.
  void Drain() const;

  // Call before shutting the channel down, so that errors name the right cause.
  void MarkClosed();

 private:
  explicit JobStream(std::unique_ptr<Channel::Stream> stream)
      : stream_(std::move(stream)) {}

  void Write(const v1::Submission& submission);
  void ReadCompletions();
  void FailAll();

  const std::unique_ptr<Channel::Stream> stream_;

  // Held across a write, which may block. The reader takes it only at the end.
  absl::Mutex write_mutex_ ABSL_ACQUIRED_BEFORE(mutex_);
  absl::Status ended_ ABSL_GUARDED_BY(write_mutex_);

  mutable absl::Mutex mutex_;
  uint64_t last_tag_ ABSL_GUARDED_BY(mutex_) = 0;
  std::map<uint64_t, std::shared_ptr<PendingJob>> pending_
      ABSL_GUARDED_BY(mutex_);
  bool closed_ ABSL_GUARDED_BY(mutex_) = false;

  std::thread reader_;
};

}  // namespace npud::client

#endif  // NPUD_CLIENT_CPP_JOB_STREAM_H_
