// Says whether tile state has lasted, where npud cannot: npud does not see in
// which order a ring runs its client's contexts.

#ifndef NPUD_CLIENT_CPP_TILE_WATCH_H_
#define NPUD_CLIENT_CPP_TILE_WATCH_H_

#include <cstdint>
#include <string>

#include "client/cpp/pending_job.h"

namespace npud::client {

// Must hear of each job that has run, in their order. Not thread-safe.
class TileWatch {
 public:
  // Each takes a job that has completed, and returns whether the state has
  // lasted since its kernels' last runs.
  bool AfterStream(const PendingJob& job, const Placement& placement,
                   bool npud_says_kept);
  bool AfterRing(const PendingJob& job, const Placement& placement,
                 bool undisturbed);

  void Lose() {
    ++stretch_;
    configuration_.clear();
  }

 private:
  // Counts the times in which the state has lasted.
  uint64_t stretch_ = 1;
  uint64_t era_ = 0;
  // What the latest jobs have left in the tiles.
  uint64_t context_ = 0;
  std::string configuration_;
};

}  // namespace npud::client

#endif  // NPUD_CLIENT_CPP_TILE_WATCH_H_
