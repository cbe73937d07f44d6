#ifndef NPUD_DAEMON_JOBS_USERS_H_
#define NPUD_DAEMON_JOBS_USERS_H_

#include <sys/types.h>

#include <algorithm>
#include <cstdint>
#include <map>

#include "daemon/jobs/limits.h"
#include "daemon/jobs/quota.h"

namespace npud {

// What one user's connections share.
struct UserQuotas {
  Quota connections;
  // On the buffer socket, and connections kept only to tell them of a refusal.
  Quota side_connections;
  Quota jobs;
  Quota buffer_bytes;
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

  UserQuotas& Of(uid_t uid) {
    auto it = users_.find(uid);
    if (it != users_.end()) return it->second;
    const uint64_t connections = limits_.ConnectionsOfAUser();
    const UserQuotas quotas = {
        .connections = Quota(connections),
        .side_connections =
            Quota(connections + std::clamp<uint64_t>(connections / 4, 4, 64)),
        .jobs = Quota(limits_.user_jobs),
        .buffer_bytes = Quota(limits_.user_buffer_bytes),
        .buffers = Quota(all_buffers_.limit() / 4 * 3),
        .all_buffers = all_buffers_};
    return users_.emplace(uid, quotas).first->second;
  }

 private:
  const Limits limits_;
  const Quota all_buffers_;
  std::map<uid_t, UserQuotas> users_;
};

}  // namespace npud

#endif  // NPUD_DAEMON_JOBS_USERS_H_
