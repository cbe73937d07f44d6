#ifndef NPUD_DAEMON_JOBS_ARTIFACT_STORE_H_
#define NPUD_DAEMON_JOBS_ARTIFACT_STORE_H_

#include <sys/types.h>

#include <cstddef>
#include <cstdint>
#include <list>
#include <map>
#include <memory>
#include <string>
#include <tuple>

#include "daemon/jobs/artifact.h"

namespace npud {

// Artifacts by user and hash, so that a hash tells nothing of another user's.
// An artifact that anything points to stays; the rest go, least recently used
// first, when room is needed.
class ArtifactStore {
 public:
  ArtifactStore(uint64_t max_bytes, size_t max_count)
      : max_bytes_(max_bytes), max_count_(max_count) {}

  // The stored artifact, or else the uploaded one, which is then stored. Null
  // if there is neither.
  Uploads::Result Get(uid_t uid, ArtifactRole role, const std::string& sha256,
                      const Uploads& uploads);

  size_t count() const { return index_.size(); }
  uint64_t bytes() const { return bytes_; }
  uint64_t max_bytes() const { return max_bytes_; }
  // How many have ever been stored.
  uint64_t received() const { return received_; }

 private:
  using Key = std::tuple<uid_t, ArtifactRole, std::string>;
  struct Entry {
    Key key;
    std::shared_ptr<const Artifact> artifact;
  };

  bool MakeRoom(uint64_t bytes);

  const uint64_t max_bytes_;
  const size_t max_count_;
  uint64_t bytes_ = 0;
  uint64_t received_ = 0;
  // Least recently used first.
  std::list<Entry> entries_;
  std::map<Key, std::list<Entry>::iterator> index_;
};

}  // namespace npud

#endif  // NPUD_DAEMON_JOBS_ARTIFACT_STORE_H_
