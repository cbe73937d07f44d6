#ifndef NPUD_DAEMON_SESSION_BUFFERS_H_
#define NPUD_DAEMON_SESSION_BUFFERS_H_

#include <cstdint>
#include <memory>
#include <unordered_map>

#include "absl/status/statusor.h"
#include "common/os/unique_fd.h"
#include "daemon/device/worker.h"
#include "daemon/session/quotas.h"

namespace npud::daemon {

// One connection's buffers. Each is charged until it is released and the last
// job that uses it has been answered.
class Buffers {
 public:
  explicit Buffers(UserQuotas& quotas) : quotas_(quotas) {}

  // Returns the id, which means nothing on another connection. It takes the
  // descriptor only if it succeeds.
  absl::StatusOr<uint64_t> Attach(UniqueFd& untrusted, bool bookkeeping);
  void Release(uint64_t id) { attached_.erase(id); }
  // Null if there is none.
  std::shared_ptr<Blob> Find(uint64_t id) const;

  // A buffer of zeros with no id.
  absl::StatusOr<std::shared_ptr<Blob>> MakeInline(uint64_t size);

 private:
  // An `allowance`, unless it is null, has paid for the bytes.
  absl::StatusOr<std::shared_ptr<Blob>> Charge(UniqueFd& fd, uint64_t size,
                                               const Quota::Charge& allowance);

  UserQuotas& quotas_;
  Quota bookkeeping_{kBookkeepingBytes};
  uint64_t next_id_ = 1;
  std::unordered_map<uint64_t, std::shared_ptr<Blob>> attached_;
};

}  // namespace npud::daemon

#endif  // NPUD_DAEMON_SESSION_BUFFERS_H_
