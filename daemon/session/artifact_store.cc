#include "daemon/session/artifact_store.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "common/base/status_macros.h"
#include "common/base/text.h"

namespace npud::daemon {

ArtifactStore::ArtifactStore(const Limits& limits)
    : max_bytes_(limits.store_bytes),
      max_user_bytes_(std::min(limits.store_bytes, limits.user_store_bytes)),
      max_count_(limits.descriptors / 8) {}

Uploads::Result ArtifactStore::Get(const UserId& user, ArtifactRole role,
                                   const std::string& sha256,
                                   const Uploads& uploads) {
  const Key key(user, role, sha256);
  if (const auto it = index_.find(key); it != index_.end()) {
    entries_.splice(entries_.end(), entries_, it->second);
    return it->second->artifact;
  }
  const Uploads::Result* upload = uploads.Find(role, sha256);
  if (upload == nullptr) return nullptr;
  NPUD_RETURN_IF_ERROR(upload->status());
  const std::shared_ptr<const Artifact>& artifact = **upload;
  if (!MakeRoom(user, artifact->bytes)) {
    return absl::ResourceExhaustedError(absl::StrCat(
        "npud has no room to store ", FormatBytes(artifact->bytes),
        " beside the designs in use (this user has ", users_[user].count,
        " files of ", FormatBytes(users_[user].bytes), ", and may have ",
        FormatBytes(max_user_bytes_),
        "); release kernels, or raise npud's --store-bytes and "
        "--user-store-bytes"));
  }
  index_[key] = entries_.insert(entries_.end(), {key, artifact});
  bytes_ += artifact->bytes;
  Usage& usage = users_[user];
  ++usage.count;
  ++usage.received;
  usage.bytes += artifact->bytes;
  return artifact;
}

ArtifactStore::Usage ArtifactStore::UsageOf(const UserId& user) const {
  const auto it = users_.find(user);
  return it == users_.end() ? Usage() : it->second;
}

bool ArtifactStore::MakeRoom(const UserId& user, uint64_t bytes) {
  if (bytes > max_user_bytes_) return false;
  const Usage& own = users_[user];
  const auto fits_user = [&] {
    return own.bytes + bytes <= max_user_bytes_ &&
           own.count < max_count_ / 4 * 3;
  };
  const auto fits_store = [&] {
    return bytes_ + bytes <= max_bytes_ && index_.size() < max_count_;
  };
  for (auto it = entries_.begin();
       it != entries_.end() && !(fits_user() && fits_store());) {
    const UserId owner = std::get<UserId>(it->key);
    if (it->artifact.use_count() > 1 || (owner != user && fits_store())) {
      ++it;
      continue;
    }
    bytes_ -= it->artifact->bytes;
    users_[owner].bytes -= it->artifact->bytes;
    // Containers come and go without end.
    if (--users_[owner].count == 0 && owner != user && !owner.container.empty())
      users_.erase(owner);
    index_.erase(it->key);
    it = entries_.erase(it);
  }
  return fits_user() && fits_store();
}

}  // namespace npud::daemon
