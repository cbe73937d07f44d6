// Bounds on what clients may ask of npud.

#ifndef NPUD_DAEMON_SESSION_QUOTAS_H_
#define NPUD_DAEMON_SESSION_QUOTAS_H_

#include <sys/types.h>

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>

#include "absl/time/time.h"
#include "common/base/user_id.h"

namespace npud::daemon {

inline constexpr size_t kMaxSteps = 1024;
inline constexpr int kMaxPriority = 2;
inline constexpr uint64_t kMaxInlineBytes = 64 << 20;     // For one job.
inline constexpr uint64_t kMaxUnreadBytes = 1 << 30;      // For one user.
inline constexpr size_t kMaxKernels = 65536;              // For one connection.
inline constexpr uint64_t kBookkeepingBytes = 512 << 10;  // Likewise.

// Those that the operator can set.
struct Limits {
  uint64_t store_bytes = 1 << 30;
  // For all of one user's connections together.
  uint64_t user_store_bytes = 768 << 20;
  // app/configuration.cc makes the default half the machine's memory.
  uint64_t user_buffer_bytes = uint64_t{16} << 30;
  uint64_t user_connections = 1024;
  uint64_t user_jobs = 65536;
  // For jobs that set none.
  absl::Duration queue_timeout = absl::Minutes(10);
  absl::Duration run_timeout = absl::Minutes(2);
  // How many descriptors npud may open. Each buffer and artifact takes one.
  uint64_t descriptors = 1024;

  // Of each kind. No user may take the descriptors that others need to connect.
  uint64_t ConnectionsOfAUser() const {
    return std::min(user_connections, std::max<uint64_t>(descriptors / 32, 1));
  }
};

// A bounded amount of something. Copies count the same amount.
class Quota {
 public:
  // Gives its amount back when the last copy goes, on any thread.
  using Charge = std::shared_ptr<void>;

  explicit Quota(uint64_t limit) : limit_(limit) {}

  // Null if the limit would be passed.
  Charge Take(uint64_t amount) {
    if (amount > limit_ - used()) return nullptr;
    *used_ += amount;
    return {used_.get(), [used = used_, amount](void*) { *used -= amount; }};
  }

  uint64_t limit() const { return limit_; }
  uint64_t used() const { return *used_; }
  // Whether it has a copy or a charge.
  bool shared() const { return used_.use_count() > 1; }

 private:
  uint64_t limit_;
  std::shared_ptr<std::atomic<uint64_t>> used_ =
      std::make_shared<std::atomic<uint64_t>>(0);
};

// What one user's connections share.
struct UserQuotas {
  bool InUse() const {
    return connections.shared() || side_connections.shared() || jobs.shared() ||
           unread_bytes.shared() || buffer_bytes.shared() ||
           kept_bytes.shared() || buffers.shared();
  }

  Quota connections;
  // On the buffer socket, and connections kept only to tell them of a refusal.
  Quota side_connections;
  Quota jobs;
  // Of large requests that have arrived and are yet to be parsed.
  Quota unread_bytes;
  Quota buffer_bytes;
  // The same, and released buffers that a closing ring still has.
  Quota kept_bytes;
  // Each buffer takes one of npud's descriptors.
  Quota buffers;
  // The same count, over all users.
  Quota all_buffers;
};

class Users {
 public:
  // A quarter of the descriptors is left for artifacts, workers and
  // connections.
  explicit Users(const Limits& limits)
      : limits_(limits), all_buffers_(limits.descriptors / 4 * 3) {}

  UserQuotas Of(const UserId& user) {
    auto it = users_.find(user);
    if (it != users_.end()) return it->second;
    // Containers come and go without end.
    std::erase_if(users_,
                  [](const auto& entry) { return !entry.second.InUse(); });
    const uint64_t connections = limits_.ConnectionsOfAUser();
    const UserQuotas quotas = {
        .connections = Quota(connections),
        .side_connections =
            Quota(connections + std::clamp<uint64_t>(connections / 4, 4, 64)),
        .jobs = Quota(limits_.user_jobs),
        .unread_bytes = Quota(kMaxUnreadBytes),
        .buffer_bytes = Quota(limits_.user_buffer_bytes),
        .kept_bytes = Quota(2 * limits_.user_buffer_bytes),
        .buffers = Quota(all_buffers_.limit() / 4 * 3),
        .all_buffers = all_buffers_};
    return users_.emplace(user, quotas).first->second;
  }

 private:
  const Limits limits_;
  const Quota all_buffers_;
  std::map<UserId, UserQuotas> users_;
};

}  // namespace npud::daemon

#endif  // NPUD_DAEMON_SESSION_QUOTAS_H_
