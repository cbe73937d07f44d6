// What npud knows of the state in the NPU's tiles.
//
// The hardware drops it without a word: when another context runs or is
// created, when another kernel's configuration is loaded, and when the NPU
// powers down. So npud counts epochs, and ends one at anything that may have
// done that.

#ifndef NPUD_DAEMON_SCHEDULER_TILE_STATE_H_
#define NPUD_DAEMON_SCHEDULER_TILE_STATE_H_

#include <cstdint>
#include <functional>
#include <set>
#include <string>

#include "daemon/scheduler/core/scheduler.h"

namespace npud::daemon {

class TileState {
 public:
  // State lasted from one run to another if both lie in one epoch. 0 is none.
  using Epoch = uint64_t;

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
    // they load nothing, and kSeveral if they load more than one thing.
    // `on_loss` is called when its epoch ends, before the cause can take
    // effect.
    Use(TileState& tiles, core::SlotId slot, std::string configuration,
        std::function<void()> on_loss = nullptr);
    Use(const Use&) = delete;
    Use& operator=(const Use&) = delete;
    ~Use();

    // The epoch in which it began, if that has lasted until now.
    Epoch epoch() const;

   private:
    friend TileState;

    TileState& tiles_;
    const core::SlotId slot_;
    const std::string configuration_;
    const std::function<void()> on_loss_;
    Epoch began_ = 0;
  };
  static constexpr char kSeveral[] = "*";

  explicit TileState(const core::Scheduler& core) : core_(core) {}

  // Must be set before the first use.
  void set_outside_events(OutsideEvents* outside_events) {
    outside_events_ = outside_events;
  }

  // Ends the epoch. `cause` is a literal that completes "because".
  void Lose(const char* cause);
  // Why the last one ended.
  const char* cause() const { return cause_; }

  // Whether nothing is about that ends epochs all the time.
  bool Calm() const { return Disturbance() == nullptr; }

 private:
  const char* Disturbance() const;
  // Ends the epoch if need be, and returns whether it is calm.
  bool Review();

  const core::Scheduler& core_;
  OutsideEvents* outside_events_ = nullptr;
  Epoch epoch_ = 1;
  const char* cause_ = "";
  std::set<Use*> uses_;
  // What the tiles hold, as far as it is known.
  core::SlotId slot_{};
  std::string configuration_;
};

}  // namespace npud::daemon

#endif  // NPUD_DAEMON_SCHEDULER_TILE_STATE_H_
