// A dumb model of the NPU: a list of contexts. It shares no logic with the
// core.

#ifndef NPUD_TESTS_SIMULATION_DEVICE_H_
#define NPUD_TESTS_SIMULATION_DEVICE_H_

#include <algorithm>
#include <list>

#include "daemon/scheduler/core/types.h"

namespace npud::simulation {

struct Context {
  core::HolderId holder{};
  core::TenantId tenant{};
  int columns = 0;
  bool gated = false;
  bool creating = true;
  bool late = false;    // Its creator was stopped, and its turn has expired.
  bool broken = false;  // By the end of another of its worker's contexts.
  // Its slot, once its process has died and a run keeps it.
  core::SlotId ending{};
};

struct Device {
  enum class Outcome { kCreated, kFull, kColumns, kFault };

  // Adds a context that is being created.
  Context* Begin(const Context& context) {
    return &contexts.emplace_back(context);
  }

  // Removes the context again unless it is kCreated.
  Outcome Finish(Context* context) {
    Outcome outcome = Outcome::kCreated;
    if (Any([&](const Context& other) {
          return !other.creating && other.columns != context->columns;
        })) {
      outcome = Outcome::kColumns;
    }
    if (full()) outcome = Outcome::kFull;
    if (sick) outcome = Outcome::kFault;
    context->creating = false;
    if (outcome != Outcome::kCreated) Remove(context);
    return outcome;
  }

  void Remove(const Context* context) {
    contexts.remove_if([=](const Context& c) { return &c == context; });
  }

  template <typename Predicate>
  bool Any(Predicate predicate) const {
    return std::ranges::any_of(contexts, predicate);
  }

  bool full() const {
    return std::ranges::count(contexts, false, &Context::creating) +
               outsiders >=
           limit;
  }

  int limit = 0;
  int outsiders = 0;
  bool sick = false;
  bool probing = false;  // npud is creating a context to test the device.
  std::list<Context> contexts;
};

}  // namespace npud::simulation

#endif  // NPUD_TESTS_SIMULATION_DEVICE_H_
