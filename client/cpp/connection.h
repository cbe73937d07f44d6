// Everything that one Client has in npud. The public types only forward to it,
// so it alone knows how a job travels.

#ifndef NPUD_CLIENT_CPP_CONNECTION_H_
#define NPUD_CLIENT_CPP_CONNECTION_H_

#include <atomic>
#include <cstdint>
#include <memory>
#include <set>
#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "absl/types/span.h"
#include "client/cpp/buffer_socket.h"
#include "client/cpp/state.h"
#include "npud/client.h"

namespace npud::v1 {
class ReleaseRequest;
}  // namespace npud::v1

namespace npud::client {

class Channel;
class JobStream;

// Thread-safe. In a child of fork(), no method takes a lock or touches gRPC.
class Connection : public std::enable_shared_from_this<Connection> {
 public:
  static absl::StatusOr<std::shared_ptr<Connection>> Open(
      const ClientOptions& options);

  void Close();

  const DeviceInfo& device() const { return device_; }

  absl::StatusOr<Kernel> Load(std::string_view design,
                              std::string_view instructions,
                              const KernelOptions& options);
  absl::StatusOr<Buffer> Allocate(size_t size);
  absl::StatusOr<RunResult> Run(absl::Span<const Step> steps,
                                const RunOptions& options);
  Future Submit(absl::Span<const Step> steps, const RunOptions& options);
  void Cancel(uint64_t tag);
  absl::StatusOr<bool> Evict(const Handle& handle);
  absl::StatusOr<DaemonStatus> GetStatus();

 private:
  Connection(std::unique_ptr<Channel> channel, DeviceInfo device,
             const ClientOptions& options, const std::string& buffer_token);
  ~Connection();

  absl::Status CheckUsable() const;
  // Starts the stream on first use. It lasts as long as this object.
  absl::StatusOr<JobStream*> Jobs();
  Future Send(absl::Span<const Step> steps, const RunOptions& options,
              absl::FunctionRef<bool(const Artifact&)> is_stored);
  // Returns whether it had been noted before.
  bool NoteSent(const Artifact& instructions);
  void Release(const Handle& handle);
  void Release(const Memory& memory);
  void Release(v1::ReleaseRequest request, bool scarce);

  const std::unique_ptr<Channel> channel_;
  const DeviceInfo device_;
  BufferSocket buffers_;
  std::atomic<bool> closed_ = false;

  absl::Mutex mutex_;
  std::unique_ptr<JobStream> jobs_ ABSL_GUARDED_BY(mutex_);
  // Hashes of recent per-call instructions, which npud is likely to have.
  std::set<std::string> sent_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace npud::client

#endif  // NPUD_CLIENT_CPP_CONNECTION_H_
