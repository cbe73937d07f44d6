#include "tools/npuctl/status/top.h"

#include <algorithm>
#include <memory>
#include <optional>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/time/clock.h"
#include "common/base/exit_code.h"
#include "common/base/status_macros.h"
#include "common/base/units.h"
#include "common/os/stopping_file.h"
#include "common/os/unix_socket.h"
#include "tools/npuctl/common/daemon_link.h"
#include "tools/npuctl/common/json.h"
#include "tools/npuctl/common/terminal.h"
#include "tools/npuctl/status/full_screen.h"
#include "tools/npuctl/status/top_picture.h"

namespace npud {
namespace {

using npuctl::DaemonLink;
using npuctl::FullScreen;
using npuctl::Snapshot;

constexpr uint32_t kFailuresShown = 5;
constexpr absl::Duration kShortestInterval = absl::Milliseconds(50);
// Keys are not read during a call.
constexpr absl::Duration kPatience = absl::Seconds(2);

// Leaves an idle NPU asleep.
absl::StatusOr<Snapshot> Take(DaemonLink& link) {
  Snapshot snapshot;
  NPUD_ASSIGN_OR_RETURN(snapshot.status, link.Status(/*cached=*/true));
  snapshot.time = absl::Now();
  // Its queue is then empty, because the waiters wait for the next npud.
  if (IsStopping(DaemonSocketPath())) {
    v1::Device& device = *snapshot.status.mutable_device();
    device.set_state("stopping");
    device.set_diagnosis(kStopping);
  }
  v1::ReadEventsRequest request;
  request.set_failures_only(true);
  request.set_last(kFailuresShown);
  NPUD_ASSIGN_OR_RETURN(snapshot.failures, link.ReadEvents(request));
  return snapshot;
}

absl::StatusOr<std::string> OnePicture(bool json) {
  NPUD_ASSIGN_OR_RETURN(const auto link, DaemonLink::Open());
  NPUD_ASSIGN_OR_RETURN(const Snapshot snapshot, Take(*link));
  if (json) {
    return absl::StrCat("{\"status\": ", npuctl::ToJsonLine(snapshot.status),
                        ",\n\"failures\": ",
                        npuctl::ToJsonList(snapshot.failures.events()), "}\n");
  }
  return absl::StrJoin(npuctl::Picture(snapshot, nullptr, std::nullopt), "\n") +
         "\n";
}

// Connects again if need be, so that it outlasts a restart.
absl::StatusOr<Snapshot> Refresh(std::unique_ptr<DaemonLink>& link) {
  if (link == nullptr) {
    NPUD_ASSIGN_OR_RETURN(link, DaemonLink::Open(kPatience));
  }
  absl::StatusOr<Snapshot> snapshot = Take(*link);
  if (!snapshot.ok()) link = nullptr;
  return snapshot;
}

absl::Status Watch(absl::Duration interval) {
  // First, so that gRPC's threads inherit its blocked signals.
  NPUD_ASSIGN_OR_RETURN(const auto screen, FullScreen::Open());
  NPUD_ASSIGN_OR_RETURN(auto link, DaemonLink::Open(kPatience));
  std::optional<Snapshot> earlier;
  while (true) {
    const absl::StatusOr<Snapshot> now = Refresh(link);
    const absl::Time next = absl::Now() + interval;
    FullScreen::Wake wake{};
    do {
      screen->Draw(now.ok()
                       ? npuctl::Picture(*now, earlier ? &*earlier : nullptr,
                                         screen->size())
                       : npuctl::Apology(now.status(), screen->size()));
      wake = screen->Wait(next);
    } while (wake == FullScreen::Wake::kRedraw);
    if (wake == FullScreen::Wake::kQuit) return absl::OkStatus();
    earlier = now.ok() ? std::optional(*now) : std::nullopt;
  }
}

}  // namespace

int ShowTop(const TopOptions& options) {
  const auto interval =
      npuctl::ForFlag("--interval", ParseTime(options.interval));
  if (!interval.ok()) return npuctl::Fail(interval.status());
  if (options.once || options.json || !FullScreen::Possible()) {
    const absl::StatusOr<std::string> text = OnePicture(options.json);
    return text.ok() ? npuctl::Print(*text) : npuctl::Fail(text.status());
  }
  const absl::Status status = Watch(std::max(*interval, kShortestInterval));
  return status.ok() ? kExitOk : npuctl::Fail(status);
}

}  // namespace npud
