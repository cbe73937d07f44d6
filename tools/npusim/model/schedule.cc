#include "tools/npusim/model/schedule.h"

#include <algorithm>

namespace npud::sim {
namespace {

Job& Oldest(Context& context) { return context.job(context.finished); }

bool Running(Context& context) {
  return context.busy() && Oldest(context).starts != kNever;
}

Nanos WatchdogFires(const Device& device, const Job& job) {
  if (device.settings.watchdog == 0) return kNever;
  // The mainline drivers time each command. The others look for any progress.
  const Driver driver = device.identity.driver;
  const bool device_wide =
      driver == Driver::kStaging || driver == Driver::kOutOfTree;
  return std::max(job.starts, device_wide ? device.last_progress : 0) +
         device.settings.watchdog;
}

// When a running job leaves the array, for better or worse.
Nanos Leaves(const Device& device, const Job& job) {
  return std::min(job.ends, WatchdogFires(device, job));
}

void Start(Device& device, Context& context) {
  Partition& partition = device.partitions[context.first_column];
  const bool switches =
      partition.last_context != 0 && partition.last_context != context.id;
  partition.last_context = context.id;
  Job& job = Oldest(context);
  job.starts = std::max(job.ready, partition.free_since);
  job.ends = job.starts + job.cost + (switches ? context.switch_cost : 0);
  job.epoch = context.epoch;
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
  Oldest(context).outcome = outcome;
  ++context.finished;
  context.errors += outcome != Outcome::kFinished;
  context.last_used = device.last_progress = device.now;
  device.last_activity = std::max(device.last_activity, device.now);
}

void Recover(Device& device, Context& culprit) {
  ++device.counters.timeouts;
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
  const bool suspends =
      !device.suspended &&
      Expired(device, device.last_activity, device.settings.autosuspend) &&
      std::ranges::none_of(device.contexts(), &Context::busy);
  if (suspends) {
    device.suspended = true;
    device.partitions = {};
    ++device.counters.suspends;
  }
  for (Context& context : device.contexts()) {
    if (context.swapped_in && !context.busy() &&
        (suspends ||
         Expired(device, context.last_used, device.settings.swap_out))) {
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
        running = Leaves(device, other);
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
      if (Running(context) && Leaves(device, Oldest(context)) < when) {
        next = &context;
        when = Leaves(device, Oldest(context));
      }
    }
    if (when > now) break;
    device.now = std::max(device.now, when);
    if (when == Oldest(*next).ends) {
      EndOldest(device, *next, Outcome::kFinished);
    } else {
      Recover(device, *next);
    }
  }
  device.now = std::max(device.now, now);
  LoseIdleState(device);
}

Nanos Wake(Device& device) {
  if (device.suspended) device.awake_at = device.now + device.settings.resume;
  device.suspended = false;
  const Nanos awake = std::max(device.now, device.awake_at);
  device.last_activity = std::max(device.last_activity, awake);
  return awake;
}

uint64_t Submit(Device& device, Context& context, Nanos cost,
                uint32_t commands) {
  context.job(context.submitted) = {.ticket = ++device.last_ticket,
                                    .ready = Wake(device),
                                    .cost = std::min(cost, kForever),
                                    .starts = kNever,
                                    .ends = kNever,
                                    .commands = commands};
  context.swapped_in = true;
  device.last_progress = device.now;
  return context.submitted++;
}

Progress Look(Device& device, Context& context, uint64_t sequence) {
  const Job& job = context.job(sequence);
  Progress progress{job.outcome, job.starts <= device.now, job.epoch};
  if (job.outcome != Outcome::kPending) return progress;
  if (job.starts == kNever) {
    progress.next_change = EarliestStart(device, context, job);
  } else {
    progress.next_change = progress.started ? Leaves(device, job) : job.starts;
  }
  return progress;
}

void Reset(Device& device, Context& context, Outcome oldest) {
  for (Outcome outcome = oldest; context.busy(); outcome = Outcome::kAborted) {
    EndOldest(device, context, outcome);
  }
  ++context.epoch;
}

}  // namespace npud::sim
