#ifndef NPUD_TOOLS_DEVICE_PLUGIN_NPUD_WATCH_H_
#define NPUD_TOOLS_DEVICE_PLUGIN_NPUD_WATCH_H_

#include <chrono>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "proto/npud.grpc.pb.h"
#include "proto/status.pb.h"

namespace npud::device_plugin {

// Follows whether npud can serve, across its restarts. It asks only for what
// npud already knows, so an idle NPU stays asleep. Not thread-safe.
class NpudWatch {
 public:
  struct View {
    // "npu1" or "npu2", as npud last said. Empty until it first answers.
    std::string generation;
    // Why npud cannot serve.
    absl::Status fault = absl::UnavailableError("npud has not answered yet");
  };

  // An npud that has gone or is starting keeps its last verdict for
  // `restart_grace`, because the kubelet fails a pod that arrives while no seat
  // is healthy. A drained or sick NPU gets no grace.
  NpudWatch(std::string socket, absl::Duration restart_grace);

  // Asks npud, which may take a few seconds if it is silent.
  View Look();

 private:
  using Clock = std::chrono::steady_clock;

  absl::StatusOr<v1::Device> Ask();

  const std::string socket_;
  const absl::Duration restart_grace_;
  View view_;
  Clock::time_point served_at_;

  std::unique_ptr<v1::Npud::Stub> stub_;
  // Whether npud has ever answered on that connection.
  bool answered_ = false;
  // Why the last connection ended, and when to make the next.
  absl::Status lost_;
  Clock::time_point connect_at_;
};

}  // namespace npud::device_plugin

#endif  // NPUD_TOOLS_DEVICE_PLUGIN_NPUD_WATCH_H_
