#ifndef NPUD_DAEMON_SESSION_KERNEL_H_
#define NPUD_DAEMON_SESSION_KERNEL_H_

#include <sys/types.h>

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "common/formats/convention.h"
#include "common/formats/preflight.h"
#include "daemon/executor/executor.h"
#include "daemon/scheduler/tile_state.h"
#include "daemon/session/artifact.h"
#include "daemon/session/artifact_store.h"
#include "proto/npud.pb.h"

namespace npud::daemon {

// The context that a connection's pinned kernels of one design share. It has a
// domain to itself, so that no other context's hang or eviction takes it along.
struct Pin {
  std::shared_ptr<const Executor::Membership> membership;
  // In which a job has run, so that it may have state to lose.
  std::optional<core::SlotId> context;
  // Its owner has evicted it since the latest job was started, so that job
  // leaves no state that the owner expects.
  bool evicted = false;
  TileState::Epoch epoch = 0;
};

// What a client's kernel handle stands for.
struct Kernel {
  std::shared_ptr<const Artifact> design;
  std::shared_ptr<const Artifact> instructions;  // May be null.
  const formats::Kernel* signature = nullptr;    // Within `design`.
  std::optional<uint64_t> opcode;
  std::optional<formats::CountUnit> count_unit;
  bool raw_instructions = false;
  bool preflight = true;
  std::vector<std::string> warnings;

  std::shared_ptr<Pin> pin;  // Null unless pinned.
  // Those of its latest run. A single-use context does not count.
  std::optional<core::SlotId> context;
  std::optional<TileState::Epoch> epoch;
  bool warned_of_cache_lines = false;
};

// Turns one request's artifacts into kernels.
class KernelLoader {
 public:
  KernelLoader(ArtifactStore& store, const formats::Target& target, UserId user,
               const Uploads& uploads)
      : store_(store),
        target_(target),
        user_(std::move(user)),
        uploads_(uploads) {}

  // The hashes in `spec` that are neither stored nor uploaded.
  std::vector<std::string> Missing(const v1::KernelSpec& spec);

  // Leaves pinning to the caller.
  absl::StatusOr<Kernel> Load(const v1::KernelSpec& spec,
                              bool preflight = true);

  // A copy of `kernel` with other instructions.
  absl::StatusOr<Kernel> WithInstructions(Kernel kernel,
                                          const v1::Artifact& instructions,
                                          bool preflight);

 private:
  Uploads::Result Resolve(ArtifactRole role, const v1::Artifact& untrusted);
  absl::Status Check(Kernel& kernel, bool preflight) const;

  ArtifactStore& store_;
  const formats::Target target_;
  const UserId user_;
  const Uploads& uploads_;
};

// Null if the kernel has none.
const formats::Instructions* InstructionsOf(const Kernel& kernel);

// All of the response but the id.
v1::LoadKernelResponse Describe(const Kernel& kernel);

}  // namespace npud::daemon

#endif  // NPUD_DAEMON_SESSION_KERNEL_H_
