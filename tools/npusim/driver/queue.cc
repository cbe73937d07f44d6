#include "tools/npusim/driver/queue.h"

#include <algorithm>
#include <cerrno>
#include <span>
#include <utility>

#include "tools/npusim/driver/dma.h"
#include "tools/npusim/model/contexts.h"
#include "tools/npusim/model/tokens.h"

namespace npud::sim {
namespace {

// How often a long wait looks for deaths, recoveries and changed settings.
constexpr Nanos kPollInterval = 10 * kMillisecond;

// What the device makes of a job's commands.
struct Plan {
  int error = 0;
  uint64_t sequence = 0;
  size_t commands = 0;  // That start. The last of them may fail or hang.
  bool fails = false;
  bool hangs = false;
  std::optional<uint32_t> spent_epoch;
};

Plan Schedule(Device& device, Context& context,
              std::span<const Command> commands,
              std::optional<uint32_t> spent_epoch) {
  Settings& settings = device.settings;
  if (context.poisoned) return {ENOENT};
  if (settings.wedged || settings.failing_submits.Strikes()) return {EIO};
  Plan plan{.spent_epoch = spent_epoch};
  if (commands.empty()) return plan;
  Nanos cost = 0;
  while (plan.commands < commands.size() && !plan.fails && !plan.hangs) {
    const Command& command = commands[plan.commands];
    // The commands of a chain share one trip through the mailbox.
    cost += settings.dispatch / (plan.commands++ == 0 ? 1 : 4);
    cost += DmaTime(command, settings);
    plan.fails = command.fails || settings.failing_runs.Strikes();
    plan.hangs =
        command.hangs || (!plan.fails && settings.hanging_runs.Strikes());
    if (command.design.function == Function::kOneShot) {
      plan.hangs |=
          std::exchange(plan.spent_epoch, context.epoch) == context.epoch;
    }
  }
  plan.sequence =
      Submit(device, context, plan.hangs ? kForever : cost, plan.commands);
  return plan;
}

}  // namespace

int Queue::Submit(const Packet& packet) {
  Pending job{packet};
  for (const Packet& part : packet.Commands(*buffers_)) {
    auto command = Decode(part, shared_.identity(), units_, *buffers_);
    if (!command) {
      job.commands.clear();
      break;
    }
    if (!job.first) job.first = part;
    job.commands.push_back(*std::move(command));
  }
  const Plan plan = shared_.Update([&](Device& device) -> Plan {
    if (!Connected(device, file_)) return {ENODEV};
    Context* context = device.Find(file_, context_);
    if (context == nullptr) return {EINVAL};
    return Schedule(device, *context, job.commands, spent_epoch_);
  });
  if (plan.error != 0) return plan.error;
  spent_epoch_ = plan.spent_epoch;
  job.commands.resize(plan.commands);
  if (!job.commands.empty()) {
    job.sequence = plan.sequence;
    job.commands.back().fails = plan.fails;
    job.commands.back().hangs = plan.hangs;
  }
  job.packet.SetState(Packet::kNew);
  jobs_.push_back(std::move(job));
  next_reaping_ = std::max(next_reaping_, Now() + kPollInterval / 2);
  return 0;
}

void Queue::MoveData(Lock& lock, Pending& job, uint32_t epoch) {
  if (std::exchange(state_epoch_, epoch) != epoch) state_.clear();
  moving_ = true;
  lock.unlock();
  uint64_t strays = 0;
  size_t ran = 0;
  for (Command& command : job.commands) {
    ++ran;
    if (command.fails) break;
    const DmaResult result =
        RunDma(command, state_, std::as_bytes(std::span(&shared_, 1)));
    strays += result.strays;
    command.fails = result.faulted;
    if (command.fails) break;
  }
  if (strays > 0) {
    shared_.Update(
        [&](Device& device) { device.counters.stray_accesses += strays; });
  }
  lock.lock();
  job.commands.resize(ran);
  job.moved = true;
  moving_ = false;
  changed_.Notify();
}

void Queue::Report(Pending& job, Outcome outcome) {
  if (outcome == Outcome::kFinished && !job.commands.back().fails) {
    job.packet.SetState(Packet::kCompleted);
    return;
  }
  Packet::State state = outcome == Outcome::kFinished   ? Packet::kError
                        : outcome == Outcome::kTimedOut ? Packet::kTimeout
                                                        : Packet::kAbort;
  const Identity& identity = shared_.identity();
  const bool chain = job.packet.opcode() == Packet::kChain;
  if (identity.driver == Driver::kMainlineOld && state != Packet::kError) {
    if (!chain) return;  // It stays new for ever.
    state = Packet::kAbort;
  }
  if (chain) {
    const bool blamed = job.moved && state != Packet::kAbort;
    job.packet.SetFailedIndex(blamed ? job.commands.size() - 1 : 0);
  }
  if (identity.driver == Driver::kStaging ||
      identity.driver == Driver::kOutOfTree) {
    job.first->Scribble(state == Packet::kTimeout && !identity.is_npu1());
  }
  job.packet.SetState(state);
}

Queue::Alarm Queue::Serve(Lock& lock, int fd) {
  while (!jobs_.empty()) {
    if (moving_) return {Now() + kPollInterval};
    Pending& job = jobs_.front();
    if (job.sequence) {
      if (Now() >= next_reaping_ && FileToken(fd) == file_) {
        Reap(shared_, fd);
        next_reaping_ = Now() + kPollInterval / 2;
      }
      const auto [progress, spin] = shared_.Update([&](Device& device) {
        Context* context = device.Find(file_, context_);
        return std::pair(context != nullptr
                             ? Look(device, *context, *job.sequence)
                             : Progress{Outcome::kAborted},
                         device.settings.spin);
      });
      if (progress.started && !job.moved) {
        MoveData(lock, job, progress.epoch);
        continue;
      }
      if (progress.outcome == Outcome::kPending) {
        const Nanos poll = Now() + kPollInterval;
        if (progress.next_change > poll + spin) return {poll};
        // Only the end needs precision.
        return {progress.next_change, progress.started ? spin : 0};
      }
      Report(job, progress.outcome);
    }
    jobs_.pop_front();
    ++reported_;
    changed_.Notify();
  }
  return {};
}

int Queue::Await(Lock& lock, int fd, uint64_t count, Nanos deadline) {
  int error = 0;
  ++waiters_;
  while (reported_ < count && error == 0) {
    Alarm alarm = Serve(lock, fd);
    if (reported_ >= count) break;
    // Also wakes up for jobs that another thread has yet to submit.
    if (alarm.time == kNever) alarm.time = Now() + kMillisecond;
    if (deadline < alarm.time) alarm = {deadline};
    if (Now() >= deadline) {
      error = ETIME;
    } else if (!changed_.WaitUntil(lock, alarm.time, alarm.spin)) {
      error = EINTR;
    }
  }
  --waiters_;
  return error;
}

void Queue::Disown() {
  reported_ += jobs_.size();
  jobs_.clear();
  moving_ = false;
  waiters_ = 0;
}

}  // namespace npud::sim
