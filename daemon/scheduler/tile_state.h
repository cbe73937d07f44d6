// What npud knows of the state in the NPU's tiles.
//
// The hardware drops it without a word: when another context runs or is
// created, when another kernel's configuration is loaded, and when the NPU
// powers down. So npud counts epochs, and ends one at anything that may have
// done that.
//
// npud does not see in which order a ring runs its client's contexts. So it
// also counts eras, which are epochs but for one client's own switches, and
// leaves those to the client.

#ifndef NPUD_DAEMON_SCHEDULER_TILE_STATE_H_
#define NPUD_DAEMON_SCHEDULER_TILE_STATE_H_

#include <cstdint>
#include <functional>
#include <optional>
#include <set>
#include <string>
#include <utility>

#include "common/base/lost_state.h"
#include "daemon/scheduler/core/scheduler.h"

namespace npud::daemon {

class TileState {
 public:
  // State lasted from one run to another if both lie in one epoch. 0 is none.
  using Epoch = uint64_t;
  using Era = uint64_t;

  // What npud does not do itself.
  class OutsideEvents {
   public:
    // Why the state may have been lost since the last call, or null.
    virtual const char* Interruption() { return nullptr; }
    // Contexts that npud did not grant, as last counted.
    virtual int OutsiderCount() const { return 0; }

   protected:
    ~OutsideEvents() = default;
  };

  // A time in which runs of one context may be on the NPU.
  class Use {
   public:
    // `configuration` names what the runs load into the tiles. It is empty if
    // they load nothing, and kSeveralConfigurations if they load more than one
    // thing. `client` runs one thing at a time. With null, every switch ends
    // the era. `on_loss` is called when its era ends, before the cause can take
    // effect.
    Use(TileState& tiles, core::SlotId slot, std::string configuration,
        const core::Owner* client, std::function<void()> on_loss = nullptr);
    Use(const Use&) = delete;
    Use& operator=(const Use&) = delete;
    ~Use();

    // Those in which it began, each if it has lasted until now.
    std::pair<Epoch, Era> Lasted() const;
    bool began_calmly() const { return era_ != 0; }

   private:
    friend TileState;

    TileState& tiles_;
    const core::SlotId slot_;
    const std::string configuration_;
    const core::Owner* const client_;
    const std::function<void()> on_loss_;
    Epoch epoch_ = 0;
    Era era_ = 0;
  };

  explicit TileState(const core::Scheduler& core) : core_(core) {}

  // Must be set before the first use.
  void set_outside_events(OutsideEvents* outside_events) {
    outside_events_ = outside_events;
  }

  // Ends the epoch and the era. `cause` is a literal that completes "because".
  void Lose(const char* cause);
  // Why the last one ended.
  const char* cause() const { return cause_; }

  // Whether nothing is about that ends eras all the time.
  bool Calm() const;

 private:
  // How the present uses disturb one another, and how others disturb them all.
  const char* Conflict() const;
  const char* Disturbance() const;
  // Null unless all present uses are one client's.
  const core::Owner* SoleClient() const;
  // For a change of what the tiles hold.
  void Switch(const char* cause);
  // Ends the epoch or the era if need be.
  void Review();

  const core::Scheduler& core_;
  OutsideEvents* outside_events_ = nullptr;
  Epoch epoch_ = 1;
  Era era_ = 1;
  // Empty until the era has had a use, and null once it has had two clients.
  std::optional<const core::Owner*> era_client_;
  const char* cause_ = "";
  std::set<Use*> uses_;
  // What the tiles hold, as far as it is known.
  core::SlotId slot_{};
  std::string configuration_;
};

}  // namespace npud::daemon

#endif  // NPUD_DAEMON_SCHEDULER_TILE_STATE_H_
