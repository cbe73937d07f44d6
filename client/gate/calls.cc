#include "client/gate/calls.h"

#include <unistd.h>

#include <algorithm>
#include <cstdint>

#include "client/gate/creation.h"
#include "client/gate/ending.h"
#include "client/gate/settings.h"
#include "client/gate/swap.h"
#include "client/gate/sync_object.h"
#include "client/gate/system.h"
#include "client/gate/table.h"
#include "client/gate/tally.h"
#include "client/gate/usage.h"
#include "client/gate/waiter.h"
#include "common/amdxdna/abi.h"
#include "common/amdxdna/query.h"
#include "common/amdxdna/sync.h"

namespace npud::gate {
namespace {

// The out-of-tree driver disconnects a context that has been idle for 4 to 6 s.
constexpr int64_t kMayBeDisconnectedNs = 3000 * kNsPerMs;

// Calls `serve` with the context that `handle` names, once that is real.
template <typename Serve>
std::optional<int> WithContext(int fd, uint32_t handle, bool firm,
                               Serve serve) {
  Use use(fd, By::kHandle, handle);
  if (const int error = MakeReady(use, firm)) return error;
  if (!use) return Table().AnswerForStranger(fd, handle);
  return serve(*use);
}

// The submit makes the firmware's context, which must not overlap a creation.
// Without npud, it goes ahead as it would have.
int SubmitInTurn(int fd, const Context& context,
                 Argument<amdxdna::ExecCmd>& submit) {
  Waiter waiter(StartupSettings(), Waiter::Need::kOptional);
  const uint64_t id = NewId();
  if (waiter.Ask(Request::Type::kTurn, id,
                 static_cast<int64_t>(context.real.booking)) ==
          Waiter::Outcome::kInterrupted ||
      waiter.Interrupted()) {
    return EINTR;
  }
  const int error = submit.Send(fd);
  waiter.link().Send({.type = Request::Type::kSubmitted, .id = id});
  return error;
}

std::optional<int> OnSubmit(const Call& call) {
  Argument<amdxdna::ExecCmd> submit(call);
  // Dependencies and signals tie the context to other sync objects.
  const bool firm = submit->type != amdxdna::kSubmitExecBuffer;
  const uint32_t handle = submit->hwctx;
  return WithContext(call.fd, handle, firm, [&](Context& context) {
    if (firm) [[unlikely]] {
      if (const int error = ShareDependencies(call.fd, *submit)) return error;
    }
    if (context.inherited) [[unlikely]]
      *context.borrowed = context.key;
    submit->hwctx = context.real.handle;
    const bool connects =
        context.connects_late &&
        (context.submitted == 0 ||
         MonotonicNs() - context.submitted_ns > kMayBeDisconnectedNs);
    const int error = connects ? SubmitInTurn(call.fd, context, submit)
                               : submit.Send(call.fd);
    if (error == EINVAL && context.inherited) ExplainLostInheritance();
    if (error != 0) return error;
    RaiseTo(context.submitted, submit->seq + 1);
    NoteUse(context);
    context.submitted_ns.store(context.used_ns, std::memory_order_relaxed);
    if (context.sync_shared) [[unlikely]] {
      const Table table;
      CatchUp(context);
    }
    submit->hwctx = handle;
    submit->seq += context.base;
    if (!firm && submit->cmd_count == 1) {
      NoteSubmit(context, submit->seq,
                 static_cast<uint32_t>(submit->cmd_handles));
    }
    submit.CopyBack(call);
    return 0;
  });
}

// Returns false for a configuration that the gate cannot repeat.
bool Remember(const amdxdna::ConfigHwctx& config, Recipe& recipe) {
  if (config.param_type != amdxdna::kConfigCu) return false;
  const auto* header =
      reinterpret_cast<const amdxdna::CuConfigHeader*>(config.param_val);
  if (header->num_cus > Recipe::kMaxUnits) return false;
  const Table table;
  if (!recipe.units().empty()) return false;
  recipe.config.header = *header;
  std::copy_n(reinterpret_cast<const amdxdna::CuConfig*>(header + 1),
              header->num_cus, recipe.config.units);
  return true;
}

std::optional<int> OnConfigure(const Call& call) {
  Argument<amdxdna::ConfigHwctx> config(call);
  return WithContext(call.fd, config->handle, false, [&](Context& context) {
    config->handle = context.real.handle;
    const int error = config.Send(call.fd);
    if (error == 0 && !Remember(*config, context.recipe)) MakeFirm(context);
    return error;
  });
}

std::optional<int> OnWaitCmd(const Call& call) {
  Argument<amdxdna::WaitCmd> wait(call);
  return WithContext(call.fd, wait->hwctx, true, [&](Context& context) {
    if (wait->seq < context.base) return 0;
    const uint64_t number = wait->seq;
    wait->hwctx = context.real.handle;
    wait->seq -= context.base;
    const int error = wait.Send(call.fd);
    if (error == 0) NoteEnd(call.fd, context, number);
    return error;
  });
}

// The record is in a buffer of any size, so it is changed where it is. The
// answer may overwrite it.
template <typename Record>
std::optional<int> OnQueryById(const Call& call, uint64_t buffer,
                               bool keeps_record) {
  auto* record = reinterpret_cast<Record*>(buffer);
  if (record == nullptr || record->pid != getpid()) return std::nullopt;
  const uint32_t handle = record->context_id;
  // An id from the driver's list of contexts is a real one already.
  Use use(call.fd, By::kHandle, handle);
  if (const int error = MakeReady(use, /*firm=*/true)) return error;
  if (!use) return std::nullopt;
  record->context_id = use->real.handle;
  const int error = CallDriver(call.fd, call.request, call.argument);
  if (error != 0 || keeps_record) record->context_id = handle;
  return error;
}

std::optional<int> OnGetArray(const Call& call) {
  Argument<amdxdna::GetArray> query(call);
  const bool by_id = query->param == amdxdna::kArrayHwContextById;
  const bool tiles = query->param == amdxdna::kArrayCoreDump ||
                     query->param == amdxdna::kArrayReadTile;
  if (!(by_id || tiles) || !amdxdna::IsAmdxdna(*next_ioctl, call.fd))
    return std::nullopt;
  return by_id ? OnQueryById<amdxdna::HwctxEntry>(call, query->buffer, true)
               : OnQueryById<amdxdna::TileAccess>(call, query->buffer, false);
}

std::optional<int> OnSetState(const Call& call) {
  Argument<amdxdna::GetInfo> state(call);
  if (state->param != amdxdna::kWriteTile ||
      !amdxdna::IsAmdxdna(*next_ioctl, call.fd)) {
    return std::nullopt;
  }
  return OnQueryById<amdxdna::TileAccess>(call, state->buffer, true);
}

}  // namespace

std::optional<int> Translate(const Call& call) {
  switch (_IOC_NR(call.request)) {
    case _IOC_NR(amdxdna::kIoctlExecCmd):
      return OnSubmit(call);
    case _IOC_NR(amdxdna::kIoctlTimelineWait):
      return OnTimelineWait(call);
    case _IOC_NR(amdxdna::kIoctlConfigHwctx):
      return OnConfigure(call);
    case _IOC_NR(amdxdna::kIoctlDestroyHwctx):
      return OnDestroyContext(call);
    case _IOC_NR(amdxdna::kIoctlWaitCmd):
      return OnWaitCmd(call);
    case _IOC_NR(amdxdna::kIoctlGetArray):
      return OnGetArray(call);
    case _IOC_NR(amdxdna::kIoctlSetState):
      return OnSetState(call);
    case _IOC_NR(amdxdna::kIoctlGemClose):
      return OnGemClose(call);
    case _IOC_NR(amdxdna::kIoctlSyncobjDestroy):
      return OnSyncobjDestroy(call);
    default:
      return OnOtherSyncCall(call);
  }
}

}  // namespace npud::gate
