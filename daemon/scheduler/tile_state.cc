#include "daemon/scheduler/tile_state.h"

#include <string_view>
#include <utility>

namespace npud::daemon {
namespace {

constexpr char kOtherContext[] = "another context has used the NPU";
constexpr char kOtherKernel[] = "another kernel of its design has run";

}  // namespace

TileState::Use::Use(TileState& tiles, core::SlotId slot,
                    std::string configuration, const core::Owner* client,
                    std::function<void()> on_loss)
    : tiles_(tiles),
      slot_(slot),
      configuration_(std::move(configuration)),
      client_(client),
      on_loss_(std::move(on_loss)) {
  tiles.uses_.insert(this);
  tiles.era_client_ =
      tiles.era_client_.value_or(client) == client ? client : nullptr;
  if (std::exchange(tiles.slot_, slot) != slot) tiles.Switch(kOtherContext);
  if (!configuration_.empty() &&
      std::exchange(tiles.configuration_, configuration_) != configuration_) {
    tiles.Switch(kOtherKernel);
  }
  tiles.Review();
  if (!tiles.Calm()) return;
  era_ = tiles.era_;
  if (tiles.Conflict() == nullptr) epoch_ = tiles.epoch_;
}

TileState::Use::~Use() {
  // If it ran beside another, either may have run last.
  if (tiles_.Conflict() != nullptr || tiles_.Disturbance() != nullptr)
    tiles_.configuration_.clear();
  tiles_.uses_.erase(this);
}

std::pair<TileState::Epoch, TileState::Era> TileState::Use::Lasted() const {
  if (era_ == tiles_.era_) tiles_.Review();
  return {epoch_ == tiles_.epoch_ ? epoch_ : 0, era_ == tiles_.era_ ? era_ : 0};
}

void TileState::Lose(const char* cause) {
  cause_ = cause;
  for (const Use* use : uses_) {
    if (use->era_ == era_ && use->on_loss_) use->on_loss_();
  }
  ++epoch_;
  ++era_;
  era_client_ = uses_.empty() ? std::nullopt : std::optional(SoleClient());
}

bool TileState::Calm() const {
  return Disturbance() == nullptr &&
         (Conflict() == nullptr || SoleClient() != nullptr);
}

const char* TileState::Conflict() const {
  std::string_view configuration;
  for (const Use* use : uses_) {
    if (use->slot_ != (*uses_.begin())->slot_) return kOtherContext;
    if (use->configuration_.empty()) continue;
    if (configuration.empty()) configuration = use->configuration_;
    if (use->configuration_ != configuration ||
        configuration == kSeveralConfigurations)
      return kOtherKernel;
  }
  return nullptr;
}

const char* TileState::Disturbance() const {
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

const core::Owner* TileState::SoleClient() const {
  const core::Owner* client = nullptr;
  for (const Use* use : uses_) {
    if (use->client_ != (*uses_.begin())->client_) return nullptr;
    client = use->client_;
  }
  return client;
}

void TileState::Switch(const char* cause) {
  if (era_client_.value_or(nullptr) == nullptr) return Lose(cause);
  cause_ = cause;
  ++epoch_;
}

void TileState::Review() {
  if (const char* cause = outside_events_->Interruption()) Lose(cause);
  if (const char* cause = Conflict()) Switch(cause);
  if (const char* cause = Disturbance()) Lose(cause);
}

}  // namespace npud::daemon
