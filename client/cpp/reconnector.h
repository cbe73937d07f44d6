// Keeps a client linked to whichever npud is running.
//
// Two steps of a job are bounded by the answer timeout instead of its queue
// timeout: telling a restarted npud of its kernels and buffers, and releasing a
// pinned kernel or a buffer of 16 MiB or more that only the job kept. If a call
// times out while the socket is full, the library hangs up and goes on as after
// a restart.

#ifndef NPUD_CLIENT_CPP_RECONNECTOR_H_
#define NPUD_CLIENT_CPP_RECONNECTOR_H_

#include <memory>
#include <optional>
#include <utility>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "client/cpp/link.h"
#include "common/os/lock.h"
#include "npud/client.h"

namespace npud::client {

// Reconnects only when a link is needed, on the thread that needs it. Once npud
// has been missed for the reconnect timeout, each call makes a single attempt.
// Thread-safe.
class Reconnector {
 public:
  explicit Reconnector(ClientOptions options)
      : options_(std::move(options)),
        timeout_(absl::FromChrono(options_.reconnect_timeout)) {}

  // Makes the first link, in one attempt.
  absl::Status Connect();
  // Hangs up, and makes every call fail, present and future.
  void Close();

  // The latest link, dead or alive. Null only before Connect has succeeded.
  std::shared_ptr<Link> latest() const;

  // Returns what `call` does, repeating it if npud goes away under it.
  absl::Status Call(
      absl::FunctionRef<absl::Status(const std::shared_ptr<Link>&)> call);

  // Whether `error` from `link` means only that its npud has gone, so that the
  // next one should be tried. Waits for an npud that is stopping.
  bool IsRestart(const Link& link, const absl::Status& error) const;

 private:
  absl::StatusOr<std::shared_ptr<Link>> LiveLink();
  // One attempt, which outlasts an npud that is stopping behind systemd's
  // socket. Both let go of the lock meanwhile.
  absl::Status Dial() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::Status Greet(absl::Duration patience)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const ClientOptions options_;
  const absl::Duration timeout_;

  mutable Mutex mutex_;
  std::condition_variable changed_;
  bool closed_ ABSL_GUARDED_BY(mutex_) = false;
  std::shared_ptr<Link> link_ ABSL_GUARDED_BY(mutex_);
  // Awaits its Hello, which systemd's socket can make slow.
  std::shared_ptr<Channel> greeting_ ABSL_GUARDED_BY(mutex_);
  std::optional<absl::Time> missed_since_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace npud::client

#endif  // NPUD_CLIENT_CPP_RECONNECTOR_H_
