#include "client/cpp/tile_watch.h"

#include <utility>

#include "common/base/lost_state.h"

namespace npud::client {

bool TileWatch::AfterStream(const PendingJob& job, const Placement& placement,
                            bool npud_says_kept) {
  const bool same_era =
      std::exchange(era_, placement.era) == placement.era && placement.era != 0;
  return AfterRing(job, placement, npud_says_kept || same_era) ||
         npud_says_kept;
}

bool TileWatch::AfterRing(const PendingJob& job, const Placement& placement,
                          bool undisturbed) {
  const uint64_t context =
      placement.contexts.empty() ? 0 : placement.contexts.back();
  const std::string& configuration = placement.configuration;
  if (std::exchange(context_, context) != context || !undisturbed) Lose();
  if (!configuration.empty() && configuration != configuration_) {
    Lose();
    configuration_ = configuration;
  }
  bool kept = true;
  for (const StepView& step : job.steps)
    kept &= Private::HandleOf(*step.kernel)->stretch == stretch_;
  for (const StepView& step : job.steps)
    Private::HandleOf(*step.kernel)->stretch = stretch_;
  if (configuration != kSeveralConfigurations) return kept;
  Lose();
  return false;
}

}  // namespace npud::client
