// Designs and instructions as clients send them: hashed, parsed and sealed.

#ifndef NPUD_DAEMON_SESSION_ARTIFACT_H_
#define NPUD_DAEMON_SESSION_ARTIFACT_H_

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "common/formats/design.h"
#include "common/formats/instructions.h"
#include "daemon/device/worker.h"
#include "proto/npud.pb.h"

namespace npud::daemon {

enum class ArtifactRole { kDesign, kInstructions };

struct Artifact {
  std::string sha256;
  // One of the two, by its role.
  std::optional<formats::Design> design;
  std::optional<formats::Instructions> instructions;
  // What XRT gets.
  std::shared_ptr<Blob> blob;
  // What keeping it costs.
  uint64_t bytes = 0;
};

// The artifacts that came with one request. Making it takes time in proportion
// to their size, so it needs no lock. It replaces each one's data in the
// request by its hash.
class Uploads {
 public:
  using Result = absl::StatusOr<std::shared_ptr<const Artifact>>;

  Uploads() = default;
  explicit Uploads(v1::KernelSpec& spec) { Take(spec); }
  explicit Uploads(v1::Job& job);

  // Null if the request did not bring it.
  const Result* Find(ArtifactRole role, const std::string& sha256) const;

 private:
  void Take(v1::KernelSpec& spec);
  void Take(ArtifactRole role, v1::Artifact& artifact);

  std::map<std::pair<ArtifactRole, std::string>, Result> results_;
};

}  // namespace npud::daemon

#endif  // NPUD_DAEMON_SESSION_ARTIFACT_H_
