#include "tests/executor/history.h"

#include <algorithm>
#include <array>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "common/base/text.h"
#include "tests/executor/rig.h"

namespace npud::daemon {
namespace {

constexpr int kSteps = 30;
// Longer than all of a history's faults can take together.
constexpr absl::Duration kForEver = absl::Hours(10);

class World {
 public:
  World(const Choose& choose, std::function<void(wire::FromWorker&)> tamper)
      : choose_(choose),
        budget_(1 + choose(3)),
        rig_(static_cast<int>(budget_),
             {.max_tenants = static_cast<int>(choose(2))}) {
    rig_.npu.tamper = std::move(tamper);
    rig_.npu.fate = [this](const wire::ToWorker&) {
      constexpr auto kFates = static_cast<uint32_t>(Fate::kNeedsHeap) + 1;
      return choose_(3) == 0 ? static_cast<Fate>(choose_(kFates))
                             : Fate::kWorks;
    };
  }

  std::string Play() {
    for (int step = 0; step < kSteps; ++step) {
      rig_.loop->Call([this] { Step(); });
      constexpr std::array kPausesMs = {0, 0, 1, 3, 10, 40, 300, 2500};
      rig_.loop->Advance(
          absl::Milliseconds(kPausesMs.at(choose_(kPausesMs.size()))));
    }
    rig_.loop->Advance(kForEver);
    Expect(unfinished_.empty(), "every job ends");
    rig_.loop->Call([this] {
      for (Seat& seat : seats_) seat.client.reset();
    });
    rig_.loop->Advance(absl::Minutes(2));
    Expect(rig_.arbiter.scheduler().ledger().Used() == 0 &&
               rig_.npu.contexts.empty() && rig_.pool.processes() <= 1,
           "all is freed in the end");
    Expect(lies() || rig_.npu.most_contexts <= budget_, "the budget holds");
    Expect(lies() || !rig_.npu.destroyed_under_ring,
           "an open ring keeps its contexts");
    return broken_;
  }

 private:
  struct LastRun {
    core::SlotId context;
    TileState::Epoch epoch;
    uint64_t losses;
  };
  // A place for one client after another.
  struct Seat {
    bool faulty;
    const char* share_group;
    std::optional<FakeClient> client;
    int arrivals = 0;
    std::vector<JobId> jobs;
    // By design.
    std::map<std::string, LastRun> last_runs;
  };

  bool lies() const { return rig_.npu.tamper != nullptr; }

  void Expect(bool holds, const char* promise) {
    if (!holds && broken_.empty()) broken_ = promise;
  }

  void Step() {
    Seat& seat = seats_.at(choose_(seats_.size()));
    if (!seat.client) Arrive(seat);
    const uint32_t action = choose_(12);
    if (action == 11) return Leave(seat);
    if (action != 10 || seat.jobs.empty()) return Submit(seat);
    const JobId id = seat.jobs.at(choose_(seat.jobs.size()));
    cancelled_.insert(id);
    seat.client->queue().EndUnstarted(id, Cancelled(absl::CancelledError()));
  }

  void Arrive(Seat& seat) {
    // A private domain has no next member.
    if (seat.share_group[0] != 0) ++seat.arrivals;
    seat.client.emplace(rig_, seat.faulty, seat.share_group);
    seat.client->on_ring_closed =
        [this, blob = seat.client->ring_blob()](const auto&) {
          Expect(lies() || !rig_.npu.running_rings.contains(blob),
                 "a closed ring is off the NPU");
        };
  }

  void Leave(Seat& seat) {
    const std::vector<JobId> jobs = std::exchange(seat.jobs, {});
    const uint64_t ring = seat.client->ring_blob();
    cancelled_.insert(jobs.begin(), jobs.end());
    leaving_ = true;
    seat.client.reset();
    leaving_ = false;
    seat.last_runs.clear();
    // In a share group, another member's run may keep the worker alive.
    if (lies() || (seat.share_group[0] != '\0' && &seat != &seats_.back()))
      return;
    checks_.push_back(rig_.loop->After(
        absl::Seconds(1) + FakeNpu::kTimeToStop + FakeNpu::kLinger,
        [=, this, &seat, arrivals = seat.arrivals] {
          const auto running = [&](JobId id) {
            return std::ranges::any_of(rig_.npu.runs[id], [](const auto& leg) {
              return leg.second.on_device;
            });
          };
          Expect(seat.arrivals != arrivals ||
                     (std::ranges::none_of(jobs, running) &&
                      !rig_.npu.running_rings.contains(ring)),
                 "a dead client's run ends");
        }));
  }

  void Submit(Seat& seat) {
    const std::string design = absl::StrCat("design", choose_(2));
    const std::shared_ptr<Job> job =
        seat.client->MakeJob(design, choose_(3) == 1);
    job->request.priority = static_cast<int>(choose_(2));
    job->queue_timeout =
        choose_(5) == 1 ? absl::Milliseconds(choose_(200)) : kForEver;
    job->request.deadline = job->submitted + job->queue_timeout;
    job->run_timeout = choose_(2) == 0 ? absl::Seconds(2) : absl::Seconds(20);
    if (choose_(8) == 1) {
      job->single_use = true;
      absl::StrAppend(&job->leg().key, "/", job->id());
      job->route.reset();
    } else if (choose_(5) == 1) {
      for (uint32_t legs = 1 + choose_(3); legs > 0; --legs)
        seat.client->AddLeg(*job, absl::StrCat("design", choose_(3)));
    } else if (choose_(5) == 1) {
      job->on_next = [&seat, design](Job& next) {
        if (seat.last_runs.contains(design))
          next.leg().only_in = seat.last_runs.at(design).context;
      };
    }
    job->on_end = [this, &seat, &ended = *job](const JobEnd& end) {
      OnEnd(seat, ended, end);
    };
    seat.jobs.push_back(job->id());
    unfinished_.insert(job->id());
    seat.client->queue().Add(job);
  }

  void OnEnd(Seat& seat, const Job& job, const JobEnd& end) {
    Expect(unfinished_.erase(job.id()) == 1, "a job ends once");
    const std::string text =
        end.ran() ? end.result.detail() : std::string(end.error.message());
    Expect(text == Printable(text, 1 << 20), "a worker's text stays text");
    // Nobody hears this.
    if (leaving_ || (seat.faulty && lies())) return;

    bool completed = true;
    for (uint32_t leg = 0; leg < job.legs.size(); ++leg) {
      const FakeNpu::Run& run = rig_.npu.runs[job.id()][leg];
      const bool ran = end.ran() && leg < end.contexts.size();
      Expect(run.starts == (ran ? 1 : 0),
             "a leg runs once if it is said to, and else never");
      Expect(completed || !ran, "a chain stops at its first failure");
      Expect(!run.on_device, "an ended job is off the NPU");
      Expect(!ran || job.legs[leg].only_in.value_or(run.context) == run.context,
             "a job runs in the context that it asks for");
      completed &= run.completed;
    }
    Expect(completed || end.outcome != Outcome::kCompleted,
           "only a completed run is a success");
    Expect(IsExcused(seat, job, end),
           "a job fails only for a reason of its own");
    if (end.outcome != Outcome::kCompleted) return;
    const FakeNpu::Run& run = rig_.npu.runs[job.id()].rbegin()->second;
    const auto last = seat.last_runs.find(job.request.key);
    Expect(lies() || end.epoch == 0 || last == seat.last_runs.end() ||
               last->second.epoch != end.epoch ||
               last->second.losses == run.losses_at_end,
           "tile state has lasted if it is said to");
    seat.last_runs[job.request.key] = {run.context, end.epoch,
                                       run.losses_at_start};
  }

  bool IsExcused(const Seat& seat, const Job& job, const JobEnd& end) const {
    const absl::Duration late = rig_.loop->Now() - job.deadline();
    switch (end.outcome) {
      case Outcome::kCompleted:
        return true;
      case Outcome::kCancelled:
        return cancelled_.contains(job.id());
      case Outcome::kDeadline:
        // A granted context gets 2 s to load, and a sent job is the worker's.
        return late >= absl::ZeroDuration() &&
               (seat.faulty || late < absl::Seconds(3));
      case Outcome::kContextGone:
        return job.leg().only_in.has_value();
      case Outcome::kRejected:
        return false;
      default:
        // A chain may wait too long for a later context.
        return seat.faulty || (job.begun() && late >= absl::ZeroDuration());
    }
  }

  const Choose& choose_;
  const size_t budget_;
  Rig rig_;
  std::string broken_;
  std::set<JobId> unfinished_;
  std::set<JobId> cancelled_;
  bool leaving_ = false;
  std::array<Seat, 7> seats_ = {{{false, ""},
                                 {false, "good"},
                                 {false, "good"},
                                 {true, ""},
                                 {true, "bad"},
                                 {true, "bad"},
                                 {true, "alone"}}};
  std::list<EventLoop::Handle> checks_;
};

}  // namespace

std::string PlayHistory(const Choose& choose,
                        std::function<void(wire::FromWorker&)> tamper) {
  return World(choose, std::move(tamper)).Play();
}

}  // namespace npud::daemon
