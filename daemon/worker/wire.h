// What both ends of the worker protocol (proto/worker.proto) agree on.

#ifndef NPUD_DAEMON_WORKER_WIRE_H_
#define NPUD_DAEMON_WORKER_WIRE_H_

#include <cstddef>
#include <string>

#include "absl/status/status.h"
#include "common/base/text.h"
#include "proto/npud.pb.h"

namespace npud::wire {

// A worker is npud's own program, run as `kWorkerName PCI_ADDRESS LIMIT`, where
// LIMIT is the number of contexts to assume if the driver cannot say.
inline constexpr char kWorkerName[] = "npud-worker";
inline constexpr int kContextSocket = 3;
inline constexpr int kRunSocket = 4;
// A memfd that the worker only maps, so that npud can tell when its memory is
// gone.
inline constexpr int kLifeline = 5;

// Fits the kernel's default socket buffer.
inline constexpr size_t kMaxPacketBytes = 128 << 10;

// The message is made printable, which also makes it the UTF-8 that protobuf
// demands.
inline v1::Error ToProto(const absl::Status& status) {
  v1::Error error;
  error.set_code(static_cast<int>(status.code()));
  error.set_message(Printable(std::string(status.message())));
  return error;
}

// Whether a worker's error is the device's fault, and not the job's.
inline bool BlamesDevice(const absl::Status& error) {
  return absl::IsInternal(error);
}

// Never OK.
inline absl::Status FromProto(const v1::Error& untrusted) {
  return {untrusted.code() == 0 ? absl::StatusCode::kUnknown
                                : absl::StatusCode{untrusted.code()},
          Printable(untrusted.message())};
}

}  // namespace npud::wire

#endif  // NPUD_DAEMON_WORKER_WIRE_H_
