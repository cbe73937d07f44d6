#include "client/gate/container.h"

#include <charconv>
#include <cstdlib>
#include <iterator>

#include "client/gate/next.h"
#include "client/gate/settings.h"
#include "client/gate/system.h"
#include "client/gate/waiter.h"
#include "common/base/endpoints.h"
#include "common/base/exit_code.h"
#include "common/gate/protocol.h"

namespace npud::gate {
namespace {

Reply Ask(const Settings& settings, Request::Type type, int count) {
  Waiter waiter(settings);
  const Waiter::Outcome outcome = waiter.Ask(type, NewId(), count);
  if (outcome == Waiter::Outcome::kGranted) return waiter.reply();
  Quit(outcome == Waiter::Outcome::kFailed ? waiter.reply().exit_code
                                           : kExitNoDaemon);
}

// Makes any inner `npuctl exec` join the reservation, and not wait for it.
void NameCommand(Settings& settings) {
  if (settings.command[0] != '\0') return;
  char name[kCommandBytes] = {};
  SetText(name, GetText(Ask(settings, Request::Type::kHello, 0).text));
  if (name[0] == '\0') std::to_chars(name, std::end(name), NewId());
  SetText(settings.command, GetText(name));
  (*next_setenv)(kCommandVariable, name, 1);
}

}  // namespace

void ReserveForContainer() {
  Settings settings = ReadSettings();
  if (settings.disabled) return;
  if (settings.bad_reservation != nullptr) {
    Say({settings.bad_reservation});
    Quit(kExitRefused);
  }
  if (settings.contexts == 0 && !settings.exclusive) return;
  const PreserveThreadState preserved;
  NameCommand(settings);
  if (settings.exclusive) Ask(settings, Request::Type::kExclude, 0);
  if (settings.contexts > 0)
    Ask(settings, Request::Type::kReserve, settings.contexts);
  (*next_unsetenv)(kContextsVariable);
  (*next_unsetenv)(kExclusiveVariable);
  (*next_setenv)(kFirmVariable, "1", 1);
}

}  // namespace npud::gate
