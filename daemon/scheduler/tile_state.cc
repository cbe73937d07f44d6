#include "daemon/scheduler/tile_state.h"

#include <string_view>
#include <utility>

namespace npud::daemon {
namespace {

constexpr char kOtherContext[] = "another context has used the NPU";
constexpr char kOtherKernel[] = "another kernel of its design has run";

}  // namespace

TileState::Use::Use(TileState& tiles, core::SlotId slot,
                    std::string configuration, std::function<void()> on_loss)
    : tiles_(tiles),
      slot_(slot),
      configuration_(std::move(configuration)),
      on_loss_(std::move(on_loss)) {
  if (std::exchange(tiles.slot_, slot) != slot) tiles.Lose(kOtherContext);
  if (!configuration_.empty() &&
      std::exchange(tiles.configuration_, configuration_) != configuration_) {
    tiles.Lose(kOtherKernel);
  }
  tiles.uses_.insert(this);
  if (tiles.Review()) began_ = tiles.epoch_;
}

TileState::Use::~Use() {
  // If it ran beside another, either may have run last.
  if (!tiles_.Calm()) tiles_.configuration_.clear();
  tiles_.uses_.erase(this);
}

TileState::Epoch TileState::Use::epoch() const {
  if (began_ == tiles_.epoch_) tiles_.Review();
  return began_ == tiles_.epoch_ ? began_ : 0;
}

void TileState::Lose(const char* cause) {
  cause_ = cause;
  for (const Use* use : uses_) {
    if (use->began_ == epoch_ && use->on_loss_) use->on_loss_();
  }
  ++epoch_;
}

const char* TileState::Disturbance() const {
  std::string_view configuration;
  for (const Use* use : uses_) {
    if (use->slot_ != (*uses_.begin())->slot_) return kOtherContext;
    if (use->configuration_.empty()) continue;
    if (configuration.empty()) configuration = use->configuration_;
    if (use->configuration_ != configuration || configuration == kSeveral)
      return kOtherKernel;
  }
  for (const auto& [id, slot] : core_.ledger().slots) {
    if (slot.kind == core::Kind::kGated &&
        slot.state >= core::Slot::State::kCreating) {
      return "a gated program has a context";
    }
    if (slot.state == core::Slot::State::kCreating || slot.ending())
      return kOtherContext;
  }
  return outside_events_->OutsiderCount() > 0
             ? "a program outside npud has a context"
             : nullptr;
}

bool TileState::Review() {
  if (const char* cause = outside_events_->Interruption()) Lose(cause);
  const char* cause = Disturbance();
  if (cause != nullptr) Lose(cause);
  return cause == nullptr;
}

}  // namespace npud::daemon
