#include "daemon/monitor/monitor.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <utility>

#include "common/base/text.h"

namespace npud {
namespace {

using State = core::Health::State;
using Action = core::Health::Plan::Action;

// A count waits for any creation in progress; a status should not wait longer.
constexpr absl::Duration kRecountPatience = absl::Milliseconds(250);
// The loss rests on one holder's word, so it is put to the test now and then.
constexpr absl::Duration kLossMemory = absl::Minutes(10);

}  // namespace

Monitor::Monitor(EventLoop& loop, Arbiter& arbiter, WorkerPool& pool,
                 const std::string& recovery_command)
    : loop_(loop),
      arbiter_(arbiter),
      pool_(pool),
      health_(!recovery_command.empty()),
      inspector_(loop, pool),
      outsiders_(arbiter.scheduler()),
      recovery_(loop, recovery_command) {
  arbiter.set_watcher(this);
  pool.OnExit([this] { AdvanceSoon(); });
}

void Monitor::Start(int device_limit) {
  device_limit_ = device_limit;
  outsiders_.Doubt();
  AdvanceSoon();
}

void Monitor::Drain(std::function<void(const absl::Status&)> done) {
  spdlog::info("draining the NPU");
  drainers_.push_back(std::move(done));
  health_.Drain();
  Advance();
}

void Monitor::Resume() {
  spdlog::info("resuming");
  health_.Resume();
  lost_slots_ = 0;
  for (const auto& done : std::exchange(drainers_, {})) {
    done(absl::CancelledError("npud was resumed before it had drained"));
  }
  Advance();
}

void Monitor::Recount(std::function<void()> done) {
  if (state() != State::kReady) return done();
  const auto it = recounters_.insert(recounters_.end(), {std::move(done)});
  it->patience = loop_.After(kRecountPatience, [this, it] {
    it->done();
    recounters_.erase(it);
  });
  outsiders_.Doubt();
  AdvanceSoon();
}

void Monitor::OnSettled() {
  outsiders_.Observe();
  AdvanceSoon();
}

void Monitor::OnRefusal(int lost_slots) {
  outsiders_.Doubt();
  lost_slots = std::min(lost_slots, device_limit_ / 2);
  if (lost_slots <= lost_slots_) return;
  spdlog::warn(
      "the driver has lost {} of its slots; reloading it brings them back",
      lost_slots);
  lost_slots_ = lost_slots;
  forget_loss_ = loop_.After(kLossMemory, [this] {
    lost_slots_ = 0;
    Withhold();
  });
  Withhold();
}

void Monitor::OnSuspicion(const std::string& symptom) {
  if (state() != State::kReady) return;
  spdlog::warn("checking the NPU after: {}", Printable(symptom));
  health_.Suspect();
  // At once, so that the slot that the failure freed is left for the probe.
  arbiter_.SetMode(core::Mode::kPaused);
}

void Monitor::AdvanceSoon() {
  advance_ = loop_.Soon([this] { Advance(); });
}

core::Health::Facts Monitor::Facts() const {
  const core::Ledger& ledger = arbiter_.scheduler().ledger();
  const bool cached = std::ranges::any_of(ledger.slots, [](const auto& entry) {
    return entry.second.kind != core::Kind::kGated;
  });
  return {.creating = arbiter_.scheduler().creating(),
          .workers = pool_.processes() > 0,
          .gated = !ledger.CommittedTenants().empty(),
          .cached = cached};
}

void Monitor::Advance() {
  if (device_limit_ == 0) return;
  const core::Health::Plan plan = health_.Next(Facts(), EventLoop::Now());
  if (plan.mode != arbiter_.scheduler().mode()) arbiter_.SetMode(plan.mode);
  if (!plan.open) inspector_.Close();
  pool_.SetOpen(plan.open);
  if (plan.action == Action::kProbe) Probe();
  if (plan.action == Action::kRecover) {
    recovery_.Run([this] {
      health_.Recovered();
      AdvanceSoon();
    });
  }
  if (state() == State::kDrained) {
    for (const auto& done : std::exchange(drainers_, {}))
      done(absl::OkStatus());
  }
  const bool may_count = state() == State::kOpening || state() == State::kReady;
  if (may_count && !inspector_.busy()) {
    advance_ = loop_.At(outsiders_.Due(), [this] { Count(); });
  } else {
    advance_ = loop_.At(plan.wake_time, [this] { Advance(); });
  }
}

void Monitor::Probe() {
  // Descriptors from before a driver reload are dead.
  inspector_.Close();
  pool_.ReplaceSpares();
  inspector_.Ask(wire::PROBE, [this](const wire::Inspection& result) {
    const bool was_sick = state() == State::kSick;
    health_.Probed(Printable(result.failure()), EventLoop::Now());
    if (state() == State::kSick && !was_sick) {
      spdlog::error("the NPU is sick: {}", health_.diagnosis());
    } else if (state() == State::kReady && was_sick) {
      spdlog::warn("the NPU works again");
      lost_slots_ = 0;
    }
    outsiders_.Doubt();
    AdvanceSoon();
  });
}

void Monitor::Count() {
  if (inspector_.busy()) return;
  outsiders_.BeginCount(EventLoop::Now());
  for (Recounter& recounter : recounters_) recounter.counting = true;
  inspector_.Ask(wire::CENSUS,
                 [this](const auto& result) { OnCounted(result); });
}

void Monitor::OnCounted(const wire::Inspection& result) {
  health_.Opened();
  if (result.failure().empty()) {
    const int before = outsiders_.count();
    outsiders_.EndCount(static_cast<int>(result.contexts()));
    if (outsiders_.count() != before) {
      spdlog::info("contexts held outside npud: {}", outsiders_.count());
    }
    Withhold();
  } else {
    OnSuspicion(result.failure());
  }
  std::erase_if(recounters_, [](const Recounter& recounter) {
    if (recounter.counting) recounter.done();
    return recounter.counting;
  });
  AdvanceSoon();
}

void Monitor::Withhold() {
  const int budget = arbiter_.scheduler().budget();
  const int room = device_limit_ - outsiders_.count() - lost_slots_;
  arbiter_.SetWithheld(budget - std::clamp(room, 0, budget));
}

}  // namespace npud
