#include "client/gate/creation.h"

#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <optional>

#include "client/gate/holds.h"
#include "client/gate/settings.h"
#include "client/gate/system.h"
#include "client/gate/waiter.h"

namespace npud::gate {
namespace {

// Decides how long a refusal counts as a lack of room. Sick firmware and a bad
// request give the same errno, and must not be waited for.
class Patience {
 public:
  bool Allows(const Diagnosis& diagnosis) {
    if (diagnosis.cause == Diagnosis::Cause::kOther) return false;
    switch (diagnosis.evidence) {
      case Diagnosis::Evidence::kConfirmed:
        contradictions_ = 0;
        return true;
      case Diagnosis::Evidence::kContradicted:
        return ++contradictions_ < kMaxContradictions;
      case Diagnosis::Evidence::kNone:
        if (!blind_since_ms_) blind_since_ms_ = MonotonicMs();
        return MonotonicMs() - *blind_since_ms_ < kBlindMs;
    }
    return false;
  }

 private:
  static constexpr int kMaxContradictions = 4;
  static constexpr int64_t kBlindMs = 10'000;

  int contradictions_ = 0;
  std::optional<int64_t> blind_since_ms_;
};

// Not exit(), whose handlers would destroy what the caller is in the middle of.
[[noreturn]] void Quit(int exit_code) {
  if (ftrylockfile(stdout) == 0) fflush_unlocked(stdout);
  _exit(exit_code);
}

int ErrorOf(Waiter::Outcome outcome, const Settings& settings) {
  switch (outcome) {
    case Waiter::Outcome::kStalled:
      return settings.full_is_enoent ? ENOENT : Driver::FullError();
    case Waiter::Outcome::kNoDescriptor:
      return EMFILE;
    default:
      return EINTR;
  }
}

void GiveBack(Link& link, uint64_t id) {
  if (!link.Tell(Request::Type::kFreed, id)) AddUnreported(id);
}

}  // namespace

int CreateContext(const Driver& driver, unsigned long request,
                  amdxdna::CreateHwctx* arguments) {
  // Even a hopeless call must not reach the driver during another's turn.
  const Driver::Fit fit = driver.Measure(*arguments);
  if (fit.error != 0) return fit.error;

  const Settings& settings = StartupSettings();
  Waiter waiter(settings);
  Link& link = waiter.link();
  EndVanishedHolds();
  ReportEndedHolds(link);

  Patience patience;
  uint64_t id = NewId();
  while (true) {
    const Waiter::Outcome outcome =
        waiter.Ask(Request::Type::kAcquire, id, fit.columns);
    if (outcome == Waiter::Outcome::kFailed) Quit(waiter.reply().exit_code);
    if (outcome != Waiter::Outcome::kGranted) {
      GiveBack(link, id);
      if (outcome != Waiter::Outcome::kTurnExpired) {
        return ErrorOf(outcome, settings);
      }
      id = NewId();
      continue;
    }

    const int error = driver.Create(request, arguments);
    if (error == 0) {
      AddHold({.id = id, .fd = driver.fd(), .handle = arguments->handle});
      ReportEndedHolds(link);
      link.Tell(Request::Type::kCreated, id);
      return 0;
    }
    const Diagnosis diagnosis = driver.Diagnose(error, ListHolds({}));
    if (!patience.Allows(diagnosis)) {
      GiveBack(link, id);
      return error;
    }
    link.Tell(diagnosis.cause == Diagnosis::Cause::kFull
                  ? Request::Type::kRefusedFull
                  : Request::Type::kRefusedColumns,
              id);
  }
}

}  // namespace npud::gate
