#include "client/gate/slot_request.h"

#include <cerrno>
#include <cstdint>
#include <optional>
#include <utility>

#include "client/gate/driver.h"
#include "client/gate/helper.h"
#include "client/gate/mark.h"
#include "client/gate/settings.h"
#include "client/gate/swap.h"
#include "client/gate/system.h"
#include "client/gate/table.h"
#include "client/gate/usage.h"
#include "client/gate/waiter.h"
#include "common/amdxdna/sync.h"

namespace npud::gate {
namespace {

// Drivers' own handles end at 1024.
constexpr uint32_t kFirstHighHandle = 0x10000;

constexpr OwnSwaps kOwnSwaps = {.begin = OrderOwnSwap, .advance = [] {
                                  Link link(StartupSettings());
                                  return FollowOrders(link);
                                }};

std::optional<int> ErrorOf(Waiter::Outcome outcome) {
  switch (outcome) {
    case Waiter::Outcome::kTurnExpired:
      return std::nullopt;
    case Waiter::Outcome::kStalled:
      return StartupSettings().full_is_enoent ? ENOENT : Driver::FullError();
    case Waiter::Outcome::kNoDescriptor:
      return EMFILE;
    default:
      return EINTR;
  }
}

// The driver gives a number out again only once its last owner is gone, as
// after a close that the gate did not see.
void RemovePredecessors(Table& table, const Context& context) {
  const uint32_t sync = context.real.sync;
  for (Context& other : table) {
    if (&other == &context || !other.listed()) continue;
    const bool same_handle =
        !other.out() && other.real.handle == context.real.handle;
    const bool same_sync =
        sync != 0 && (other.sync == sync || other.real.sync == sync);
    if (!(same_handle || same_sync) || !IsIn(other, context.fd)) continue;
    table.Remove(other);
  }
}

// One real context, over as many bookings as it takes.
class SlotRequest {
 public:
  SlotRequest(int fd, Context& context, bool firm)
      : fd_(fd), context_(context), returning_(context.listed()) {
    terms_.idle_after_ms = StartupSettings().idle_after_ms;
    terms_.returning = returning_ ? 1 : 0;
    terms_.firm = firm ? 1 : 0;
  }

  int Run() {
    {
      Table table;
      table.RemoveVanished();
      terms_.working_set = WorkingSet(table, context_);
    }
    NoteUse(context_);
    SendReports(waiter_.link());
    while (true) {
      if (const std::optional<int> error = Book(NewId())) return *error;
    }
  }

 private:
  // Returns 0 or the errno, or nothing if it takes another booking.
  std::optional<int> Book(uint64_t id) {
    Link& link = waiter_.link();
    Mark booking(id, Marked::kBooking);
    Mark asking(id, Marked::kAsking);
    const auto give_back = [&](Request::Type type, int count = 0) {
      booking.Clear();
      if (!link.Tell(type, id, count))
        Table().Report(Request::Type::kFreed, id);
    };
    terms_.bell = StartHelper();
    const uint32_t columns = context_.recipe.columns;
    while (true) {
      const Waiter::Outcome outcome =
          waiter_.Ask(Request::Type::kAcquire, id, columns, terms_);
      if (outcome == Waiter::Outcome::kFailed) Quit(waiter_.reply().exit_code);
      if (outcome != Waiter::Outcome::kGranted) {
        give_back(Request::Type::kFreed);
        return ErrorOf(outcome);
      }
      const Attempt attempt = Create(id, booking);
      switch (attempt.result) {
        case Attempt::Result::kCreated:
          asking.Clear();
          SendReports(link);
          link.Tell(Request::Type::kCreated, id);
          // XRT aborts if Python raises KeyboardInterrupt with a run in flight.
          return returning_ && waiter_.Interrupted() ? EINTR : 0;
        case Attempt::Result::kFull:
          link.Tell(Request::Type::kRefusedFull, id, attempt.lost_slots);
          continue;
        case Attempt::Result::kColumns:
        case Attempt::Result::kOwnColumns:
          if (OrderOtherWidthsOut(columns) ||
              attempt.result == Attempt::Result::kColumns ||
              // An outsider may have left just after the refusal.
              !std::exchange(blamed_own_columns_, true)) {
            link.Tell(Request::Type::kRefusedColumns, id);
            continue;
          }
          Say(
              {"this program's own firm contexts take the columns that its "
               "next one needs; destroy those of another width first"});
          break;
        case Attempt::Result::kUnexplained:
          if (std::exchange(suspected_, true)) break;
          // The next booking waits for npud's probe, and fails if that does.
          give_back(Request::Type::kUnexplained, attempt.error);
          return std::nullopt;
        case Attempt::Result::kOwnFault:
          // XRT grows the heap for a buffer, but not for a context.
          ExplainFullHeap(attempt.error == EAGAIN && terms_.working_set > 1
                              ? ENOSPC
                              : attempt.error);
          break;
      }
      give_back(Request::Type::kFreed);
      return attempt.error;
    }
  }

  Attempt Create(uint64_t id, Mark& booking) {
    size_t resident = 0;
    {
      const Table table;
      for (const Context& other : table) resident += other.real.booking != 0;
      context_.in_driver = true;
      DropBallast(context_);
    }
    Argument<amdxdna::CreateHwctx> made = context_.recipe.creation;
    Attempt attempt =
        Driver(fd_).Create(made, waiter_.reply().device_limit, resident);
    if (attempt.error == 0)
      attempt = Configure(made->handle, made->syncobj_handle);
    Table table;
    context_.in_driver = false;
    if (attempt.error == 0) {
      context_.recipe.creation->umq_doorbell = made->umq_doorbell;
      Adopt(table, {.booking = id,
                    .mark = booking.Release(),
                    .handle = made->handle,
                    .sync = made->syncobj_handle});
    } else if (context_.listed()) {
      TakeBallast(context_);
    }
    return attempt;
  }

  // Sends the compute units again, or else destroys the new context.
  Attempt Configure(uint32_t handle, uint32_t sync) {
    Recipe& recipe = context_.recipe;
    amdxdna::ConfigHwctx config = {
        .handle = handle,
        .param_type = amdxdna::kConfigCu,
        .param_val = reinterpret_cast<uintptr_t>(&recipe.config),
        .param_val_size = static_cast<uint32_t>(sizeof(recipe.config.header) +
                                                recipe.units().size_bytes())};
    int error = recipe.units().empty()
                    ? 0
                    : CallDriver(fd_, amdxdna::kIoctlConfigHwctx, &config);
    // Another thread has destroyed it, or closed the device.
    if (returning_ && !context_.listed()) error = EINVAL;
    if (error == 0) return {};
    amdxdna::DrmHandle number = {handle};
    CallDriver(fd_, amdxdna::kIoctlDestroyHwctx, &number);
    number = {sync};
    CallDriver(fd_, amdxdna::kIoctlSyncobjDestroy, &number);
    return {Attempt::Result::kOwnFault, error};
  }

  void Adopt(Table& table, const RealContext& real) {
    const uint32_t traits = waiter_.reply().traits;
    const bool known = (traits & Reply::kSwaps) != 0;
    context_.real = real;
    context_.used_ns = MonotonicNs();
    context_.together = (traits & Reply::kTogether) != 0;
    context_.connects_late = known && out_of_tree_;
    context_.firm =
        !known || terms_.bell < 0 || terms_.firm != 0 || real.sync == 0;
    if (real.sync == 0) table.Report(Request::Type::kFirm, real.booking);
    RemovePredecessors(table, context_);
    if (!returning_) {
      static constinit uint32_t next_high = kFirstHighHandle;
      const bool taken = table.Find(fd_, By::kHandle, real.handle) != nullptr;
      context_.handle = taken ? next_high++ : real.handle;
      context_.sync = real.sync;
      context_.state |= Context::kListed;
    }
    context_.state &= ~(Context::kOut | Context::kClosing);
    SpreadFirmness(table);
  }

  const int fd_;
  Context& context_;
  const bool returning_;
  // Not asked in Adopt(), since another preload's access() may allocate.
  const bool out_of_tree_ = Driver::IsOutOfTree();
  Terms terms_;
  Waiter waiter_{StartupSettings(), Waiter::Need::kRequired, &kOwnSwaps};
  bool suspected_ = false;
  bool blamed_own_columns_ = false;
};

}  // namespace

int MakeRealContext(int fd, Context& context, bool firm) {
  return SlotRequest(fd, context, firm).Run();
}

void ExplainFullHeap(int error) {
  static constinit Once line;
  if (error != ENOSPC) return;
  line.Say(
      {"the NPU's heap is full: it holds the design and instructions of each "
       "of this program's contexts, swapped out or not; keep fewer at once"});
}

}  // namespace npud::gate
