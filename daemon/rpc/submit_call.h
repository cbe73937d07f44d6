#ifndef NPUD_DAEMON_RPC_SUBMIT_CALL_H_
#define NPUD_DAEMON_RPC_SUBMIT_CALL_H_

#include <cstdint>
#include <deque>
#include <unordered_map>

#include "daemon/rpc/call.h"

namespace npud::daemon {

// One Submit stream. It stops reading while its client does not, and ends when
// the client has sent its last job and been told how each went.
class SubmitCall : public Call {
 public:
  using Call::Call;

  // Serves the method until the queue closes.
  static void Serve(CallEnvironment& environment);

 private:
  struct Unsent {
    uint64_t tag;
    uint64_t weight;
    Outgoing outgoing;
  };

  void OnStart() override;
  void OnEnd() override;
  void Read();
  void Handle(const Received<v1::Submission>& untrusted);
  void Complete(uint64_t tag, absl::StatusOr<JobAnswer> answer);
  void Send(v1::Completion completion, std::vector<InlineOutput> outputs = {});
  void Write();
  // Starts whichever read, write or finish is due.
  void Pump();

  grpc::ServerAsyncReaderWriter<grpc::ByteBuffer, grpc::ByteBuffer> stream_{
      &context_};
  grpc::ByteBuffer incoming_;
  std::unordered_map<uint64_t, JobId> unfinished_;
  std::deque<Unsent> outbox_;
  uint64_t outbox_bytes_ = 0;
  bool reading_ = false;
  bool writing_ = false;
  bool read_all_ = false;
  bool finished_ = false;
  absl::Status final_status_;
};

}  // namespace npud::daemon

#endif  // NPUD_DAEMON_RPC_SUBMIT_CALL_H_
