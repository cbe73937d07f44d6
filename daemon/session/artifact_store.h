#ifndef NPUD_DAEMON_SESSION_ARTIFACT_STORE_H_
#define NPUD_DAEMON_SESSION_ARTIFACT_STORE_H_

#include <cstddef>
#include <cstdint>
#include <list>
#include <map>
#include <memory>
#include <string>
#include <tuple>

#include "daemon/session/artifact.h"
#include "daemon/session/quotas.h"

namespace npud::daemon {

// Artifacts by user and hash, so that a hash tells nothing of another user's.
// An artifact that anything points to stays; the rest go, least recently used
// first, when room is needed.
class ArtifactStore {
 public:
  // One user's part.
  struct Usage {
    size_t count = 0;
    uint64_t bytes = 0;
    // How many have ever been stored.
    uint64_t received = 0;
  };

  explicit ArtifactStore(const Limits& limits);

  // The stored artifact, or else the uploaded one, which is then stored. Null
  // if there is neither.
  Uploads::Result Get(const UserId& user, ArtifactRole role,
                      const std::string& sha256, const Uploads& uploads);

  Usage UsageOf(const UserId& user) const;
  uint64_t max_user_bytes() const { return max_user_bytes_; }

 private:
  using Key = std::tuple<UserId, ArtifactRole, std::string>;
  struct Entry {
    Key key;
    std::shared_ptr<const Artifact> artifact;
  };

  bool MakeRoom(const UserId& user, uint64_t bytes);

  const uint64_t max_bytes_;
  const uint64_t max_user_bytes_;
  // Each takes a descriptor. One user may have three quarters of these.
  const size_t max_count_;
  uint64_t bytes_ = 0;
  std::map<UserId, Usage> users_;
  // Least recently used first.
  std::list<Entry> entries_;
  std::map<Key, std::list<Entry>::iterator> index_;
};

}  // namespace npud::daemon

#endif  // NPUD_DAEMON_SESSION_ARTIFACT_STORE_H_
