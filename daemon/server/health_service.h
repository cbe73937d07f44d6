#ifndef NPUD_DAEMON_SERVER_HEALTH_SERVICE_H_
#define NPUD_DAEMON_SERVER_HEALTH_SERVICE_H_

#include <google/protobuf/wrappers.pb.h>
#include <grpcpp/support/async_stream.h>
#include <grpcpp/support/async_unary_call.h>

#include "daemon/server/call.h"

namespace npud {

// grpc.health.v1.Health: SERVING once the device is open.
//
// gRPC's own implementation uses the callback API, which starts polling threads
// of its own. They take turns at reading every socket, so each job would pay
// for a hand-over to npud's thread.
class HealthService : public grpc::Service {
 public:
  // On the wire, these are HealthCheckRequest and HealthCheckResponse.
  using Request = google::protobuf::StringValue;
  using Response = google::protobuf::Int32Value;

  HealthService();

  // Lets one more call of each method arrive at a time. Needs the loop's lock.
  void Serve(CallEnvironment& calls);

 private:
  class WatchCall;

  void RequestCheck(grpc::ServerContext* context, Request* request,
                    grpc::ServerAsyncResponseWriter<Response>* writer,
                    grpc::CompletionQueue* call_queue,
                    grpc::ServerCompletionQueue* queue, void* tag);
};

}  // namespace npud

#endif  // NPUD_DAEMON_SERVER_HEALTH_SERVICE_H_
