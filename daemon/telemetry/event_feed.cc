#include "daemon/telemetry/event_feed.h"

#include <algorithm>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"

namespace npud::daemon {
namespace {

// A page is made under the loop's lock, so this bounds how long others wait.
constexpr int kPageEvents = 256;
constexpr int kMaxFollowersPerUser = 64;
constexpr size_t kMaxLabelBytes = 4096;
// Followers get events in batches, away from the job that caused them.
constexpr absl::Duration kBatchTime = absl::Milliseconds(20);

bool IsOpenTo(const Event& event, const Viewer& viewer) {
  return event.origin.owner == nullptr ||
         viewer.Oversees(event.origin.owner->uid);
}

bool Matches(const Event& event, const v1::ReadEventsRequest& request,
             const Viewer& viewer) {
  const Owner* owner = event.origin.owner.get();
  return (!request.jobs_only() || event.is_work()) &&
         (!request.failures_only() ||
          (IsFailure(event.outcome) && IsOpenTo(event, viewer))) &&
         (request.job() == 0 || request.job() == event.origin.job) &&
         (!request.has_uid() || (owner && owner->uid == request.uid())) &&
         (request.label().empty() ||
          (owner && absl::StrContains(owner->label, request.label())));
}

uint64_t Nanoseconds(absl::Duration time) {
  return std::max<int64_t>(0, absl::ToInt64Nanoseconds(time));
}

void Fill(const Event& event, const Viewer& viewer, absl::Duration to_wall_time,
          v1::Event& out) {
  out.set_sequence(event.sequence);
  out.set_type(Name(event.type));
  out.set_start_us(absl::ToUnixMicros(event.start + to_wall_time));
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
  const bool open = IsOpenTo(event, viewer);
  if (const CommandFacts* facts = event.command.get()) {
    out.set_held_ns(Nanoseconds(facts->held));
    out.set_slot_ns(Nanoseconds(facts->slot_time));
    out.set_kept_waiting_ns(Nanoseconds(facts->kept_waiting));
    out.set_peak_contexts(facts->peak_contexts);
    out.set_submissions(facts->submissions);
    out.set_outsiders(facts->outsiders);
    out.set_part_of(facts->part_of);
    out.set_continued(facts->continued);
    if (open) out.set_hung_runs(facts->hung_runs);
    if (const Owner* blocker = facts->blocker.owner.get()) {
      out.set_blocker_job(facts->blocker.job);
      out.set_blocker_uid(blocker->uid);
      out.set_blocker_label(blocker->label);
    }
  }
  if (open) {
    out.set_outcome(Name(event.outcome));
    out.set_detail(event.detail);
  }
  const Owner* owner = event.origin.owner.get();
  if (owner == nullptr) return;
  out.set_uid(owner->uid);
  out.set_pid(owner->pid);
  out.set_label(owner->label);
  if (open) out.set_share_group(owner->share_group);
  if (owner->uid == viewer.owner.uid) out.set_design(event.design);
}

}  // namespace

EventFeed::EventFeed(EventLoop& loop, EventLog& log) : loop_(loop), log_(log) {
  log.AddSink([this](const Event&) {
    if (followers_.empty() || std::exchange(waking_, true)) return;
    wake_ = loop_.After(kBatchTime, [this] { Wake(); });
  });
}

std::shared_ptr<void> EventFeed::Read(const v1::ReadEventsRequest& untrusted,
                                      const Viewer& viewer, Reply reply) {
  if (untrusted.after() > log_.last_sequence()) {
    reply(absl::InvalidArgumentError(
        "the cursor is not from this npud; start again from 0"));
    return nullptr;
  }
  if (untrusted.label().size() > kMaxLabelBytes) {
    reply(absl::InvalidArgumentError("no label is that long; give a part"));
    return nullptr;
  }
  if (!untrusted.wait() || untrusted.after() < log_.last_sequence()) {
    reply(Page(untrusted, viewer));
    return nullptr;
  }
  std::erase_if(followers_, [](const auto& f) { return f.expired(); });
  if (std::ranges::count(followers_, viewer.owner.uid, [](const auto& f) {
        return f.lock()->viewer.owner.uid;
      }) >= kMaxFollowersPerUser) {
    reply(absl::ResourceExhaustedError(
        absl::StrCat("this user follows the events ", kMaxFollowersPerUser,
                     " times already; stop one")));
    return nullptr;
  }
  auto follower =
      std::make_shared<Follower>(Follower{untrusted, viewer, std::move(reply)});
  follower->request.DiscardUnknownFields();
  followers_.push_back(follower);
  return follower;
}

void EventFeed::Wake() {
  waking_ = false;
  for (const auto& weak : std::exchange(followers_, {})) {
    if (const auto follower = weak.lock()) {
      follower->reply(Page(follower->request, follower->viewer));
    }
  }
}

v1::ReadEventsResponse EventFeed::Page(const v1::ReadEventsRequest& request,
                                       const Viewer& viewer) const {
  uint64_t after = request.after();
  if (request.has_last()) {
    uint32_t wanted = request.last();
    log_.ReadBack([&](const Event& event) {
      if (wanted == 0) after = std::max(after, event.sequence);
      if (event.sequence <= after) return false;
      wanted -= Matches(event, request, viewer) ? 1 : 0;
      return true;
    });
  }
  v1::ReadEventsResponse page;
  page.set_cursor(after);
  const absl::Duration to_wall_time = absl::Now() - loop_.Now();
  uint64_t seen = 0;
  log_.Read(after, [&](const Event& event) {
    if (page.events_size() == kPageEvents) {
      page.set_more(true);
      return false;
    }
    ++seen;
    page.set_cursor(event.sequence);
    if (Matches(event, request, viewer)) {
      Fill(event, viewer, to_wall_time, *page.add_events());
    }
    return true;
  });
  if (!request.has_last()) page.set_missed(page.cursor() - after - seen);
  return page;
}

}  // namespace npud::daemon
