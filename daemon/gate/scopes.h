// The scopes of common/gate/protocol.h: enforces their --max-hold, and speaks
// to their keepers.
//
// npud may not signal users' processes. To end a scope it tells the keeper,
// which may, and each holder in it, in case the keeper is gone.

#ifndef NPUD_DAEMON_GATE_SCOPES_H_
#define NPUD_DAEMON_GATE_SCOPES_H_

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/time/time.h"
#include "common/gate/protocol.h"
#include "common/loop/event_loop.h"
#include "daemon/gate/connection.h"
#include "daemon/scheduler/arbiter.h"

namespace npud::daemon {

// The kEnd or kFailed that carries out `order`.
gate::Reply ReplyFor(const EndOrder& order, gate::Reply::Type type);

class Scopes {
 private:
  struct Scope;

 public:
  // One holder's place in the scopes that its terms name. It must go before
  // the holder does. If one of them has ended, so does the holder.
  class Membership {
   public:
    Membership(Scopes& scopes, Holder& holder, const gate::Terms& untrusted);
    Membership(const Membership&) = delete;
    Membership& operator=(const Membership&) = delete;
    ~Membership();

    // These two act on the innermost scope, if there is one.
    void Tell(const std::string& notice);
    void End(const EndOrder& order);
    // Whether a keeper shows the user why it ends.
    bool HasKeeperExplained() const;

   private:
    Holder& holder_;
    std::vector<std::shared_ptr<Scope>> scopes_;
  };

  // A user's keepers may take `most_keepers` connections.
  Scopes(EventLoop& loop, Arbiter& arbiter, uint64_t most_keepers);

  // Takes kWatch.
  void Watch(const UserId& user, GateConnection& connection,
             uint64_t untrusted_id);
  bool IsKeeper(const GateConnection& connection) const {
    return kept_.contains(&connection);
  }
  void OnHangUp(const GateConnection& connection) { kept_.erase(&connection); }

 private:
  // It lasts while it has a holder or a keeper.
  struct Scope {
    void Tell(const std::string& text);
    void End(const EndOrder& reason);
    // Sends what the keeper has yet to hear.
    void Deliver();

    absl::Duration max_hold = absl::InfiniteDuration();
    // Up to `holding_since`, which is infinite while none of its holders holds.
    absl::Duration held;
    absl::Time holding_since = absl::InfiniteFuture();
    EventLoop::Handle expiry;
    std::set<Holder*> holders;
    std::weak_ptr<GateConnection> keeper;
    std::string notice;
    std::optional<EndOrder> order;
    bool explained = false;
  };

  std::shared_ptr<Scope> Find(const UserId& user, uint64_t id);
  void Count(Scope& scope);

  EventLoop& loop_;
  const Arbiter& arbiter_;
  const uint64_t most_keepers_;
  std::map<std::pair<UserId, uint64_t>, std::weak_ptr<Scope>> scopes_;
  std::map<const GateConnection*, std::pair<UserId, std::shared_ptr<Scope>>>
      kept_;
};

}  // namespace npud::daemon

#endif  // NPUD_DAEMON_GATE_SCOPES_H_
