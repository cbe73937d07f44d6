#include "daemon/telemetry/event_feed.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"

namespace npud::daemon {
namespace {

// A page is made under the loop's lock, so this bounds how long others wait.
constexpr int kPageEvents = 256;
constexpr int kMaxFollowersPerUser = 64;
// Followers get events in batches, away from the job that caused them.
constexpr absl::Duration kBatchTime = absl::Milliseconds(20);

}  // namespace

EventFeed::EventFeed(EventLoop& loop, EventLog& log, uint64_t npud_start,
                     bool simulated)
    : loop_(loop), log_(log), npud_start_(npud_start), simulated_(simulated) {
  log.AddSink([this](const Event&) {
    if (followers_.empty() || std::exchange(waking_, true)) return;
    wake_ = loop_.After(kBatchTime, [this] { Wake(); });
  });
}

EventStamp EventFeed::Stamp() const {
  return {npud_start_, simulated_, absl::Now() - loop_.Now()};
}

std::shared_ptr<void> EventFeed::Read(const v1::ReadEventsRequest& request,
                                      const Viewer& viewer, Reply reply) {
  if (!request.wait() || request.after() < log_.last_sequence()) {
    reply(Page(request, viewer));
    return nullptr;
  }
  std::erase_if(followers_, [](const auto& f) { return f.expired(); });
  if (std::ranges::count(followers_, viewer.owner.user(), [](const auto& f) {
        return f.lock()->viewer.owner.user();
      }) >= kMaxFollowersPerUser) {
    reply(absl::ResourceExhaustedError(
        absl::StrCat("this user follows the events ", kMaxFollowersPerUser,
                     " times already; stop one")));
    return nullptr;
  }
  auto follower =
      std::make_shared<Follower>(Follower{request, viewer, std::move(reply)});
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
  const EventStamp stamp = Stamp();
  uint64_t after = request.after();
  if (request.has_last()) {
    uint32_t wanted = request.last();
    log_.ReadBack([&](const Event& event) {
      if (wanted == 0) after = std::max(after, event.sequence);
      if (event.sequence <= after) return false;
      wanted -= Matches(event, stamp, request, viewer) ? 1 : 0;
      return true;
    });
  }
  v1::ReadEventsResponse page;
  page.set_cursor(after);
  page.set_npud_start(npud_start_);
  uint64_t seen = 0;
  log_.Read(after, [&](const Event& event) {
    if (page.events_size() == kPageEvents) {
      page.set_more(true);
      return false;
    }
    ++seen;
    page.set_cursor(event.sequence);
    if (Matches(event, stamp, request, viewer)) {
      Redact(viewer, *page.add_events() = ToMessage(event, stamp));
    }
    return true;
  });
  if (!request.has_last()) page.set_missed(page.cursor() - after - seen);
  return page;
}

}  // namespace npud::daemon
