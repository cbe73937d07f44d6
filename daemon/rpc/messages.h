// Between gRPC's bytes and messages. Whatever is large is parsed, copied and
// freed in the background, and lack of memory is a refusal.

#ifndef NPUD_DAEMON_RPC_MESSAGES_H_
#define NPUD_DAEMON_RPC_MESSAGES_H_

#include <grpcpp/support/byte_buffer.h>

#include <functional>
#include <memory>
#include <type_traits>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "common/loop/event_loop.h"
#include "common/os/background.h"
#include "daemon/session/artifact.h"
#include "daemon/session/quotas.h"
#include "daemon/session/step.h"
#include "proto/npud.pb.h"

namespace npud::daemon {

// gRPC's limit on one request, which may bring a design and its instructions.
extern const int kMaxRequestBytes;

// How much gRPC may hold for all clients together. Beyond it gRPC cancels
// calls, not only the offender's, so this is a last resort before it would
// abort.
size_t MaxBytesInFlight();

// A request, and the artifacts that came with it. The message's last pointer
// may go anywhere, but the uploads only under the lock.
template <typename Message>
struct Received {
  absl::Status status;
  std::shared_ptr<const Message> message;
  Uploads uploads;
};

// What Decode does for any type. It needs no lock.
absl::Status Parse(grpc::ByteBuffer& bytes, google::protobuf::Message& message,
                   Uploads& uploads);

absl::Status TooManyBytesInFlight(const Quota& quota);

// Takes `bytes`, which count against `quota` until it calls `then`, now or
// later. Needs the lock.
template <typename Message>
void Decode(EventLoop& loop, Quota& quota, grpc::ByteBuffer& bytes,
            std::function<void(Received<Message>&)> then) {
  struct State {
    grpc::ByteBuffer bytes;
    Quota::Charge charge;
    Received<Message> received;
  };
  const size_t size = bytes.Length();
  const auto state = std::make_shared<State>();
  state->bytes.Swap(&bytes);
  state->charge = quota.Take(size > kSlowBytes ? size : 0);
  // `then` keeps the state, so that the uploads go under the lock.
  loop.Offload(
      // A refusal must not queue behind the work that caused it.
      state->charge ? size : kSlowBytes + 1,
      [&state = *state, size,
       refusal =
           state->charge ? absl::OkStatus() : TooManyBytesInFlight(quota)] {
        const std::shared_ptr<Message> message(
            new Message, [size](Message* last) {
              std::unique_ptr<Message> owner(last);
              if (size > kSlowBytes) DropInBackground(std::move(owner));
            });
        state.received.status =
            refusal.ok() ? Parse(state.bytes, *message, state.received.uploads)
                         : refusal;
        state.bytes.Clear();
        state.received.message = message;
      },
      [state, then = std::move(then)] { then(state->received); });
}

// A response. `outputs` are yet to be copied into `result`, which lies within
// the message.
struct Outgoing {
  std::shared_ptr<google::protobuf::Message> message;
  v1::JobResult* result = nullptr;
  std::vector<InlineOutput> outputs;
};

// Calls `then` now or later, under the lock.
void Encode(EventLoop& loop, const Outgoing& outgoing,
            std::function<void(const absl::StatusOr<grpc::ByteBuffer>&)> then);

}  // namespace npud::daemon

#endif  // NPUD_DAEMON_RPC_MESSAGES_H_
