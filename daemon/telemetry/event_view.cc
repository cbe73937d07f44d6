#include "daemon/telemetry/event_view.h"

#include <algorithm>
#include <utility>

#include "absl/strings/match.h"

namespace npud::daemon {
namespace {

constexpr size_t kMaxLabelBytes = 4096;

uint64_t Nanoseconds(absl::Duration time) {
  return std::max<int64_t>(0, absl::ToInt64Nanoseconds(time));
}

void AddFacts(const CommandFacts& facts, v1::Event& out) {
  out.set_held_ns(Nanoseconds(facts.held));
  out.set_slot_ns(Nanoseconds(facts.slot_time));
  out.set_kept_waiting_ns(Nanoseconds(facts.kept_waiting));
  out.set_peak_contexts(facts.peak_contexts);
  out.set_submissions(facts.submissions);
  out.set_outsiders(facts.outsiders);
  out.set_part_of(facts.part_of);
  out.set_continued(facts.continued);
  out.set_hung_runs(facts.hung_runs);
  if (const Owner* blocker = facts.blocker.owner.get()) {
    out.set_blocker_job(facts.blocker.job);
    out.set_blocker_uid(blocker->uid);
    out.set_blocker_label(blocker->label);
    out.set_blocker_container(blocker->container);
  }
}

}  // namespace

absl::Status CheckFilters(const v1::ReadEventsRequest& untrusted) {
  if (untrusted.label().size() <= kMaxLabelBytes) return absl::OkStatus();
  return absl::InvalidArgumentError("no label is that long; give a part");
}

bool Matches(const Event& event, const EventStamp& stamp,
             const v1::ReadEventsRequest& request, const Viewer& viewer) {
  const Owner* owner = event.origin.owner.get();
  return (!request.jobs_only() || event.is_work()) &&
         (!request.failures_only() ||
          (IsFailure(event.outcome) &&
           (!owner || viewer.Oversees(owner->user())))) &&
         (request.job() == 0 || request.job() == event.origin.job) &&
         (!request.has_uid() || (owner && owner->uid == request.uid())) &&
         (request.label().empty() ||
          (owner && absl::StrContains(owner->label, request.label()))) &&
         (request.since_us() == 0 ||
          std::cmp_greater_equal(
              absl::ToUnixMicros(event.end + stamp.to_wall_time),
              request.since_us()));
}

v1::Event ToMessage(const Event& event, const EventStamp& stamp) {
  v1::Event out;
  out.set_sequence(event.sequence);
  out.set_npud_start(stamp.npud_start);
  out.set_simulated(stamp.simulated);
  out.set_type(Name(event.type));
  out.set_start_us(absl::ToUnixMicros(event.start + stamp.to_wall_time));
  out.set_duration_ns(Nanoseconds(event.end - event.start));
  out.set_job(event.origin.job);
  out.set_context(event.context);
  out.set_kind(event.kind);
  out.set_reason(event.reason);
  out.set_count(event.count);
  out.set_swaps(event.swaps);
  out.set_queue_ns(Nanoseconds(event.queue));
  out.set_load_ns(Nanoseconds(event.load));
  out.set_sync_ns(Nanoseconds(event.sync));
  out.set_npu_ns(Nanoseconds(event.npu));
  out.set_power_mode(event.power_mode);
  out.set_outcome(Name(event.outcome));
  out.set_detail(event.detail);
  if (event.command != nullptr) AddFacts(*event.command, out);
  if (const Owner* owner = event.origin.owner.get()) {
    out.set_uid(owner->uid);
    out.set_pid(owner->pid);
    out.set_container(owner->container);
    out.set_label(owner->label);
    out.set_share_group(owner->share_group);
    out.set_design(event.design);
  }
  return out;
}

void Redact(const Viewer& viewer, v1::Event& event) {
  if (!event.has_uid()) return;
  const UserId user = {event.uid(), event.container()};
  if (user != viewer.owner.user()) event.clear_design();
  if (viewer.Oversees(user)) return;
  event.clear_outcome();
  event.clear_hung_runs();
  event.clear_detail();
  event.clear_share_group();
}

}  // namespace npud::daemon
