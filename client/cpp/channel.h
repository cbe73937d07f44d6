// npud's gRPC service as plain calls. Only channel.cc includes gRPC.

#ifndef NPUD_CLIENT_CPP_CHANNEL_H_
#define NPUD_CLIENT_CPP_CHANNEL_H_

#include <chrono>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "proto/npud.pb.h"

namespace npud::client {

// How often a call that may rightly take long checks that npud still answers.
inline constexpr auto kPingInterval = std::chrono::seconds(1);

// One socket to npud. It never reconnects. Thread-safe.
class Channel {
 public:
  // The Submit call. One thread may write while another reads.
  class Stream {
   public:
    virtual ~Stream() = default;
    // Both block, and return false once the stream has ended.
    virtual bool Write(const v1::Submission& submission) = 0;
    virtual bool Read(v1::Completion& completion) = 0;
    // Why it ended; never OK. Call it once, when no Read or Write is running.
    virtual absl::Status Finish() = 0;
  };

  // `answer_timeout` bounds the calls that npud answers without waiting.
  // LoadKernel and Evict may take any time, as long as npud answers a Ping.
  static absl::StatusOr<std::unique_ptr<Channel>> Open(
      const std::string& socket, absl::Duration answer_timeout);

  virtual ~Channel() = default;

  virtual absl::StatusOr<v1::HelloResponse> Hello(
      const v1::HelloRequest& request) = 0;
  virtual absl::StatusOr<v1::LoadKernelResponse> LoadKernel(
      const v1::KernelSpec& request) = 0;
  virtual absl::StatusOr<v1::EvictResponse> Evict(
      const v1::EvictRequest& request) = 0;
  virtual absl::Status Release(const v1::ReleaseRequest& request) = 0;
  virtual absl::StatusOr<v1::DaemonStatus> GetStatus() = 0;
  // A call that does nothing, to see whether npud answers.
  absl::Status Ping() { return Release({}); }
  // The channel must outlive the stream.
  virtual absl::StatusOr<std::unique_ptr<Stream>> Submit() = 0;

  // Returns whether either side has hung up within `timeout`.
  virtual bool AwaitHangUp(absl::Duration timeout) const = 0;
  // Hangs up, which ends every call, present and future.
  virtual void Shutdown() = 0;
};

// Returns whether `socket` has one of poll's `events`, or has been hung up,
// within `timeout`.
bool AwaitSocket(int socket, int16_t events, absl::Duration timeout);

// The kUnavailable for a connection that broke.
absl::Status LostDaemonError(std::string_view socket, std::string_view cause);

// The kUnavailable for an npud that is there but does not answer.
absl::Status SilentDaemonError(std::string_view socket, absl::Duration waited);
bool IsSilence(const absl::Status& status);

// The status for an error that npud sent.
absl::Status ToStatus(const v1::Error& error);

}  // namespace npud::client

#endif  // NPUD_CLIENT_CPP_CHANNEL_H_
