#include "client/gate/creation.h"

#include <unistd.h>

#include <cerrno>
#include <charconv>
#include <cstdio>
#include <optional>
#include <utility>

#include "client/gate/holds.h"
#include "client/gate/mark.h"
#include "client/gate/settings.h"
#include "client/gate/system.h"
#include "client/gate/waiter.h"

namespace npud::gate {
namespace {

// Not exit(), whose handlers would destroy what the caller is in the middle of.
[[noreturn]] void Quit(int exit_code) {
  if (ftrylockfile(stdout) == 0) fflush_unlocked(stdout);
  _exit(exit_code);
}

void SayNeverFits(const Driver::Fit& fit) {
  char wanted[16] = {};
  char present[16] = {};
  std::to_chars(wanted, std::end(wanted), fit.columns);
  std::to_chars(present, std::end(present), fit.array_columns);
  Say({"a context of ", wanted, " columns never fits this NPU, which has ",
       present, "; build the design for this device"});
}

// One CREATE_HWCTX call of the program, over as many claims as it takes.
class Creation {
 public:
  Creation(const Driver& driver, unsigned long request,
           amdxdna::CreateHwctx* arguments, uint32_t columns)
      : driver_(driver),
        request_(request),
        arguments_(arguments),
        columns_(columns) {}

  int Run() {
    EndVanishedHolds();
    ReportEndedHolds(waiter_.link());
    while (true) {
      if (const std::optional<int> error = Claim(NewId())) return *error;
    }
  }

 private:
  // Returns 0 or the errno, or nothing if it takes another claim.
  std::optional<int> Claim(uint64_t id) {
    Link& link = waiter_.link();
    Mark claim(id, Marked::kClaim);
    Mark asking(id, Marked::kAsking);
    const auto give_back = [&](Request::Type type, int count = 0) {
      claim.Clear();
      if (!link.Tell(type, id, count)) AddUnreported(id);
    };
    while (true) {
      const Waiter::Outcome outcome =
          waiter_.Ask(Request::Type::kAcquire, id, columns_);
      if (outcome == Waiter::Outcome::kFailed) Quit(waiter_.reply().exit_code);
      if (outcome != Waiter::Outcome::kGranted) {
        give_back(Request::Type::kFreed);
        return ErrorOf(outcome);
      }
      const Attempt attempt = driver_.Create(
          request_, arguments_, waiter_.reply().device_limit, ListHolds({}));
      switch (attempt.result) {
        case Attempt::Result::kCreated:
          AddHold({.id = id, .fd = driver_.fd(), .handle = arguments_->handle},
                  claim);
          asking.Clear();
          ReportEndedHolds(link);
          link.Tell(Request::Type::kCreated, id);
          return 0;
        case Attempt::Result::kFull:
          link.Tell(Request::Type::kRefusedFull, id, attempt.lost_slots);
          continue;
        case Attempt::Result::kColumns:
          link.Tell(Request::Type::kRefusedColumns, id);
          continue;
        case Attempt::Result::kUnexplained:
          if (std::exchange(suspected_, true)) break;
          // The next claim waits for npud's probe, and fails if that does.
          give_back(Request::Type::kUnexplained, attempt.error);
          return std::nullopt;
        case Attempt::Result::kOwnColumns:
          Say(
              {"this program's own contexts take the columns that its next one "
               "needs; destroy those of another width first"});
          break;
        case Attempt::Result::kOwnFault:
          break;
      }
      give_back(Request::Type::kFreed);
      return attempt.error;
    }
  }

  static std::optional<int> ErrorOf(Waiter::Outcome outcome) {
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

  const Driver& driver_;
  const unsigned long request_;
  amdxdna::CreateHwctx* const arguments_;
  const uint32_t columns_;
  Waiter waiter_{StartupSettings()};
  bool suspected_ = false;
};

}  // namespace

int CreateContext(const Driver& driver, unsigned long request,
                  amdxdna::CreateHwctx* arguments) {
  // Even a hopeless call must not reach the driver during another's turn.
  const Driver::Fit fit = driver.Measure(*arguments);
  if (fit.error == 0) {
    return Creation(driver, request, arguments, fit.columns).Run();
  }
  if (fit.array_columns > 0) SayNeverFits(fit);
  return fit.error;
}

}  // namespace npud::gate
