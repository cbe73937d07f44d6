// What both ends of the worker protocol (proto/worker.proto) agree on.

#ifndef NPUD_DAEMON_WORKER_WIRE_H_
#define NPUD_DAEMON_WORKER_WIRE_H_

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <string>

#include "absl/status/status.h"
#include "common/base/text.h"
#include "proto/npud.pb.h"
#include "proto/worker.pb.h"

namespace npud::wire {

// A worker is npud's own program, run as `kWorkerName PCI_ADDRESS LIMIT`, where
// LIMIT is the number of contexts to assume if the driver cannot say.
inline constexpr char kWorkerName[] = "npud-worker";
inline constexpr int kContextSocket = 3;
inline constexpr int kRunSocket = 4;
// A memfd with a Claim. The worker keeps it only mapped, so npud can also tell
// by it when the worker's memory is gone.
inline constexpr int kLifeline = 5;

// Settles, without a message, whether the job that a worker was sent may have
// started. A job that has not been claimed may be sent again.
class Claim {
 public:
  // For npud.
  void Offer(uint64_t job) { word_ = job << 2; }
  // Whatever is on offer can then no longer be claimed.
  void Withdraw() { word_.fetch_or(kWithdrawn); }
  bool IsTaken(uint64_t job) const { return (word_ & ~kWithdrawn) != job << 2; }

  // For the worker. The job may start only if this succeeds.
  bool Take(uint64_t job) {
    uint64_t offer = job << 2;
    return word_.compare_exchange_strong(offer, offer | kTaken);
  }

 private:
  static constexpr uint64_t kTaken = 1;
  static constexpr uint64_t kWithdrawn = 2;

  std::atomic<uint64_t> word_ = 0;
};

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

// The detail of a chain that got no further than up to this leg.
inline std::string BrokenOff(const Run& leg, const std::string& cause) {
  return "the steps before step " + std::to_string(leg.first_step()) +
         " completed, and the rest did not start: " + cause;
}

// Never OK.
inline absl::Status FromProto(const v1::Error& untrusted) {
  return {untrusted.code() == 0 ? absl::StatusCode::kUnknown
                                : absl::StatusCode{untrusted.code()},
          Printable(untrusted.message())};
}

}  // namespace npud::wire

#endif  // NPUD_DAEMON_WORKER_WIRE_H_
