#include "client/gate/ending.h"

#include <cerrno>
#include <cstdint>
#include <utility>

#include "client/gate/helper.h"
#include "client/gate/open_files.h"
#include "client/gate/swap.h"
#include "client/gate/sync_object.h"
#include "client/gate/table.h"
#include "client/gate/tally.h"
#include "common/amdxdna/abi.h"

namespace npud::gate {
namespace {

void SetAside(Context& context, const void* by) {
  context.state &= ~Context::kListed;
  context.set_aside_by = by;
}

void PutBack(Context& context) {
  context.set_aside_by = nullptr;
  context.state |= Context::kListed;
}

void AfterRemoving() {
  SendReports();
  if (!Table().HasOwn()) DeliverTally();
  DismissHelper();
}

// Leaves the closing of a PDI to the contexts that need it. Returns whether any
// does.
bool HandOverPdi(const Table& table, int fd, uint32_t buffer) {
  bool needed = false;
  for (Context& context : table) {
    if (!context.listed()) continue;
    uint32_t bit = 1;
    for (const amdxdna::CuConfig& unit : context.recipe.units()) {
      if (unit.cu_bo == buffer && IsIn(context, fd)) {
        context.recipe.closed_units |= bit;
        needed = true;
        break;
      }
      bit <<= 1;
    }
  }
  return needed;
}

// Closes what the gate has kept for a context that is gone, and not listed.
void CleanUp(const Table& table, Context& context) {
  context.finished = context.submitted.load();
  CatchUp(context);
  CloseRealSync(context);
  DropBallast(context);
  uint32_t closed = context.recipe.closed_units;
  for (const amdxdna::CuConfig& unit : context.recipe.units()) {
    amdxdna::DrmHandle pdi = {unit.cu_bo};
    if ((closed & 1) != 0 && !HandOverPdi(table, context.fd, pdi.handle))
      CallDriver(context.fd, amdxdna::kIoctlGemClose, &pdi);
    closed >>= 1;
  }
}

}  // namespace

std::optional<int> OnDestroyContext(const Call& call) {
  Argument<amdxdna::DestroyHwctx> destroy(call);
  if (destroy->pad != 0) return std::nullopt;
  Tally();
  Context* context = nullptr;
  bool real = false;
  {
    const Table table;
    context = table.Find(call.fd, By::kHandle, destroy->handle);
    if (context == nullptr)
      return table.AnswerForStranger(call.fd, destroy->handle);
    // It stays in the table, which also shields its PDIs from this process.
    if (context->inherited) return 0;
    SetAside(*context, &destroy);
    real = context->real.booking != 0;
    destroy->handle = context->real.handle;
  }
  // Without the lock, since the driver waits for its runs.
  const int error = real ? destroy.Send(call.fd) : 0;
  {
    Table table;
    if (!IsDestroyed(error)) {
      PutBack(*context);
      return error;
    }
    CleanUp(table, *context);
    table.Remove(*context);
  }
  AfterRemoving();
  return error;
}

std::optional<int> OnGemClose(const Call& call) {
  const uint32_t buffer = Argument<amdxdna::DrmHandle>(call)->handle;
  return HandOverPdi(Table(), call.fd, buffer) ? std::optional(0)
                                               : std::nullopt;
}

FileEnding::FileEnding(unsigned first, unsigned last) {
  const auto closes = [=](unsigned fd) { return first <= fd && fd <= last; };
  Tally();
  int closed = -1;
  int copy = -1;
  for (Context& context : Table()) {
    if (!context.listed() || !closes(context.fd)) continue;
    if (std::exchange(closed, context.fd) != context.fd) {
      copy = FindDescriptor(
          [&](int fd) { return !closes(fd) && IsSameOpenFile(closed, fd); });
    }
    if (copy >= 0 && Inode::Of(copy) == context.inode) {
      context.fd = copy;
    } else {
      SetAside(context, this);
      any_ = true;
    }
  }
}

void FileEnding::After(bool ended) {
  if (!any_) return;
  {
    Table table;
    for (Context& context : table) {
      if (context.set_aside_by != this) continue;
      ended ? table.Remove(context) : PutBack(context);
    }
  }
  AfterRemoving();
}

void OnDeviceOpened(int fd) {
  {
    Table table;
    for (Context& context : table) {
      if (context.listed() && context.fd == fd) table.Remove(context);
    }
  }
  AfterRemoving();
}

}  // namespace npud::gate
