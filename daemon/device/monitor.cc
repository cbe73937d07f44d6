#include "daemon/device/monitor.h"

#include <spdlog/spdlog.h>
#include <sys/stat.h>

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <set>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "common/amdxdna/query.h"
#include "common/base/power_modes.h"
#include "common/base/text.h"

namespace npud::daemon {
namespace {

using State = Health::State;
using Action = Health::Plan::Action;

// A count waits for any creation in progress; a status should not wait longer.
constexpr absl::Duration kRecountPatience = absl::Milliseconds(250);
// The loss rests on one holder's word, so it is put to the test now and then.
constexpr absl::Duration kLossMemory = absl::Minutes(10);
constexpr absl::Duration kAuditTime = absl::Seconds(2);
constexpr absl::Duration kPingInterval = absl::Seconds(5);
// The short watchdog needs up to two periods of 2 s with no traffic.
constexpr absl::Duration kWatchdogPause = absl::Seconds(6);
constexpr absl::Duration kWhilePaused = absl::Milliseconds(50);
constexpr absl::Duration kShortWatchdogFails = absl::Seconds(20);
constexpr absl::Duration kLongWatchdogFails = absl::Seconds(70);
// Probes pass on a device whose runs all fail, so only time ends that verdict.
constexpr absl::Duration kAfterFailedRuns = absl::Seconds(30);

bool HasParameter(const char* name) {
  std::error_code ignored;
  return std::filesystem::exists(
      absl::StrCat("/sys/module/amdxdna/parameters/", name), ignored);
}

// The driver lists pids of the first namespace, which has this inode.
bool SeesDriversPids(const Device& device) {
  constexpr ino_t kFirstNamespace = 0xEFFF'FFFC;
  struct stat info;
  return device.simulated || (stat("/proc/self/ns/pid", &info) == 0 &&
                              info.st_ino == kFirstNamespace);
}

std::string FirmwareFailure(int error) {
  return absl::StrCat("the NPU's firmware ",
                      amdxdna::IsSilence(error)
                          ? "has stopped answering"
                          : "refuses a request for its status",
                      " (errno ", error, ", ", std::strerror(error),
                      "); look for amdxdna in dmesg, and reload it");
}

}  // namespace

Monitor::Monitor(EventLoop& loop, Arbiter& arbiter, WorkerPool& pool,
                 const Device& device, const std::string& recovery_command)
    : loop_(loop),
      arbiter_(arbiter),
      pool_(pool),
      device_(device),
      health_(!recovery_command.empty()),
      inspector_(loop, pool, arbiter),
      outsiders_(arbiter.scheduler()),
      sees_drivers_pids_(SeesDriversPids(device)),
      ending_(arbiter, sees_drivers_pids_),
      interruptions_(device),
      recovery_(loop, recovery_command) {
  arbiter.set_watcher(this);
  pool.OnExit([this] { AdvanceSoon(); });
  pool.OnHang([this](const std::string& cause) {
    if (device_limit_ > 0) Condemn(cause, absl::Seconds(1));
  });
}

void Monitor::Start(const wire::Opened& opened) {
  device_limit_ = static_cast<int>(opened.context_limit());
  inspector_.set_needs_turn(opened.listing_needs_turn());
  outsiders_.set_counts_are_risky(opened.listing_needs_turn());
  short_watchdog_ = HasParameter("tdr_timeout_ms");
  ending_.set_patience(short_watchdog_ ? kShortWatchdogFails
                                       : kLongWatchdogFails);
  interruptions_.set_swaps_out(HasParameter("context_limit"));
  used_at_ = loop_.Now();
  outsiders_.Doubt();
  AdvanceSoon();
}

void Monitor::Drain(DrainHandler done) {
  spdlog::info("draining the NPU");
  drainers_.push_back(std::move(done));
  std::error_code ignored;
  drain_report_.emplace();
  if (std::filesystem::exists(device_.node, ignored)) drain_report_.reset();
  health_.Drain();
  Advance();
}

void Monitor::Resume() {
  spdlog::info("resuming");
  health_.Resume();
  drain_report_.emplace();
  used_at_ = loop_.Now();
  lost_slots_ = 0;
  Withhold();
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

void Monitor::Audit(std::function<void(v1::AuditResponse)> done) {
  outsiders_.WatchUntil(loop_.Now() + kAuditTime);
  used_at_ = loop_.Now();
  Recount([this, done = std::move(done), asked = loop_.Now()] {
    v1::AuditResponse response;
    response.set_npud_id(absl::ToUnixNanos(started_));
    response.set_created(outsiders_.created());
    response.set_present(outsiders_.count());
    response.set_latest(outsider_names_);
    if (Draining() || state() == State::kSick) {
      response.set_hindrance(Draining() ? "the NPU was drained"
                                        : "the NPU was sick");
      return done(std::move(response));
    }
    response.set_stale(outsiders_.as_of() < asked);
    if (outsiders_.counts_are_risky()) {
      response.set_hindrance(
          "this driver can crash if it is asked often, so npud looked only "
          "once a second");
    }
    done(std::move(response));
  });
}

void Monitor::OnSettled() {
  const core::Scheduler& core = arbiter_.scheduler();
  if (!core.queue().empty() || !core.ledger().leases.empty() ||
      core.ledger().Committed() > 0)
    used_at_ = loop_.Now();
  outsiders_.Observe();
  if (inspector_.busy()) strangers_.Observe();
  inspector_.OnSettled();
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

void Monitor::OnEvidence(Arbiter::RunEvidence evidence, uid_t user,
                         const std::string& design) {
  const absl::Time now = loop_.Now();
  if (evidence == Arbiter::RunEvidence::kWorks) return failures_.Clear();
  // Only the out-of-tree driver looks at a design when it takes a run.
  const bool blameless = evidence == Arbiter::RunEvidence::kRefusedAfresh &&
                         !HasParameter("context_limit");
  if (evidence != Arbiter::RunEvidence::kHitsBystanders &&
      failures_.Add(blameless ? FailureTally::kNobody : user, design, now)) {
    Condemn(
        "no run succeeds: those of several unrelated jobs have failed in "
        "new contexts; look for amdxdna in dmesg, and reload it",
        kAfterFailedRuns);
  }
  // Each run that queues behind a hang would be reset in its place.
  if (evidence == Arbiter::RunEvidence::kHitsBystanders && short_watchdog_) {
    paused_until_ = now + kWatchdogPause;
    arbiter_.SetMode(core::Mode::kPaused);
  }
}

void Monitor::OnOutsider() {
  arbiter_.tiles().Lose("a program outside npud has a context");
  outsiders_.Doubt();
  AdvanceSoon();
}

std::shared_ptr<void> Monitor::AwaitEnd(Arbiter::Death death,
                                        std::function<void()> done) {
  AdvanceSoon();
  return ending_.Add(std::move(death), std::move(done), loop_.Now());
}

const char* Monitor::Interruption() {
  return interruptions_.SinceRun(loop_.Now(), pool_.ended());
}

std::string Monitor::OverdueRun() {
  const std::optional<pid_t> pid = ending_.Overdue();
  if (!pid) return "";
  return absl::StrCat("a run of pid ", *pid, " is still on the NPU more than ",
                      absl::FormatDuration(ending_.patience()),
                      " after that process died; stop all other use of the NPU "
                      "so that the driver's watchdog can end it, or reboot");
}

void Monitor::Condemn(const std::string& diagnosis, absl::Duration at_least) {
  if (state() != State::kSick) spdlog::error("the NPU is sick: {}", diagnosis);
  health_.Condemn(diagnosis, loop_.Now() + at_least);
  // At once, so that whoever is requeued for the same fault is told.
  if (state() == State::kSick) arbiter_.SetMode(core::Mode::kSick);
}

void Monitor::AdvanceSoon() {
  advance_ = loop_.Soon([this] { Advance(); });
}

Health::Facts Monitor::Facts() const {
  const core::Ledger& ledger = arbiter_.scheduler().ledger();
  const bool cached = std::ranges::any_of(ledger.slots, [](const auto& entry) {
    return entry.second.kind != core::Kind::kGated && !entry.second.ending();
  });
  return {
      .creating = arbiter_.scheduler().creating(),
      .workers = pool_.processes() > 0,
      .gated = arbiter_.scheduler().HasCommands(),
      .cached = cached,
      .unsettled = ledger.Ending() > 0 || !drain_report_,
      .paused_for_watchdog = ending_.running() || loop_.Now() < paused_until_};
}

bool Monitor::Dormant() const {
  const core::Scheduler& core = arbiter_.scheduler();
  return state() == State::kReady && core.ledger().Used() == 0 &&
         core.queue().empty() &&
         loop_.Now() >= used_at_ + core.policy().idle_timeout;
}

absl::Time Monitor::CountDue() const {
  if (recovery_.running()) return absl::InfiniteFuture();
  // A sick device is left closed, and its probes tell of overdue runs.
  absl::Time due = ending_.Due(state() == State::kDraining);
  if (loop_.Now() < paused_until_)
    due = std::min(due, counted_at_ + kWhilePaused);
  if (state() == State::kOpening || state() == State::kReady)
    return std::min(due, outsiders_.Due());
  const bool rest_has_left =
      arbiter_.scheduler().ledger().Used() == 0 && !Facts().gated;
  return !drain_report_ && rest_has_left ? absl::InfinitePast() : due;
}

void Monitor::Advance() {
  if (device_limit_ == 0) return;
  if (const std::string overdue = OverdueRun(); !overdue.empty()) {
    if (state() == State::kReady) Condemn(overdue, absl::ZeroDuration());
    for (const auto& done : std::exchange(drainers_, {})) {
      spdlog::error("cannot drain: {}", overdue);
      done(absl::InternalError(
          absl::StrCat("the NPU is sick: ", overdue,
                       "; npud goes on draining until `npuctl resume`")));
    }
  }
  const Health::Plan plan = health_.Next(Facts(), loop_.Now());
  if (plan.mode != arbiter_.scheduler().mode()) arbiter_.SetMode(plan.mode);
  // An idle npud lets go of the device, so that an upgrade can reload its
  // driver.
  const bool open = plan.open && !Dormant();
  if (!open && CountDue() == absl::InfiniteFuture() &&
      !(plan.open && inspector_.busy()))
    inspector_.Close();
  pool_.SetOpen(open);
  if (plan.action == Action::kProbe) Probe();
  if (plan.action == Action::kRecover) {
    inspector_.Close();
    recovery_.Run([this] {
      health_.Recovered();
      AdvanceSoon();
    });
  }
  if (on_change_) on_change_();
  if (state() == State::kDrained) {
    for (const auto& done : std::exchange(drainers_, {})) done(*drain_report_);
  }
  absl::Time wake = plan.wake_time;
  for (const absl::Time time :
       {paused_until_, used_at_ + arbiter_.scheduler().policy().idle_timeout}) {
    if (time > loop_.Now()) wake = std::min(wake, time);
  }
  const absl::Time count_due = CountDue();
  if (count_due < wake && !inspector_.busy()) {
    advance_ = loop_.At(count_due, [this] { Count(); });
  } else {
    advance_ = loop_.At(wake, [this] { Advance(); });
  }
}

// Whatever it is asked for, an inspection tells of these.
void Monitor::Inspect(wire::Question question,
                      const Inspector::Answer& answer) {
  const absl::Time asked = loop_.Now();
  question.set_list(question.list() || ending_.Due(/*even_overdue=*/true) !=
                                           absl::InfiniteFuture());
  question.set_ping(question.probe() || asked >= pinged_at_ + kPingInterval);
  if (question.ping()) pinged_at_ = asked;
  inspector_.Ask(question, [=, this](const wire::Inspection& result) {
    counted_at_ = loop_.Now();
    if (result.has_power_mode())
      power_mode_ = PowerModeName(result.power_mode());
    pings_work_ |=
        question.ping() && result.failure().empty() && result.ping_errno() == 0;
    if (const char* cause = interruptions_.SinceActivity(counted_at_))
      arbiter_.tiles().Lose(cause);
    if (question.list()) ending_.Observe(result, asked, counted_at_);
    if (result.hung()) Condemn(result.failure(), absl::Seconds(1));
    if (result.device_gone()) {
      for (const auto& [id, slot] : arbiter_.scheduler().ledger().slots)
        arbiter_.Evict(id, core::Eviction::kSick);
    }
    answer(result);
    AdvanceSoon();
  });
}

void Monitor::Probe() {
  // Descriptors from before a driver reload are dead.
  inspector_.Close();
  pool_.ReplaceSpares();
  arbiter_.tiles().Lose("npud has checked the NPU after a fault");
  wire::Question question;
  question.set_list(true);
  question.set_probe(true);
  Inspect(question, [this](const wire::Inspection& result) {
    std::string failure = Printable(result.failure());
    const int error = result.ping_errno();
    if (failure.empty() && !result.refused()) {
      pings_work_ &= error == 0;
    } else if (!result.device_gone() &&
               (amdxdna::IsSilence(error) ||
                (error != 0 && pings_work_ && result.refused()))) {
      failure = FirmwareFailure(error);
    }
    const bool was_sick = state() == State::kSick;
    health_.Probed(failure.empty() ? OverdueRun() : failure, loop_.Now());
    if (state() == State::kSick && !was_sick) {
      spdlog::error("the NPU is sick: {}", health_.diagnosis());
    } else if (state() == State::kReady && was_sick) {
      spdlog::warn("the NPU works again");
      lost_slots_ = 0;
    }
    outsiders_.Doubt();
  });
}

void Monitor::Count() {
  if (inspector_.busy()) return;
  wire::Question question;
  question.set_list(outsiders_.doubted() || outsiders_.count() > 0 ||
                    Facts().paused_for_watchdog || !drain_report_);
  outsiders_.BeginCount(loop_.Now());
  strangers_.Begin();
  question.set_list_beyond(outsiders_.watched() ? 0 : outsiders_.most_own());
  for (Recounter& recounter : recounters_) recounter.counting = true;
  const bool for_drain =
      !drain_report_ && arbiter_.scheduler().ledger().Used() == 0;
  Inspect(question, [=, this](const wire::Inspection& result) {
    OnCounted(result, question.list() || question.list_beyond() == 0 ||
                          result.listed_size() > 0);
    const auto& listed = result.listed();
    if (question.list() && std::cmp_equal(listed.size(), result.contexts()) &&
        std::ranges::none_of(listed, &wire::Inspection::Listed::running)) {
      paused_until_ = absl::InfinitePast();
    }
    if (!for_drain || arbiter_.scheduler().ledger().Ending() > 0) return;
    std::set<uint32_t> pids;
    for (const auto& context : listed) {
      if (context.pid() > 0) pids.insert(context.pid());
    }
    drain_report_.emplace();
    if (sees_drivers_pids_)
      drain_report_->mutable_outsider_pids()->Assign(pids.begin(), pids.end());
  });
}

void Monitor::OnCounted(const wire::Inspection& result, bool listed) {
  health_.Opened();
  if (result.failure().empty()) {
    const int before = outsiders_.count();
    listed &= sees_drivers_pids_;
    strangers_.Observe();
    const std::vector<pid_t> pids =
        listed ? strangers_.In(result) : std::vector<pid_t>();
    outsiders_.EndCount(static_cast<int>(result.contexts()),
                        listed && strangers_.sure()
                            ? std::optional<int>(pids.size())
                            : std::nullopt);
    if (outsiders_.count() != before) {
      spdlog::info("contexts held outside npud: {}", outsiders_.count());
    }
    if (outsiders_.count() > before) NameOutsiders(pids);
    if (outsiders_.count() > 0)
      arbiter_.tiles().Lose("a program outside npud has had a context");
    Withhold();
    if (amdxdna::IsSilence(result.ping_errno()) ||
        (result.ping_errno() != 0 && pings_work_))
      OnSuspicion(FirmwareFailure(result.ping_errno()));
  } else {
    OnSuspicion(result.failure());
  }
  std::erase_if(recounters_, [](const Recounter& recounter) {
    if (recounter.counting) recounter.done();
    return recounter.counting;
  });
}

void Monitor::NameOutsiders(const std::vector<pid_t>& pids) {
  outsider_names_ =
      absl::StrJoin(std::set(pids.begin(), pids.end()), ", ",
                    [](std::string* out, pid_t pid) {
                      const std::string name =
                          Attribute(absl::StrCat("/proc/", pid, "/comm"));
                      absl::StrAppend(out, "pid ", pid,
                                      name.empty() ? "" : " " + Quoted(name));
                    });
}

void Monitor::Withhold() {
  const int budget = arbiter_.scheduler().budget();
  const int room = device_limit_ - outsiders_.count() - lost_slots_;
  arbiter_.SetWithheld(budget - std::clamp(room, 0, budget));
}

}  // namespace npud::daemon
