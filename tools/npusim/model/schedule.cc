#include "tools/npusim/model/schedule.h"

#include <algorithm>
#include <utility>

namespace npud::sim {
namespace {

Job& Oldest(Context& context) { return context.job(context.finished); }

bool Running(Context& context) {
  return context.busy() && Oldest(context).starts != kNever;
}

// When the watchdog resets a busy context, if nothing else happens.
Nanos WatchdogFires(const Device& device, Context& context) {
  const Nanos period = device.settings.watchdog;
  // It needs the mutex, which a destruction holds.
  if (period == 0 || context.aborts_at != 0) return kNever;
  const bool awaits_progress =
      device.identity.family().watchdog == Family::Watchdog::kAwaitsProgress;
  const Nanos progress = awaits_progress ? device.last_progress : 0;
  if (device.settings.context_timers) {
    // The timer starts over each time that it finds recent progress.
    const Nanos quiet = std::max<Nanos>(progress - context.timer_started, 0);
    return context.timer_started + (quiet + 2 * period - 1) / period * period;
  }
  if (!Running(context)) return kNever;
  return std::max(Oldest(context).starts, progress) + period;
}

// When a busy context's oldest job ends, for better or worse.
Nanos Leaves(const Device& device, Context& context) {
  return std::min({Oldest(context).ends, WatchdogFires(device, context),
                   context.aborts_at != 0 ? context.aborts_at : kNever});
}

void Start(Device& device, Context& context) {
  Partition& partition = device.partitions[context.first_column];
  const bool switches =
      partition.last_context != 0 && partition.last_context != context.id;
  partition.last_context = context.id;
  Job& job = Oldest(context);
  job.starts = std::max(job.ready, partition.free_since);
  job.ends = job.starts + job.cost + (switches ? context.switch_cost : 0);
  device.counters.runs += job.commands;
  device.counters.context_switches += switches;
}

// Each partition serves its jobs in the order of their tickets.
void StartJobs(Device& device) {
  std::array<Context*, std::tuple_size_v<decltype(device.partitions)>> first{};
  for (Context& context : device.contexts()) {
    Context*& best = first[context.first_column];
    if (context.busy() &&
        (best == nullptr || Oldest(context).ticket < Oldest(*best).ticket)) {
      best = &context;
    }
  }
  for (Context* context : first) {
    if (context != nullptr && !Running(*context)) Start(device, *context);
  }
}

void EndOldest(Device& device, Context& context, Outcome outcome) {
  if (Running(context)) {
    device.partitions[context.first_column].free_since = device.now;
  }
  Job& job = Oldest(context);
  job.outcome = outcome;
  job.moved = job.starts <= device.now - job.delay;
  ++context.finished;
  context.errors += outcome != Outcome::kFinished;
  context.busy_time += device.now - context.timer_started;
  context.last_used = context.timer_started = device.last_progress = device.now;
  device.last_activity = std::max(device.last_activity, device.now);
}

void Recover(Device& device, Context& culprit) {
  ++device.counters.timeouts;
  ++device.counters.kernel_errors;
  for (Context& context : device.contexts()) {
    if (&context == &culprit || device.settings.bystanders) {
      Reset(device, context, Outcome::kTimedOut);
    }
  }
}

bool Expired(const Device& device, Nanos since, Nanos limit) {
  return limit != 0 && device.now >= since + limit;
}

void LoseIdleState(Device& device) {
  // Older drivers stay awake while a file is open, for which a context stands.
  if (!device.suspended &&
      Expired(device, device.last_activity, device.settings.autosuspend) &&
      (device.identity.family().modern || device.context_count == 0) &&
      std::ranges::none_of(device.contexts(), &Context::busy)) {
    device.suspended = true;
    ++device.counters.suspends;
    PowerCycle(device);
  }
  for (Context& context : device.contexts()) {
    if (context.swapped_in && !context.busy() &&
        Expired(device, context.last_used, device.settings.swap_out)) {
      context.swapped_in = false;
      ++context.epoch;
    }
  }
}

// The earliest that a queued job can start.
Nanos EarliestStart(Device& device, const Context& own, const Job& job) {
  Nanos running = device.now;
  Nanos queued = 0;
  for (Context& context : device.contexts()) {
    if (context.first_column != own.first_column) continue;
    for (uint64_t i = context.finished; i < context.submitted; ++i) {
      const Job& other = context.job(i);
      if (other.starts != kNever) {
        running = Leaves(device, context);
      } else if (other.ticket < job.ticket) {
        queued +=
            other.cost + (i == context.finished ? context.switch_cost : 0);
      }
    }
  }
  return running + queued;
}

}  // namespace

void Advance(Device& device, Nanos now) {
  while (true) {
    StartJobs(device);
    Context* next = nullptr;
    Nanos when = kNever;
    for (Context& context : device.contexts()) {
      if (context.busy() && Leaves(device, context) < when) {
        next = &context;
        when = Leaves(device, context);
      }
    }
    if (when > now) break;
    device.now = std::max(device.now, when);
    if (when == Oldest(*next).ends) {
      EndOldest(device, *next, Outcome::kFinished);
    } else if (next->aborts_at != 0) {
      Reset(device, *next, Outcome::kAborted);
    } else {
      Recover(device, *next);
    }
  }
  device.now = std::max(device.now, now);
  ReleaseOrphans(device);
  LoseIdleState(device);
}

Nanos Wake(Device& device) {
  if (device.suspended) device.awake_at = device.now + device.settings.resume;
  device.suspended = false;
  const Nanos awake = std::max(device.now, device.awake_at);
  device.last_activity = std::max(device.last_activity, awake);
  return awake;
}

void TakeColumns(Device& device, Context& context) {
  uint32_t& last = device.partitions[context.first_column].last_submitter;
  if (std::exchange(last, context.id) != context.id) ++context.epoch;
}

uint64_t Submit(Device& device, Context& context, const Work& work) {
  context.job(context.submitted) = {
      .ticket = ++device.last_ticket,
      .ready = std::max(Wake(device), work.not_before),
      .cost = std::min(work.cost + work.delay, kForever),
      .delay = work.delay,
      .starts = kNever,
      .ends = kNever,
      .commands = work.commands};
  context.swapped_in = true;
  device.last_progress = device.now;
  if (!context.busy()) context.timer_started = device.now;
  return context.submitted++;
}

Progress Look(Device& device, Context& context, uint64_t sequence) {
  const Job& job = context.job(sequence);
  if (job.outcome != Outcome::kPending) return {job.outcome, job.moved};
  const bool moves = job.starts <= device.now - job.delay;
  Nanos next = Leaves(device, context);
  if (job.starts == kNever) {
    next = std::min(EarliestStart(device, context, job),
                    Running(context) ? kNever : next);
  } else if (!moves) {
    next = std::min(next, job.starts + job.delay);
  }
  return {Outcome::kPending, moves, next};
}

void Reset(Device& device, Context& context, Outcome oldest) {
  for (Outcome outcome = oldest; context.busy(); outcome = Outcome::kAborted) {
    EndOldest(device, context, outcome);
  }
  ++context.epoch;
}

Nanos EarliestIdle(Device& device, Context& context) {
  const Job& last = context.job(context.submitted - 1);
  return last.starts != kNever
             ? last.ends
             : EarliestStart(device, context, last) + last.cost;
}

void PowerCycle(Device& device) {
  for (Context& context : device.contexts()) {
    Reset(device, context, Outcome::kAborted);
    context.swapped_in = false;
  }
  device.partitions = {};
  device.settings.silent = false;
  device.channel_down = false;
}

void ReleaseOrphans(Device& device) {
  for (size_t i = 0; i < device.context_count; ++i) {
    const Context& candidate = device.context_storage[i];
    const auto shares_file = [file = candidate.file](const Context& other) {
      return other.file == file;
    };
    if (candidate.orphaned &&
        std::ranges::none_of(device.contexts(), [&](auto& other) {
          return shares_file(other) && other.busy();
        })) {
      device.context_count -=
          std::ranges::remove_if(device.contexts(), shares_file).size();
      --i;
    }
  }
}

}  // namespace npud::sim
