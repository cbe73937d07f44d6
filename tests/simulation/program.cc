// A gated program with its gate. It outlives npud, and can be stopped.

#include <algorithm>
#include <functional>
#include <optional>
#include <utility>
#include <vector>

#include "common/gate/swap_order.h"
#include "tests/simulation/actors.h"

namespace npud::simulation {
namespace {

using Type = core::Decision::Type;

// How long npud waits for a gate to answer.
constexpr absl::Duration kSilence = absl::Milliseconds(300);

class Program : public Actor {
 public:
  Program(World& world, const ProgramPlan& plan)
      : world_(world), random_(world.random), plan_(plan) {
    plan_.base.kind = core::Kind::kGated;
    lingers = plan.squats;
  }

  void Start() override {
    world_.Note(this, "needs ", plan_.contexts, " for ", plan_.runs, " runs",
                plan_.runs_job ? " and a job" : "");
    virtuals_.resize(plan_.contexts, {.firm = !plan_.base.swappable});
    if (!plan_.squats) return Next();
    for (Virtual& v : virtuals_) {
      Begin(v, {});
      v.real->creating = false;
    }
    OnRestart();
  }

  void OnDecision(const core::Decision& decision) override {
    if (decision.type == Type::kDeny) return OnDenied(decision.denial);
    if (decision.type == Type::kTurnExpired) {
      Find(decision.slot).real->late = true;
      return;
    }
    if (decision.type == Type::kReport) report_due_ = true;
    if (decision.type == Type::kSwapOwn) swap_own_ = true;
    if (decision.type == Type::kEvict)
      Find(decision.slot).order = decision.if_idle_for;
    if (decision.type == Type::kCreate) {
      if (!stopped_) return Create(decision.slot);
      offered_ = true;
    }
    Later(stopped_ ? kSilence : random_.UpToMs(2), [this] { Answer(); });
  }

  void OnRestart() override {
    ++npud_;
    report_due_ = swap_own_ = offered_ = known_stopped_ = false;
    for (Virtual& v : virtuals_) {
      v.order.reset();
      if (v.real == nullptr) continue;
      v.slot = world_.Restore(*this, RequestFor(v), v.real->creating);
      v.restored = true;
    }
    if (asking_) Ask();
  }

  void Kill() override {
    world_.Note(this, "is killed");
    if (done || asking_ || virtuals_.empty() || Any(&Virtual::creating))
      return Exit();
    ++epoch;
    for (const Virtual& v : std::exchange(virtuals_, {})) {
      if (v.real != nullptr) world_.Ending(*this, v.slot, v.real);
    }
    world_.After(this, random_.UpToMs(8000), [this] { Exit(); });
  }

  void Stop(absl::Duration time) override {
    if (std::exchange(stopped_, true)) return;
    world_.Note(this, "is stopped");
    world_.After(this, time, [this] {
      world_.Note(this, "continues");
      stopped_ = false;
      Answer();
      if (const auto rest = std::exchange(held_up_, nullptr)) rest();
    });
  }

 private:
  // A context as the program knows it.
  struct Virtual {
    bool creating() const { return real != nullptr && real->creating; }
    bool live() const { return real != nullptr && !real->creating; }
    bool can_swap() const { return live() && !firm; }

    Context* real = nullptr;
    core::SlotId slot{};
    bool firm = false;
    bool has_run = false;
    bool running = false;
    bool restored = false;
    absl::Time last_used;
    std::optional<absl::Duration> order;
  };

  template <typename Predicate>
  bool Any(Predicate predicate) const {
    return std::ranges::any_of(virtuals_, predicate);
  }
  int FirmCount() const {
    return static_cast<int>(std::ranges::count_if(
        virtuals_, [](const Virtual& v) { return v.live() && v.firm; }));
  }
  Virtual& Find(core::SlotId slot) {
    return *std::ranges::find_if(virtuals_, [=](const Virtual& v) {
      return v.real != nullptr && v.slot == slot;
    });
  }
  Virtual& current() { return virtuals_[step_ % virtuals_.size()]; }

  // For what concerns the present npud only.
  void Later(absl::Duration delay, const std::function<void()>& action) {
    world_.After(this, delay, [this, action, npud = npud_] {
      if (npud == npud_) action();
    });
  }
  // The program's own next step, which a stop holds up.
  void Then(absl::Duration delay, const std::function<void()>& action) {
    world_.After(this, delay, [this, action] {
      stopped_ ? void(held_up_ = action) : action();
    });
  }
  // Now and then, long enough to count as idle.
  absl::Duration Pause(int usual_ms) {
    return random_.UpToMs(random_.OneIn(20) ? 12000 : usual_ms);
  }

  // It creates each context, runs them in turn, and then winds down.
  void Next() {
    if (step_ == plan_.contexts + plan_.runs)
      return plan_.runs_job ? RunJob() : WindDown();
    if (current().order == absl::ZeroDuration())
      return Then(absl::Milliseconds(1), [this] { Next(); });
    current().live() ? Use() : Ask();
  }

  void Use() {
    Virtual& v = current();
    v.last_used = world_.now();
    if (step_++ < plan_.contexts) return Then(Pause(20), [this] { Next(); });
    if (!v.firm && random_.OneIn(60)) {
      v.firm = true;
      v.order.reset();
      world_.MakeFirm(*this, v.slot);
    }
    v.running = v.has_run = true;
    Then(random_.UpToMs(random_.OneIn(8) ? 3000 : 30), [this, &v] {
      v.running = false;
      v.last_used = world_.now();
      Answer();
      Then(Pause(5), [this] { Next(); });
    });
  }

  core::Request RequestFor(const Virtual& v) const {
    core::Request request = plan_.base;
    request.swappable = !v.firm;
    request.returning = step_ >= plan_.contexts;
    request.working_set = std::min(step_ + 1, plan_.contexts);
    return request;
  }

  void Ask() {
    request_ = RequestFor(current());
    if (FirmCount() > 0 || plan_.reserved)
      request_.deadline = world_.now() + kFirmTimeout;
    if (random_.OneIn(60))
      request_.deadline = world_.now() + random_.UpToMs(500);
    asking_ = true;
    request_.ticket = world_.Submit(*this, request_);
  }

  void OnDenied(core::Denial denial) {
    asking_ = false;
    if (denial == core::Denial::kStalled) {
      const auto commands = std::ranges::count(
          world_.device.contexts, plan_.base.tenant, &Context::tenant);
      world_.Require(
          FirmCount() > 0 && (plan_.reserved || commands >= world_.budget),
          "a program is told that the NPU is full of others' contexts");
      world_.Require(!plan_.covered, "a reservation is not kept");
    }
    Exit();
  }

  void Begin(Virtual& v, core::SlotId slot) {
    v = {.real = world_.device.Begin({.holder = id,
                                      .tenant = plan_.base.tenant,
                                      .columns = plan_.base.columns,
                                      .gated = true}),
         .slot = slot,
         .firm = v.firm,
         .last_used = world_.now()};
  }

  void Create(core::SlotId slot) {
    asking_ = swap_own_ = false;
    Begin(current(), slot);
    if (random_.OneIn(100)) Stop(random_.UpToMs(15000));
    Then(random_.UpToMs(40), [this] { FinishCreation(); });
  }

  void FinishCreation() {
    Virtual& v = current();
    const auto outcome = world_.FinishCreation(*this, v.slot, v.real);
    if (outcome == Device::Outcome::kCreated) return Use();
    v.real = nullptr;
    asking_ = true;
    if (outcome == Device::Outcome::kFault) return Exit();
    // A restored slot has no request to go back to.
    if (!v.restored) return;
    world_.Freed(*this, v.slot);
    Ask();
  }

  // Does what npud wants of it. For a stopped one, npud gives up instead.
  void Answer() {
    if (stopped_) {
      if (std::exchange(offered_, false)) world_.TakeBack(*this, request_);
      for (Virtual& v : virtuals_) v.order.reset();
      known_stopped_ = true;
      return world_.SetStopped(*this, true);
    }
    if (std::exchange(offered_, false)) world_.TakeBack(*this, request_);
    if (std::exchange(known_stopped_, false)) world_.SetStopped(*this, false);
    if (std::exchange(report_due_, false)) Report();
    FollowOrders();
    if (std::exchange(swap_own_, false) && asking_ && Any(&Virtual::can_swap))
      SwapOut(*std::ranges::find_if(virtuals_, &Virtual::can_swap));
  }

  absl::Time LastUsed(const Virtual& v) const {
    return v.running ? world_.now() : v.last_used;
  }

  void Report() {
    for (const Virtual& v : virtuals_) {
      if (v.can_swap()) world_.scheduler().Used(v.slot, LastUsed(v), v.has_run);
    }
    world_.scheduler().Reported(id, world_.now());
  }

  void FollowOrders() {
    const bool together = world_.policy.partitions;
    for (Virtual& v : virtuals_) {
      if (!v.order) continue;
      absl::Time used = v.last_used;
      bool busy = v.running;
      bool has_run = false;
      for (const Virtual& other : virtuals_) {
        if (!together || !other.can_swap()) continue;
        used = std::max(used, other.last_used);
        busy |= other.running;
        has_run |= other.has_run;
      }
      const absl::Duration idle = world_.now() - used;
      const gate::SwapAnswer answer =
          gate::AnswerSwapOrder(absl::ToInt64Milliseconds(*v.order),
                                absl::ToInt64Milliseconds(idle), busy);
      if (answer == gate::SwapAnswer::kKeep) {
        v.order.reset();
        world_.Note(this, "keeps s", static_cast<uint64_t>(v.slot));
        world_.scheduler().Kept(v.slot, world_.now());
      } else if (answer == gate::SwapAnswer::kSwap) {
        world_.Require(!has_run || idle >= plan_.base.idle_after,
                       "a program loses state that npu1 would have kept");
        SwapOut(v);
      }
    }
  }

  void SwapOut(Virtual& victim) {
    for (Virtual& v : virtuals_) {
      if (&v == &victim || (world_.policy.partitions && v.can_swap())) {
        world_.Require(!v.running, "a busy context is swapped out");
        world_.Require(!v.firm, "a firm context is swapped out");
        Destroy(v);
      }
    }
  }

  void Destroy(Virtual& v) {
    v.order.reset();
    world_.device.Remove(std::exchange(v.real, nullptr));
    world_.Freed(*this, v.slot);
  }

  void RunJob() {
    core::Request base = {.tenant = plan_.base.tenant,
                          .user = plan_.base.user,
                          .columns = plan_.base.columns};
    if (FirmCount() > 0) base.deadline = world_.now() + kFirmTimeout;
    world_.Add(NewDomain(world_, {.base = base}), absl::ZeroDuration())
        .on_done = [this] {
      if (!done) Exit();
    };
  }

  void WindDown() {
    if (!Any(&Virtual::live) || random_.OneIn(2)) return Exit();
    Destroy(*std::ranges::find_if(virtuals_, &Virtual::live));
    Then(random_.UpToMs(10), [this] { WindDown(); });
  }

  void Exit() {
    ++epoch;
    asking_ = false;
    for (const Virtual& v : std::exchange(virtuals_, {}))
      world_.device.Remove(v.real);
    world_.RemoveHolder(*this);
    world_.Done(*this);
  }

  World& world_;
  Random& random_;
  ProgramPlan plan_;
  std::vector<Virtual> virtuals_;
  int step_ = 0;
  core::Request request_;
  bool asking_ = false;
  int npud_ = 0;
  // What npud awaits from it.
  bool report_due_ = false;
  bool swap_own_ = false;
  bool offered_ = false;
  bool stopped_ = false;
  bool known_stopped_ = false;
  std::function<void()> held_up_;
};

}  // namespace

std::unique_ptr<Actor> NewProgram(World& world, const ProgramPlan& plan) {
  return std::make_unique<Program>(world, plan);
}

}  // namespace npud::simulation
