#include "daemon/session/artifact.h"

#include <string_view>

#include "common/base/sha256.h"
#include "common/base/status_macros.h"
#include "common/os/background.h"
#include "common/os/shared_memory.h"
#include "daemon/session/quotas.h"

namespace npud::daemon {
namespace {

void Delete(Artifact* last) {
  std::unique_ptr<Artifact> artifact(last);
  // Only this part needs the lock.
  artifact->blob = nullptr;
  if (artifact->bytes > kSlowBytes) DropInBackground(std::move(artifact));
}

Uploads::Result Parse(ArtifactRole role, const std::string& sha256,
                      std::string_view untrusted) {
  std::shared_ptr<Artifact> artifact(new Artifact, Delete);
  artifact->sha256 = sha256;
  std::string_view for_xrt = untrusted;
  if (role == ArtifactRole::kDesign) {
    NPUD_ASSIGN_OR_RETURN(artifact->design, formats::ParseDesign(untrusted));
  } else {
    // Whether a bare sequence is welcome is decided for each use.
    auto parsed = formats::ParseInstructions(untrusted, {.dpu_sequence = true});
    // The strict reading has the better advice.
    if (!parsed.ok()) return formats::ParseInstructions(untrusted).status();
    artifact->instructions = *std::move(parsed);
    for_xrt = artifact->instructions->binary;
    artifact->bytes = for_xrt.size();
  }
  NPUD_ASSIGN_OR_RETURN(UniqueFd fd, CreateSealedCopy(for_xrt));
  artifact->blob =
      std::make_shared<Blob>(std::move(fd), for_xrt.size(), /*writable=*/false);
  artifact->bytes += for_xrt.size();
  return artifact;
}

}  // namespace

Uploads::Uploads(v1::Job& job) {
  for (v1::Step& step : *job.mutable_steps()) {
    if (step.has_spec()) Take(*step.mutable_spec());
    if (step.has_instructions()) {
      Take(ArtifactRole::kInstructions, *step.mutable_instructions());
    }
  }
}

const Uploads::Result* Uploads::Find(ArtifactRole role,
                                     const std::string& sha256) const {
  const auto it = results_.find({role, sha256});
  return it == results_.end() ? nullptr : &it->second;
}

void Uploads::Take(v1::KernelSpec& spec) {
  if (spec.has_design()) Take(ArtifactRole::kDesign, *spec.mutable_design());
  if (spec.has_instructions()) {
    Take(ArtifactRole::kInstructions, *spec.mutable_instructions());
  }
}

void Uploads::Take(ArtifactRole role, v1::Artifact& artifact) {
  if (!artifact.has_data()) return;
  const std::string sha256 = Sha256Hex(artifact.data());
  // Each holds a descriptor, and a job with more steps is refused anyway.
  if (results_.size() <= 2 * kMaxSteps && Find(role, sha256) == nullptr) {
    results_[{role, sha256}] = Parse(role, sha256, artifact.data());
  }
  artifact.set_sha256(sha256);
}

}  // namespace npud::daemon
