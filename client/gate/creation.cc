#include "client/gate/creation.h"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <charconv>
#include <cstddef>
#include <cstring>

#include "client/gate/driver.h"
#include "client/gate/helper.h"
#include "client/gate/settings.h"
#include "client/gate/sleeper.h"
#include "client/gate/slot_request.h"
#include "client/gate/swap.h"
#include "client/gate/system.h"
#include "common/base/exit_code.h"

namespace npud::gate {
namespace {

struct Creations {
  // A futex, since a timed mutex takes libpthread before glibc 2.34.
  std::atomic<uint32_t> locked;
};

constinit WipedOnFork<Creations> creations;

// One try for the right to create, which waits a short while.
class CreationLock {
 public:
  explicit CreationLock(int64_t since_ms) {
    constexpr int64_t kSliceMs = 20;
    // The thread that has it gives up first, and says more.
    constexpr int64_t kSlackMs = 10'000;
    held_ = creations->locked.exchange(1) == 0;
    if (held_) return;
    if (MonotonicMs() - since_ms > StartupSettings().timeout_ms + kSlackMs) {
      Say(
          {"gave up waiting for another thread of this program to get its "
           "context; `npuctl exec --timeout` allows a longer wait"});
      Quit(kExitQueueDeadline);
    }
    const Sleeper sleeper;
    const timespec slice = ToTimespec(kSliceMs);
    syscall(SYS_futex, &creations->locked, FUTEX_WAIT_PRIVATE, 1, &slice);
    held_ = creations->locked.exchange(1) == 0;
    interrupted_ = !sleeper.Sleep(0);
  }
  CreationLock(const CreationLock&) = delete;
  CreationLock& operator=(const CreationLock&) = delete;
  ~CreationLock() {
    if (!held_) return;
    creations->locked = 0;
    syscall(SYS_futex, &creations->locked, FUTEX_WAKE_PRIVATE, 1);
  }

  bool held() const { return held_; }
  bool interrupted() const { return interrupted_; }

 private:
  bool held_ = false;
  bool interrupted_ = false;
};

void SayNeverFits(const Driver::Fit& fit) {
  char wanted[16] = {};
  char present[16] = {};
  std::to_chars(wanted, std::end(wanted), fit.columns);
  std::to_chars(present, std::end(present), fit.array_columns);
  Say({"a context of ", wanted, " columns never fits this NPU, which has ",
       present, "; build the design for this device"});
}

// The driver has read as much, so the program's pointer is good.
void CopyQos(Recipe& recipe) {
  uint64_t& address = recipe.creation->qos_p;
  if (address == 0) return;
  std::memcpy(&recipe.qos, reinterpret_cast<const void*>(address),
              Driver::IsOutOfTree() ? sizeof(amdxdna::Qos)
                                    : offsetof(amdxdna::Qos, out_of_tree));
  address = reinterpret_cast<uintptr_t>(&recipe.qos);
}

// With the creation lock.
int Create(const Call& call, Argument<amdxdna::CreateHwctx>& arguments,
           uint32_t columns) {
  Context* context = Table().Add(call.fd);
  if (context == nullptr) return ENOMEM;
  context->recipe.creation = arguments;
  context->recipe.columns = columns;
  // With a mapped queue, submits can pass the gate by.
  const bool firm = StartupSettings().firm || arguments->umq_bo != 0 ||
                    arguments->log_buf_bo != 0;
  if (const int error = MakeRealContext(call.fd, *context, firm)) {
    Table().Remove(*context);
    DismissHelper();
    return error;
  }
  CopyQos(context->recipe);
  arguments->umq_doorbell = context->recipe.creation->umq_doorbell;
  arguments->handle = context->handle;
  arguments->syncobj_handle = context->sync;
  arguments.CopyBack(call);
  return 0;
}

}  // namespace

void ExplainLostInheritance() {
  static constinit Once line;
  line.Say(
      {"a forked child cannot use a context that its parent has swapped "
       "out or destroyed; create it in the child, or set NPUD_FIRM=1"});
}

int CreateContext(const Call& call) {
  Argument<amdxdna::CreateHwctx> arguments(call);
  // Even a hopeless call must not reach the driver during another's turn.
  const Driver::Fit fit = Driver(call.fd).Measure(*arguments);
  if (fit.error != 0) {
    if (fit.array_columns > 0) SayNeverFits(fit);
    return fit.error;
  }
  const int64_t since_ms = MonotonicMs();
  while (true) {
    const CreationLock lock(since_ms);
    if (lock.interrupted()) return EINTR;
    if (lock.held()) return Create(call, arguments, fit.columns);
  }
}

// It waits without its Use, which would keep the context from going out, and so
// might keep the thread that is creating from its room.
int BringBack(Use& use, bool firm) {
  const int64_t since_ms = MonotonicMs();
  while (use) {
    if (use->out()) {
      use.Drop();
      const CreationLock lock(since_ms);
      if (lock.interrupted()) return EINTR;
      use.Renew();
      if (!lock.held() || !use || !use->out()) continue;
      if (use->inherited) {
        ExplainLostInheritance();
        return EINVAL;
      }
      static constinit Once line;
      line.Say(
          {"this program's contexts take turns on the NPU, which matters only "
           "if "
           "a design keeps tile state between runs; `npuctl exec --exclusive` "
           "prevents that, if they all fit"});
      return MakeRealContext(use.fd(), *use, firm);
    }
    if (firm) MakeFirm(*use);
    if ((use->state & Context::kClosing) == 0) break;
    use.Drop();
    Link link(StartupSettings());
    if (FollowOrders(link) && !Sleeper().Sleep(1)) return EINTR;
    use.Renew();
  }
  return 0;
}

}  // namespace npud::gate
