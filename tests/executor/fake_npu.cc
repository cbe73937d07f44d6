#include "tests/executor/fake_npu.h"

#include <algorithm>
#include <csignal>
#include <utility>
#include <vector>

#include "common/os/shared_memory.h"
#include "common/ring/ring.h"
#include "daemon/worker/wire.h"

namespace npud::daemon {
namespace {

constexpr absl::Duration kStep = absl::Milliseconds(1);
constexpr absl::Duration kCreation = absl::Milliseconds(35);

}  // namespace

class FakeNpu::FakeWorker : public Worker {
 public:
  FakeWorker(FakeNpu& npu, pid_t pid) : npu_(npu), pid_(pid) {
    After(kStep, [this] {
      wire::FromWorker message;
      message.mutable_opened();
      Deliver(message);
    });
  }

  void Send(const wire::ToWorker& command, const Blob* blob) override {
    if (command.has_attach()) memory_[blob->id()] = blob->fd();
    if (const wire::Route& route = command.route();
        route.opens() || ring_slots_.contains(route.ring()))
      ring_slots_[route.ring()] = {route.slots().begin(), route.slots().end()};
    if (command.has_attach() || command.has_detach() ||
        (command.has_route() && !command.route().opens()))
      return;
    faulty_ |= command.prepare().size() == kFaultyDesignSize;
    const Fate fate = faulty_ ? npu_.fate(command) : Fate::kWorks;
    silent_ |= fate == Fate::kSilent;
    if (silent_) return;
    if (fate == Fate::kDiesFirst) return Kill();
    After(fate == Fate::kLate ? absl::Seconds(1) : kStep, [=, this] {
      if (command.has_run()) return Run(command.run(), fate);
      if (command.has_route()) return OpenRing(command.route(), fate);
      After(command.has_create() ? kCreation : absl::ZeroDuration(),
            [=, this] { Answer(command, fate); });
    });
  }

  void Stop() override {
    After(silent_ ? kTimeToStop : 2 * kStep, [this] { Die(); });
  }
  void Kill() override {
    After(kStep / 2, [this] { Die(); });
  }
  std::function<bool()> MemoryWatch() const override { return nullptr; }
  std::shared_ptr<wire::Claim> claim() const override { return claim_; }
  pid_t pid() const override { return pid_; }

 private:
  void After(absl::Duration delay, EventLoop::Callback callback) {
    if (!dead_) timers_.push_back(npu_.loop_.After(delay, std::move(callback)));
  }

  void Say(wire::FromWorker message) {
    if (faulty_ && npu_.tamper) npu_.tamper(message);
    Deliver(message);
  }

  void Answer(const wire::ToWorker& command, Fate fate) {
    wire::FromWorker answer;
    if (command.has_prepare()) {
      answer.mutable_prepared()->set_slot(command.prepare().slot());
      if (fate == Fate::kNoDevice)
        *answer.mutable_prepared()->mutable_error() =
            wire::ToProto(absl::InternalError("no device"));
    } else if (command.has_destroy()) {
      for (const auto& [ring, slots] : ring_slots_)
        npu_.destroyed_under_ring |= slots.contains(command.destroy());
      answer.set_destroyed(command.destroy());
      contexts_.erase(core::SlotId{command.destroy()});
      npu_.contexts.erase(core::SlotId{command.destroy()});
    } else if (answer.mutable_created()->set_slot(command.create());
               fate == Fate::kFails) {
      answer.mutable_created()->set_refusal(wire::SlotOutcome::FULL);
    } else {
      const core::SlotId context{command.create()};
      contexts_.insert(context);
      npu_.contexts.insert(context);
      npu_.most_contexts = std::max(npu_.most_contexts, npu_.contexts.size());
      npu_.UseTiles(context);
    }
    fate == Fate::kDies ? Kill() : Say(answer);
  }

  void Run(const wire::Run& request, Fate fate) {
    wire::FromWorker end;
    wire::Finished& finished = *end.mutable_finished();
    finished.set_job(request.job());
    finished.set_handed_back(fate == Fate::kHandsBack);
    if (fate == Fate::kNeedsHeap && !ring_slots_.empty())
      *finished.mutable_error() =
          wire::ToProto(absl::ResourceExhaustedError("no heap"));
    if (finished.handed_back() || finished.has_error()) return Say(end);
    finished.set_handed_back(!claim_->Take(request.job()));
    if (finished.handed_back()) return Say(end);
    if (fate == Fate::kNoDevice) {
      finished.set_state(v1::RUN_STATE_ERROR);
      finished.set_not_started(1);
      return Say(end);
    }

    FakeNpu::Run& run = npu_.runs[request.job()][request.first_step()];
    run.context = core::SlotId{request.slot()};
    run.losses_at_start = npu_.UseTiles(run.context);
    ++run.starts;
    run.on_device = true;
    running_.insert(&run);

    if (fate == Fate::kDies) return Kill();
    if (fate == Fate::kHangs) return;
    finished.set_stuck(fate == Fate::kStuck);
    finished.set_state(fate == Fate::kFails || finished.stuck()
                           ? v1::RUN_STATE_ERROR
                           : v1::RUN_STATE_COMPLETED);
    if (finished.stuck()) return Say(end);
    After(fate == Fate::kLate ? absl::Seconds(1) : 3 * kStep, [=, this, &run] {
      run.losses_at_end = npu_.UseTiles(run.context);
      run.on_device = false;
      run.completed = fate != Fate::kFails;
      running_.erase(&run);
      Say(end);
    });
  }

  // Its client submits one entry, if that is to hang or die, and otherwise
  // none.
  void OpenRing(const wire::Route& route, Fate fate) {
    const auto mapping = std::make_shared<Mapping>(
        Mapping::Create(memory_.at(route.blob())->get(), sizeof(ring::Ring),
                        Mapping::Access::kReadWrite)
            .value());
    uint64_t unclaimed = 0;
    if ((fate == Fate::kHangs || fate == Fate::kDies) &&
        ring::Ring::In(mapping->bytes())
            ->cursor.compare_exchange_strong(unclaimed, 1)) {
      ring::Ring::In(mapping->bytes())->submitted = 1;
      running_rings_.push_back(npu_.running_rings.insert(route.blob()));
      if (fate == Fate::kDies) Kill();
      return;
    }
    wire::FromWorker end;
    end.mutable_ring_ended()->set_ring(route.ring());
    if (fate == Fate::kFails) {
      end.mutable_ring_ended()->mutable_failure()->set_state(
          v1::RUN_STATE_ERROR);
      end.mutable_ring_ended()->set_slot(route.slots(0));
    }
    AwaitClosing(mapping, end);
  }

  void AwaitClosing(const std::shared_ptr<Mapping>& mapping,
                    const wire::FromWorker& end) {
    if (ring::Ring::In(mapping->bytes())->cursor == 0)
      return After(5 * kStep, [=, this] { AwaitClosing(mapping, end); });
    ring_slots_.erase(end.ring_ended().ring());
    Say(end);
  }

  void Die() {
    dead_ = true;
    timers_.clear();
    const auto release = [&npu = npu_, contexts = contexts_, runs = running_,
                          rings = running_rings_] {
      for (const core::SlotId context : contexts) npu.contexts.erase(context);
      for (FakeNpu::Run* run : runs) run->on_device = false;
      for (const auto ring : rings) npu.running_rings.erase(ring);
    };
    if (running_.empty() && running_rings_.empty()) {
      release();
    } else {
      npu_.released_[pid_] = npu_.loop_.Now() + kLinger;
      npu_.lingering_.push_back(npu_.loop_.After(kLinger, release));
    }
    DeliverExit({.signal = SIGKILL});
  }

  FakeNpu& npu_;
  const pid_t pid_;
  bool faulty_ = false;
  bool silent_ = false;
  bool dead_ = false;
  const std::shared_ptr<wire::Claim> claim_ = std::make_shared<wire::Claim>();
  // Of each open ring.
  std::map<uint64_t, std::set<uint64_t>> ring_slots_;
  std::map<uint64_t, std::shared_ptr<const UniqueFd>> memory_;
  std::set<core::SlotId> contexts_;
  std::set<FakeNpu::Run*> running_;
  std::vector<std::multiset<uint64_t>::iterator> running_rings_;
  std::vector<EventLoop::Handle> timers_;
};

std::unique_ptr<Worker> FakeNpu::Launch() {
  return std::make_unique<FakeWorker>(*this, ++last_pid_);
}

std::shared_ptr<void> FakeNpu::AwaitEnd(Arbiter::Death death,
                                        std::function<void()> done) {
  const auto it = released_.find(death.pid);
  if (it == released_.end()) return nullptr;
  return std::make_shared<EventLoop::Handle>(
      loop_.At(it->second, std::move(done)));
}

uint64_t FakeNpu::UseTiles(core::SlotId context) {
  if (std::exchange(in_tiles_, context) != context) ++losses_;
  return losses_;
}

}  // namespace npud::daemon
