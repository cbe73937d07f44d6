#include "tools/npusim/driver/queue.h"

#include <algorithm>
#include <cerrno>
#include <span>
#include <utility>

#include "tools/npusim/array/dma.h"
#include "tools/npusim/driver/pages.h"
#include "tools/npusim/model/contexts.h"
#include "tools/npusim/model/tokens.h"

namespace npud::sim {
namespace {

// How often a long wait looks for deaths, recoveries and changed settings.
constexpr Nanos kPollInterval = 10 * kMillisecond;

}  // namespace

Reply Queue::Submit(const Packet& packet) {
  const Identity& identity = shared_.identity();
  if (units_.empty() && !identity.family().modern) return {EINVAL};
  Pending job{packet};
  const std::vector<Packet> parts = packet.Parts(*buffers_);
  if (!parts.empty()) job.first = parts.front();
  for (const Order& order : packet.Orders(parts, identity)) {
    job.commands.push_back(
        Decode(order, identity.generation, units_, *buffers_));
  }
  Plan plan = shared_.Update([&](Device& device) -> Plan {
    Context* context = device.Find(file_, context_);
    if (context == nullptr) {
      return {.reply = {Connected(device, file_) ? EINVAL : ENODEV},
              .outlook = outlook_};
    }
    return Schedule(device, *context, job.commands, outlook_);
  });
  if (plan.reply.error != 0) return plan.reply;
  outlook_ = plan.outlook;
  job.courses = std::move(plan.courses);
  if (!job.courses.empty()) job.sequence = plan.sequence;
  job.packet.SetState(Packet::kNew);
  jobs_.push_back(std::move(job));
  next_reaping_ = std::max(next_reaping_, Now() + kPollInterval / 2);
  return plan.reply;
}

void Queue::MoveData(Lock& lock, Pending& job) {
  moving_ = true;
  lock.unlock();
  // A stray transfer reaches any page of the process but the device's own.
  const Translator translate = [this](uint64_t address, bool write) {
    const uint64_t offset = address - reinterpret_cast<uintptr_t>(&shared_);
    return offset >= RoundUp(sizeof(shared_), kPageSize) &&
                   PageAllows(address, write)
               ? reinterpret_cast<char*>(address)
               : nullptr;
  };
  uint64_t strays = 0;
  size_t ran = 0;
  for (Course& course : job.courses) {
    const DmaResult result =
        RunDma(job.commands[ran++], course, tile_memory_, translate);
    strays += result.strays;
    if (result.faulted) course.end = Course::End::kFails;
    if (course.end == Course::End::kFails) break;
  }
  if (strays > 0) {
    shared_.Update(
        [&](Device& device) { device.counters.stray_accesses += strays; });
  }
  lock.lock();
  job.courses.resize(ran);
  job.moved = true;
  moving_ = false;
  changed_.Notify();
}

void Queue::Report(Pending& job, Outcome outcome) {
  if (outcome == Outcome::kFinished &&
      job.courses.back().end != Course::End::kFails) {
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
    // Only a health report says where a chain hung.
    const bool known =
        state == Packet::kError ||
        (state == Packet::kTimeout && job.moved && identity.reports_health());
    job.packet.SetFailedIndex(known ? job.courses.size() - 1 : 0);
  }
  if (identity.family().reports_health) {
    job.first->Scribble(state == Packet::kTimeout && identity.reports_health());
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
      if (progress.moves && !job.moved) {
        MoveData(lock, job);
        continue;
      }
      if (progress.outcome == Outcome::kPending) {
        const Nanos poll = Now() + kPollInterval;
        if (progress.next_change > poll + spin) return {poll};
        // Only the end needs precision.
        return {progress.next_change, progress.moves ? spin : 0};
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
