#include "tools/npusim/model/contexts.h"

#include <algorithm>
#include <cerrno>
#include <optional>
#include <utility>

#include "tools/npusim/model/schedule.h"

namespace npud::sim {
namespace {

constexpr Nanos kDestroyPatience = 2 * kSecond;

Nanos MutexFree(Device& device) {
  return std::max(Wake(device),
                  std::ranges::max(device.calls, {}, &Call::ends).ends);
}

Nanos HoldMutex(Device& device, Token caller, Nanos cost, bool creates) {
  const Nanos ends = MutexFree(device) + cost;
  *std::ranges::min_element(device.calls, {}, &Call::ends) = {caller, ends,
                                                              creates};
  device.last_activity = ends;
  return ends;
}

// Prefers free columns, and else the least shared partition of the same width.
std::optional<uint32_t> Place(Device& device, uint32_t columns) {
  const Identity& identity = device.identity;
  const uint32_t last = identity.columns() - columns;
  const uint32_t step = identity.is_npu1() ? 1 : columns;
  std::optional<uint32_t> best;
  uint32_t fewest = UINT32_MAX;
  for (uint32_t first = std::min(identity.first_column(), last); first <= last;
       first += step) {
    uint32_t sharers = 0;
    bool usable = true;
    for (const Context& other : device.contexts()) {
      if (other.first_column == first && other.columns == columns) {
        ++sharers;
      } else if (other.first_column < first + columns &&
                 first < other.first_column + other.columns) {
        usable = false;
      }
    }
    if (usable && sharers < fewest) {
      best = first;
      fewest = sharers;
    }
  }
  return best;
}

// The out-of-tree driver uses npu1's column 0 only for a context that needs it,
// and then admits no context of another width.
int CheckOutOfTreeWidth(Device& device, uint32_t columns) {
  const uint32_t all = device.identity.columns();
  const uint32_t usable = all - device.identity.first_column();
  const bool widened = std::ranges::any_of(
      device.contexts(), [&](auto& other) { return other.columns > usable; });
  if (widened) return columns == all ? 0 : EBUSY;
  return columns > (device.context_count == 0 ? all : usable) ? ENOSPC : 0;
}

// Returns an errno, or 0 after choosing the context's columns.
int Admit(Device& device, const Creation& creation, Context& context) {
  Settings& settings = device.settings;
  const Identity& identity = device.identity;
  const bool out_of_tree = identity.driver == Driver::kOutOfTree;
  if (creation.heap_error != 0) return creation.heap_error;
  if (out_of_tree) {
    if (const int error = CheckOutOfTreeWidth(device, creation.columns)) {
      return error;
    }
  }
  if (creation.columns == 0 || creation.columns > identity.columns()) {
    return EINVAL;
  }
  context.columns = out_of_tree ? creation.columns : identity.columns();
  if (settings.partitions) {
    const auto first_column = Place(device, creation.columns);
    if (!first_column) return ENODEV;
    context.first_column = *first_column;
    context.columns = creation.columns;
  }
  if (!out_of_tree && settings.wedged) return EINVAL;
  if (device.context_count + settings.leaked_slots >= settings.contexts) {
    return out_of_tree ? ENOENT : EINVAL;
  }
  if (settings.leaking_creations.Strikes()) {
    ++settings.leaked_slots;
    return EBUSY;
  }
  return 0;
}

// Handles go round, within the file or, for staging, the whole device.
uint32_t NextHandle(Device& device, const Creation& creation) {
  const bool device_wide = device.identity.driver == Driver::kStaging;
  uint32_t handle = device_wide ? device.last_context : creation.last_handle;
  do {
    handle = handle % (device_wide ? 1024 : 255) + 1;
  } while (device.Find(creation.file, handle) != nullptr);
  return handle;
}

void CountOverlap(Device& device) {
  if (IsCreating(device)) {
    ++device.counters.creations_overlapping;
    if (device.settings.wedge_on_overlap) Wedge(device);
  }
}

template <typename Predicate>
void Remove(Device& device, Predicate doomed) {
  for (Context& context : device.contexts()) {
    if (doomed(context)) Reset(device, context, Outcome::kAborted);
  }
  device.context_count -=
      std::ranges::remove_if(device.contexts(), doomed).size();
}

}  // namespace

bool IsCreating(const Device& device) {
  return std::ranges::any_of(device.calls, [&](const Call& call) {
    return call.creates && call.ends > device.now;
  });
}

bool Connected(const Device& device, Token file) {
  return device.settings.present && file > device.last_token_removed;
}

Reply Open(Device& device) {
  Settings& settings = device.settings;
  if (!settings.present) return {ENOENT};
  if (!settings.access) return {EACCES};
  if (!settings.iommu) {
    return {device.identity.driver == Driver::kStaging ? EINVAL : ENODEV};
  }
  if (settings.failing_opens.Strikes()) {
    return {static_cast<int>(settings.open_errno)};
  }
  ++device.counters.opens;
  device.last_activity = MutexFree(device) + settings.open;
  return {.returns_at = device.last_activity};
}

Reply PassThroughMutex(Device& device, Token file) {
  if (!Connected(device, file)) return {ENODEV};
  return {.returns_at = MutexFree(device)};
}

Reply AskFirmware(Device& device, Token caller) {
  if (device.channel_down) return {ENODEV, MutexFree(device)};
  if (!device.settings.silent) return {0, MutexFree(device)};
  device.channel_down = true;
  return {ETIME,
          HoldMutex(device, caller, device.settings.reply_timeout, false)};
}

Reply CreateContext(Device& device, const Creation& creation) {
  if (!Connected(device, creation.file)) return {ENODEV};
  Counters& counters = device.counters;
  const bool now = device.identity.driver != Driver::kOutOfTree;
  if (now) CountOverlap(device);
  Context context{.file = creation.file,
                  .process = creation.process,
                  .uid = creation.uid,
                  .in_firmware = now,
                  .switch_cost = device.settings.context_switch};
  // Other families leave it to the firmware to say whether it is full.
  const bool full =
      device.identity.driver == Driver::kMainline010 &&
      std::cmp_greater_equal(device.context_count, device.settings.contexts);
  int error = full ? ENOSPC : 0;
  if (now && !full) error = AskFirmware(device, creation.caller).error;
  if (error == 0) error = Admit(device, creation, context);
  if (error != 0) {
    ++counters.creations_refused;
    return {error, HoldMutex(device, creation.caller, 0, now)};
  }
  context.handle = NextHandle(device, creation);
  context.id = ++device.last_context;
  context.poisoned = std::ranges::any_of(device.contexts(), [&](auto& other) {
    return other.file == creation.file && other.poisoned;
  });
  device.context_storage[device.context_count++] = context;
  ++counters.contexts_created;
  counters.contexts_peak =
      std::max<uint64_t>(counters.contexts_peak, device.context_count);
  return {
      0,
      HoldMutex(device, creation.caller, now ? device.settings.create : 0, now),
      context.handle};
}

Reply ConnectContext(Device& device, Context& context) {
  const Token caller = context.file;
  CountOverlap(device);
  const Reply asked = AskFirmware(device, caller);
  if (asked.error != 0 || device.settings.wedged)
    return {EIO, asked.returns_at};
  context.in_firmware = true;
  return {0, HoldMutex(device, caller, device.settings.create, true)};
}

Reply BeginDestroy(Device& device, Token file, Token caller, uint32_t handle) {
  Context* context = device.Find(file, handle);
  if (context == nullptr || !context->busy() ||
      device.identity.driver == Driver::kMainlineOld) {
    return {};
  }
  const Nanos begins = MutexFree(device);
  context->aborts_at = begins + kDestroyPatience;
  const Nanos wait = std::clamp<Nanos>(EarliestIdle(device, *context) - begins,
                                       0, kDestroyPatience);
  HoldMutex(device, caller, wait, false);
  return {};
}

Reply DestroyContext(Device& device, Token file, Token caller,
                     uint32_t handle) {
  if (!Connected(device, file)) return {ENODEV};
  const Context* doomed = device.Find(file, handle);
  if (doomed == nullptr) return {EINVAL};
  // The driver forgets the context whatever the firmware says.
  if (doomed->in_firmware) AskFirmware(device, caller);
  Remove(device, [id = doomed->id](const Context& context) {
    return context.id == id;
  });
  for (Context& context : device.contexts()) {
    context.poisoned |= device.settings.eviction_bug && context.file == file;
  }
  return {0, HoldMutex(device, caller, device.settings.destroy, false)};
}

void Flush(Device& device, Token file) {
  Remove(device, [&](const Context& context) { return context.file == file; });
}

void Bury(Device& device, std::span<const Token> dead) {
  const auto is_dead = [&](Token token) {
    return std::ranges::find(dead, token) != dead.end();
  };
  for (Context& context : device.contexts()) {
    if (!is_dead(context.file)) continue;
    context.orphaned = true;
    if (device.identity.family().flush != Family::Flush::kNone) {
      Reset(device, context, Outcome::kAborted);
    }
  }
  ReleaseOrphans(device);
  // A real process outlives its call, so by its death the mutex is free again.
  for (Call& call : device.calls) {
    if (is_dead(call.caller)) call = {};
  }
}

void Unload(Device& device) {
  Remove(device, [](const Context&) { return true; });
  device.calls = {};
  PowerCycle(device);
  device.last_token_removed = device.last_token;
  device.settings.wedged = false;
  device.settings.leaked_slots = 0;
}

void Wedge(Device& device) {
  device.settings.wedged = true;
  for (Context& context : device.contexts()) {
    Reset(device, context, Outcome::kAborted);
  }
}

}  // namespace npud::sim
