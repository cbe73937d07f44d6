#include "client/gate/swap.h"

#include <algorithm>
#include <cerrno>
#include <utility>

#include "client/gate/next.h"
#include "client/gate/system.h"
#include "client/gate/usage.h"
#include "common/amdxdna/abi.h"
#include "common/amdxdna/sync.h"
#include "common/gate/swap_order.h"

namespace npud::gate {
namespace {

// The size of each of the command buffers that the driver gives a context.
constexpr uint64_t kBallastBytes = 4096;

// npud waits for an order, and meanwhile takes nothing else.
constexpr int64_t kOrderLifeMs = 5000;

void SetFirm(Table& table, Context& context) {
  if (context.firm.exchange(true)) return;
  context.order.reset();
  context.state &= ~Context::kClosing;
  table.Report(Request::Type::kFirm, context.real.booking);
  SpreadFirmness(table);
}

// Keeps calls away by making it seem out. Fails if one is using it.
bool Seize(Context& context) {
  uint32_t state = context.state & ~Context::kUsers;
  return context.state.compare_exchange_strong(state, state | Context::kOut);
}

// It is seized, and has no run in flight.
void SwapOut(Table& table, Context& context) {
  amdxdna::DestroyHwctx destroy = {.handle = context.real.handle};
  if (!IsDestroyed(
          CallDriver(context.fd, amdxdna::kIoctlDestroyHwctx, &destroy))) {
    context.state &= ~Context::kOut;
    return SetFirm(table, context);
  }
  TakeBallast(context);
  if (context.real.sync == context.sync)
    context.sync_points = context.submitted;
  context.base += context.submitted.exchange(0);
  context.finished = 0;
  CloseRealSync(context);
  table.EndBooking(context, /*swapped=*/true);
  context.real = {};
}

void FollowOrder(Table& table, Context& ordered, Context::Order order) {
  const auto goes = [&](const Context& context) {
    return context.can_swap() && (ordered.together || &context == &ordered);
  };
  bool busy = false;
  int64_t used_ns = 0;
  for (Context& context : table) {
    // Destroying one context can break another that is being made.
    busy |= ordered.together && context.in_driver;
    if (!goes(context)) continue;
    busy |= !Seize(context) || HasRunInFlight(context) || HasUnseenRun(context);
    used_ns = std::max(used_ns, context.used_ns.load());
  }
  const SwapAnswer answer = AnswerSwapOrder(
      order.if_idle_ms, (MonotonicNs() - used_ns) / kNsPerMs, busy);
  for (Context& context : table) {
    if (!goes(context)) continue;
    answer == SwapAnswer::kSwap ? SwapOut(table, context)
                                : void(context.state &= ~Context::kOut);
  }
  if (answer == SwapAnswer::kSwap ||
      (answer == SwapAnswer::kLater && MonotonicMs() < order.expires_ms)) {
    return;
  }
  ordered.order.reset();
  table.Report(Request::Type::kKept, ordered.real.booking);
}

}  // namespace

void OrderSwap(Context& context, int64_t if_idle_ms) {
  if (!context.order)
    context.order = {if_idle_ms, MonotonicMs() + kOrderLifeMs};
  context.order->if_idle_ms = std::min(if_idle_ms, context.order->if_idle_ms);
}

void OrderOwnSwap() {
  const Table table;
  for (const Context& context : table) {
    if (context.order && context.order->expires_ms == INT64_MAX) return;
  }
  if (Context* victim = ChooseVictim(table)) victim->order.emplace();
}

bool OrderOtherWidthsOut(uint32_t columns) {
  bool any = false;
  for (Context& context : Table()) {
    if (!context.can_swap() || context.recipe.columns == columns) continue;
    context.order.emplace();
    any = true;
  }
  return any;
}

bool FollowOrders(Link& link) {
  bool waiting = false;
  {
    Table table;
    table.RemoveVanished();
    for (Context& context : table) {
      if (context.can_swap() && *context.borrowed == context.key)
        SetFirm(table, context);
    }
    for (Context& context : table) {
      if (context.can_swap() && context.order)
        FollowOrder(table, context, *context.order);
    }
    for (const Context& context : table) waiting |= context.order.has_value();
    for (Context& context : table) {
      if (context.can_swap() &&
          (context.order || (context.together && waiting))) {
        context.state |= Context::kClosing;
      } else {
        context.state &= ~Context::kClosing;
      }
    }
  }
  SendReports(link);
  return waiting;
}

void MakeFirm(Context& context) {
  if (context.firm) return;
  {
    Table table;
    SetFirm(table, context);
  }
  SendReports();
}

void SpreadFirmness(Table& table) {
  bool any = false;
  for (const Context& context : table)
    any |= context.together && context.firm && context.real.booking != 0;
  for (Context& context : table) {
    if (any && context.can_swap()) SetFirm(table, context);
  }
}

bool IsDestroyed(int error) {
  return error == 0 || error == ENODEV || error == EINVAL;
}

void CloseRealSync(Context& context) {
  amdxdna::DrmHandle sync = {context.real.sync};
  if (sync.handle != 0 && sync.handle != context.sync)
    CallDriver(context.fd, amdxdna::kIoctlSyncobjDestroy, &sync);
}

void DropBallast(Context& context) {
  for (uint32_t& block : context.ballast) {
    amdxdna::DrmHandle buffer = {std::exchange(block, 0)};
    if (buffer.handle != 0)
      CallDriver(context.fd, amdxdna::kIoctlGemClose, &buffer);
  }
}

void TakeBallast(Context& context) {
  for (uint32_t& block : context.ballast) {
    amdxdna::CreateBo buffer = {.size = kBallastBytes, .type = amdxdna::kBoDev};
    if (CallDriver(context.fd, amdxdna::kIoctlCreateBo, &buffer) != 0) return;
    block = buffer.handle;
  }
}

}  // namespace npud::gate
