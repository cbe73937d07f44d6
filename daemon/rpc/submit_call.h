#ifndef NPUD_DAEMON_RPC_SUBMIT_CALL_H_
#define NPUD_DAEMON_RPC_SUBMIT_CALL_H_

#include <grpcpp/support/async_stream.h>

#include <cstdint>
#include <deque>
#include <unordered_map>

#include "absl/status/statusor.h"
#include "daemon/session/artifact.h"
#include "daemon/rpc/call.h"

namespace npud::daemon {

// One Submit stream. It stops reading while its client does not, and ends when
// the client has sent its last job and been told how each went.
class SubmitCall : public Call {
 public:
  using Call::Call;

  // Serves the method until the queue closes. Needs the lock.
  static void Serve(CallEnvironment& environment);

 private:
  struct Outgoing {
    v1::Completion completion;
    Quota::Charge charge;
  };

  void OnStart() override;
  void OnEnd() override;
  void OnRead(bool ok);
  void Handle(Session& session, const Uploads& uploads);
  void Complete(uint64_t tag, absl::StatusOr<v1::JobResult> result);
  void Send(v1::Completion completion);
  // Starts whichever read, write or finish is due.
  void Pump();

  grpc::ServerAsyncReaderWriter<v1::Completion, v1::Submission> stream_{
      &context_};
  v1::Submission incoming_;
  std::unordered_map<uint64_t, JobQueue::JobId> unfinished_;
  std::deque<Outgoing> outbox_;
  uint64_t outbox_bytes_ = 0;
  bool reading_ = false;
  bool writing_ = false;
  bool read_all_ = false;
  bool finished_ = false;
  absl::Status verdict_;
};

}  // namespace npud::daemon

#endif  // NPUD_DAEMON_RPC_SUBMIT_CALL_H_
