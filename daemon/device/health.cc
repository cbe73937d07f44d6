#include "daemon/device/health.h"

#include <algorithm>

namespace npud::daemon {
namespace {

using Action = Health::Plan::Action;

constexpr absl::Duration kFirstRetry = absl::Milliseconds(500);
constexpr int kMaxDoublings = 4;
// A recovery that does not help must not reload the driver in a loop.
constexpr absl::Duration kRecoveryInterval = absl::Seconds(60);

}  // namespace

void Health::Opened() {
  if (state_ == State::kOpening) state_ = State::kReady;
}

void Health::Suspect() {
  if (state_ == State::kReady) state_ = State::kSuspect;
}

void Health::Condemn(const std::string& diagnosis, absl::Time until) {
  if (state_ == State::kDraining || state_ == State::kDrained) return;
  state_ = State::kSick;
  diagnosis_ = diagnosis;
  next_probe_ = condemned_until_ = until;
}

void Health::Probed(const std::string& failure, absl::Time now) {
  running_ = Action::kNone;
  if (state_ == State::kDraining || now < condemned_until_) return;
  diagnosis_ = failure;
  if (failure.empty()) {
    state_ = State::kReady;
    failed_probes_ = 0;
    next_recovery_ = absl::InfinitePast();
    return;
  }
  state_ = State::kSick;

  next_probe_ =
      now + kFirstRetry * (1 << std::min(failed_probes_++, kMaxDoublings));
}

void Health::Recovered() {
  running_ = Action::kNone;
  next_probe_ = condemned_until_ = absl::InfinitePast();
}

void Health::Drain() { state_ = State::kDraining; }

void Health::Resume() {
  if (state_ != State::kOpening && state_ != State::kReady)
    state_ = State::kSuspect;
  next_probe_ = condemned_until_ = absl::InfinitePast();
}

Health::Plan Health::Next(const Facts& facts, absl::Time now) {
  switch (state_) {
    case State::kOpening:
      return {.mode = core::Mode::kPaused};
    case State::kReady:
      return {.mode = facts.paused_for_watchdog ? core::Mode::kPaused
                                                : core::Mode::kServing};
    case State::kSuspect:
      return Probe(core::Mode::kPaused, facts);
    case State::kSick:
      return WhileSick(facts, now);
    case State::kDraining:
    case State::kDrained:
      break;
  }
  // Commands that hold contexts may need workers in order to finish.
  const bool in_use = facts.gated || facts.cached || facts.unsettled ||
                      running_ != Action::kNone;
  if (!in_use && !facts.workers) state_ = State::kDrained;
  // The driver may be reloaded, so not even a swapped-out program may come
  // back.
  if (state_ == State::kDrained)
    return {.mode = core::Mode::kPaused, .open = false};
  // A probe creates a context, so nobody else may until it has ended.
  return {.mode = running_ == Action::kProbe || facts.paused_for_watchdog
                      ? core::Mode::kPaused
                      : core::Mode::kDraining,
          .open = in_use && running_ != Action::kRecover};
}

Health::Plan Health::Probe(core::Mode mode, const Facts& facts) {
  Plan plan = {.mode = mode, .open = running_ != Action::kRecover};
  if (running_ == Action::kNone && !facts.creating) {
    plan.action = running_ = Action::kProbe;
  }
  return plan;
}

Health::Plan Health::WhileSick(const Facts& facts, absl::Time now) {
  if (running_ == Action::kProbe) return {.mode = core::Mode::kSick};
  // Between probes the device stays closed, so that its driver can be reloaded.
  Plan plan = {.mode = core::Mode::kSick, .open = false};
  if (running_ == Action::kRecover || facts.workers) return plan;
  if (has_recovery_ && !facts.gated && now >= next_recovery_) {
    next_recovery_ = now + kRecoveryInterval;
    plan.action = running_ = Action::kRecover;
    return plan;
  }
  if (now >= next_probe_) return Probe(core::Mode::kSick, facts);
  plan.wake_time = next_probe_;
  return plan;
}

}  // namespace npud::daemon
