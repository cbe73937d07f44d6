// Bounds on what clients may ask of npud.

#ifndef NPUD_DAEMON_JOBS_LIMITS_H_
#define NPUD_DAEMON_JOBS_LIMITS_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "absl/time/time.h"

namespace npud {

inline constexpr size_t kMaxSteps = 256;
inline constexpr int kMaxPriority = 2;
inline constexpr uint64_t kMaxInlineBytes = 64 << 20;  // For one job.
inline constexpr size_t kMaxKernels = 65536;           // For one connection.

// Those that the operator can set.
struct Limits {
  uint64_t store_bytes = 1 << 30;
  // For all of one user's connections together.
  uint64_t user_store_bytes = 768 << 20;
  // config/configuration.cc makes the default half the machine's memory.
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

}  // namespace npud

#endif  // NPUD_DAEMON_JOBS_LIMITS_H_
