#include "daemon/jobs/artifact_store.h"

#include "absl/strings/str_cat.h"
#include "common/base/status_macros.h"
#include "common/base/text.h"

namespace npud {

Uploads::Result ArtifactStore::Get(uid_t uid, ArtifactRole role,
                                   const std::string& sha256,
                                   const Uploads& uploads) {
  const Key key(uid, role, sha256);
  if (const auto it = index_.find(key); it != index_.end()) {
    entries_.splice(entries_.end(), entries_, it->second);
    return it->second->artifact;
  }
  const Uploads::Result* upload = uploads.Find(role, sha256);
  if (upload == nullptr) return nullptr;
  NPUD_RETURN_IF_ERROR(upload->status());
  const std::shared_ptr<const Artifact>& artifact = **upload;
  if (!MakeRoom(artifact->bytes)) {
    return absl::ResourceExhaustedError(absl::StrCat(
        "npud has no room to store ", FormatBytes(artifact->bytes),
        " beside the designs in use (its limits are ", FormatBytes(max_bytes_),
        " and ", max_count_,
        " files); release kernels, or raise npud's --store-bytes"));
  }
  index_[key] = entries_.insert(entries_.end(), {key, artifact});
  bytes_ += artifact->bytes;
  ++received_;
  return artifact;
}

bool ArtifactStore::MakeRoom(uint64_t bytes) {
  if (bytes > max_bytes_) return false;
  const auto fits = [&] {
    return bytes_ + bytes <= max_bytes_ && count() < max_count_;
  };
  for (auto it = entries_.begin(); it != entries_.end() && !fits();) {
    if (it->artifact.use_count() > 1) {
      ++it;
      continue;
    }
    bytes_ -= it->artifact->bytes;
    index_.erase(it->key);
    it = entries_.erase(it);
  }
  return fits();
}

}  // namespace npud
