#include "client/gate/helper.h"

#include <linux/futex.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstdint>
#include <optional>

#include "client/gate/link.h"
#include "client/gate/mark.h"
#include "client/gate/next.h"
#include "client/gate/settings.h"
#include "client/gate/swap.h"
#include "client/gate/system.h"
#include "client/gate/table.h"
#include "client/gate/tally.h"
#include "client/gate/usage.h"
#include "common/gate/marks.h"

namespace npud::gate {
namespace {

constexpr int kLongestAnswerMs = 1000;
// How long it may overlook that an ordered context's last run has ended.
constexpr int64_t kLongestNapMs = 20;

struct Helper {
  // The page that the thread sleeps on, or null if there is no thread.
  std::atomic<uint32_t*> bells;
  int bell;
  Inode file;
};

constinit WipedOnFork<Helper> helper;

void ReportUse(Link& link) {
  for (Context& context : Table()) {
    if (!context.listed() || context.real.booking == 0) continue;
    const bool busy = !context.firm && HasRunInFlight(context);
    link.Send(
        {.type = context.firm            ? Request::Type::kFirm
                 : context.submitted > 0 ? Request::Type::kUsed
                                         : Request::Type::kUnused,
         .id = context.real.booking,
         .count = busy ? 0 : (MonotonicNs() - context.used_ns) / kNsPerMs});
  }
}

void TakeOrder(const Reply& order) {
  Table table;
  for (Context& context : table) {
    if (context.real.booking != order.id) continue;
    if (context.can_swap()) OrderSwap(context, order.if_idle_ms);
    return;
  }
  // npud has missed a report.
  table.Report(Request::Type::kFreed, order.id);
}

[[noreturn]] void End(const Reply& order) {
  // Its last words may block, on a pipe that nobody reads.
  KillAfter(kLongestAnswerMs);
  if (order.text[0] != '\0') Say({GetText(order.text)});
  Quit(order.exit_code);
}

void Poll(Link& link) {
  Table().RemoveVanished();
  SendReports(link);
  if (link.Open() != 0) return;
  Tally();
  SendTally(link);
  ReportUse(link);
  link.Send({.type = Request::Type::kPoll});
  while (true) {
    Reply reply;
    const Link::Received received = link.Receive(reply);
    pollfd request = {.fd = link.fd(), .events = POLLIN};
    if (received == Link::Received::kNothing &&
        poll(&request, 1, kLongestAnswerMs) > 0) {
      continue;
    }
    if (received != Link::Received::kReply) return;
    if (reply.type == Reply::Type::kEnd) End(reply);
    if (reply.type != Reply::Type::kSwapOut) return;
    TakeOrder(reply);
  }
}

// Under the lock, so that a new context finds either a thread that stays or
// none.
bool StaysOn(uint32_t* bells, bool able) {
  const Table table;
  if (able && table.HasOwn()) return helper->bells == bells;
  helper->bells.compare_exchange_strong(bells, nullptr);
  return false;
}

void* Run(void* page) {
  prctl(PR_SET_NAME, "npud-gate");
  auto* const bells = static_cast<uint32_t*>(page);
  std::optional<int64_t> waiting_since;
  while (StaysOn(bells, /*able=*/true)) {
    const int64_t now = MonotonicMs();
    const timespec nap = ToTimespec(std::clamp<int64_t>(
        (now - waiting_since.value_or(now)) / 8, 1, kLongestNapMs));
    const bool rung = syscall(SYS_futex, bells + helper->bell, FUTEX_WAIT, 0,
                              waiting_since ? &nap : nullptr) == 0;
    if (!StaysOn(bells, rung || errno == ETIMEDOUT || errno == EINTR)) break;
    Link link(StartupSettings());
    if (rung) Poll(link);
    if (!FollowOrders(link)) {
      waiting_since.reset();
    } else if (!waiting_since) {
      waiting_since = MonotonicMs();
    }
  }
  munmap(page, kBellBytes);
  return nullptr;
}

bool StartThread(uint32_t* bells) {
  // Before glibc 2.34, a program has these only if it has loaded libpthread.
  static constinit Next<int(pthread_t*, const pthread_attr_t*, void* (*)(void*),
                            void*)>
      create("pthread_create", /*hidden=*/false);
  static constinit Next<int(pthread_t)> detach("pthread_detach",
                                               /*hidden=*/false);
  if (!MayLookForMissing() || *create == nullptr) return false;
  const BlockedSignals inherited(BlockedSignals::All());
  pthread_t thread;
  return (*create)(&thread, nullptr, Run, bells) == 0 && (*detach)(thread) == 0;
}

}  // namespace

int StartHelper() {
  const MarksFile file;
  uint32_t* const old = helper->bells;
  // While npud is away its folder may be too. The next booking looks again.
  if (old != nullptr && (!file.is_open() || file.inode() == helper->file))
    return helper->bell;
  uint32_t* const bells = file.MapBells();
  if (bells == nullptr) return -1;
  if (helper->file == Inode())
    helper->bell = static_cast<int>(NewId() / 64 % kBells);
  helper->file = file.inode();
  helper->bells = bells;
  if (old != nullptr) RingBell(old + helper->bell);
  if (StartThread(bells)) return helper->bell;
  helper->bells = nullptr;
  munmap(bells, kBellBytes);
  return -1;
}

void DismissHelper() {
  // A ring is lost if the thread is just about to sleep.
  constexpr int kRings = 100;
  for (int ring = 0; ring < kRings; ++ring) {
    const uint32_t* bells = helper->bells;
    if (bells == nullptr || Table().HasOwn() || RingBell(bells + helper->bell))
      return;
    sched_yield();
  }
}

}  // namespace npud::gate
