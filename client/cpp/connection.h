// Everything that one Client has in npud. The public types only forward to it.

#ifndef NPUD_CLIENT_CPP_CONNECTION_H_
#define NPUD_CLIENT_CPP_CONNECTION_H_

#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "client/cpp/dispatcher.h"
#include "client/cpp/objects.h"
#include "client/cpp/pending_job.h"
#include "common/os/lock.h"
#include "npud/client.h"

namespace npud::client {

// Thread-safe. In a child of fork(), no method takes a lock or touches gRPC.
class Connection : public std::enable_shared_from_this<Connection> {
 public:
  static absl::StatusOr<std::shared_ptr<Connection>> Open(
      const ClientOptions& options);

  void Close();

  const DeviceInfo& device() const { return device_; }
  // Not for a child of fork().
  Dispatcher& dispatcher() { return dispatcher_; }

  absl::StatusOr<Kernel> Load(std::string_view design,
                              std::string_view instructions,
                              const KernelOptions& options);
  absl::StatusOr<Buffer> Allocate(size_t size);
  absl::StatusOr<RunResult> Run(const StepViews& steps,
                                const RunOptions& options);
  Future Submit(std::vector<Step> steps, const RunOptions& options);
  absl::StatusOr<bool> Evict(const Handle& handle);
  absl::StatusOr<DaemonStatus> GetStatus();

 private:
  explicit Connection(const ClientOptions& options);
  ~Connection();

  absl::Status CheckUsable() const;
  absl::StatusOr<RunResult> RunOnce(const StepViews& steps,
                                    const RunOptions& options, bool by_hash);
  // One copy of a file serves all the kernels that were loaded from it.
  std::shared_ptr<const Artifact> Retain(std::string_view bytes);
  std::shared_ptr<ContextEpoch> PinOf(const Artifact& design, uint64_t epoch);
  // A scarce thing is free in npud on return; others soon after.
  template <typename T>
  void Release(const T& unused, bool scarce);

  const std::unique_ptr<Reconnector> reconnector_;
  Dispatcher dispatcher_;
  DeviceInfo device_;
  std::atomic<bool> closed_ = false;
  std::atomic<uint64_t> last_serial_ = 0;

  Mutex mutex_;
  // Both by hash.
  std::map<std::string, std::weak_ptr<const Artifact>> artifacts_
      ABSL_GUARDED_BY(mutex_);
  std::map<std::string, std::weak_ptr<ContextEpoch>> pins_
      ABSL_GUARDED_BY(mutex_);
};

}  // namespace npud::client

#endif  // NPUD_CLIENT_CPP_CONNECTION_H_
