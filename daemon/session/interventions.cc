#include "daemon/session/interventions.h"

#include <algorithm>
#include <memory>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "common/loop/event_loop.h"
#include "common/os/process.h"

namespace npud::daemon {
namespace {

absl::Status NotYours(const std::string& what) {
  return absl::PermissionDeniedError(absl::StrCat(
      what,
      " is another user's; only root and members of npud's --admin-group may "
      "do this"));
}

// Whether the request names this owner's work as a whole.
bool Names(const v1::CancelRequest& request, const Owner& owner) {
  return (request.has_uid() && request.uid() == owner.uid) ||
         (request.pid() != 0 &&
          request.pid() == static_cast<uint32_t>(owner.pid));
}

}  // namespace

absl::StatusOr<v1::CancelResponse> Interventions::Cancel(
    const v1::CancelRequest& untrusted, const Viewer& viewer) {
  if (untrusted.target_case() == v1::CancelRequest::TARGET_NOT_SET) {
    return absl::InvalidArgumentError("name a job, a process or a user");
  }
  const std::string what =
      untrusted.has_job() ? absl::StrCat("job ", untrusted.job()) : "that work";
  if (untrusted.has_uid() &&
      !viewer.Oversees({untrusted.uid(), viewer.owner.container})) {
    return NotYours(what);
  }
  // Only the queue, which anyone can see, tells that it is another user's.
  bool found = false;
  std::vector<core::TicketId> gated;
  for (const core::Waiter& waiter : arbiter_.scheduler().queue()) {
    const core::Request& request = waiter.request;
    const Origin& origin = request.origin;
    if (!Names(untrusted, *origin.owner) &&
        (origin.job == 0 || origin.job != untrusted.job())) {
      continue;
    }
    if (!viewer.Oversees(origin.owner->user())) {
      // The same uid in another container is not meant.
      if (untrusted.has_uid()) continue;
      return NotYours(what);
    }
    found = true;
    if (request.kind == core::Kind::kGated ||
        request.kind == core::Kind::kReservation) {
      gated.push_back(request.ticket);
    }
  }
  uint64_t cancelled = 0;
  for (const core::TicketId ticket : gated)
    cancelled += arbiter_.Cancel(ticket);
  const JobEnd cause = Cancelled(absl::CancelledError(
      absl::StrCat("cancelled by uid ", viewer.owner.uid,
                   " with `npuctl cancel`; the job did not run")));
  for_each_session_([&](Session& session) {
    JobQueue* jobs = session.jobs();
    if (jobs == nullptr || !viewer.Oversees(session.user())) return;
    const size_t before = jobs->size();
    found |= jobs->contains(untrusted.job());
    jobs->EndUnstarted(untrusted.job(), cause);
    if (Names(untrusted, session.owner())) jobs->EndAllUnstarted(cause);
    cancelled += before - jobs->size();
  });
  if (cancelled > 0) {
    Record(viewer, "cancel", cancelled, untrusted.job());
  } else if (untrusted.has_job() && found) {
    return absl::FailedPreconditionError(absl::StrCat(
        what,
        " has started, and the NPU cannot be interrupted; it ends at its run "
        "timeout, or with its process"));
  } else if (untrusted.has_job()) {
    return absl::NotFoundError(absl::StrCat(
        what, " is not waiting; `npuctl status` lists those that are"));
  }
  v1::CancelResponse response;
  response.set_cancelled(cancelled);
  return response;
}

absl::StatusOr<v1::KillResponse> Interventions::Kill(
    const v1::KillRequest& untrusted, const Viewer& viewer) {
  const std::string what = absl::StrCat("job ", untrusted.job());
  const auto& holds = arbiter_.holds().all();
  const auto hold = std::ranges::find_if(holds, [&](const auto& entry) {
    return entry.second.holding() && entry.second.origin.job == untrusted.job();
  });
  if (hold == holds.end()) {
    return absl::NotFoundError(absl::StrCat(
        what,
        " holds nothing; `npuctl top` lists the holders, and `npuctl "
        "cancel` ends a wait"));
  }
  Holder& holder = *arbiter_.FindHolder(hold->first);
  if (!viewer.Oversees(holder.owner().user())) return NotYours(what);
  v1::KillResponse response;
  // npud does not follow a library client's process, whose pid may be stale.
  if (const pid_t pid = holder.owner().pid;
      !hold->second.now.ending && hold->second.kind != core::Kind::kPinned) {
    if (const std::optional<ProcessStat> stat = ReadProcessStat(pid)) {
      response.set_pid(pid);
      response.set_start_time(stat->start_time);
    }
  }
  Record(viewer, "kill", /*count=*/1, untrusted.job());
  holder.End({.killed = true,
              .text = absl::StrCat("ended by uid ", viewer.owner.uid,
                                   " with `npuctl kill`")});
  return response;
}

absl::StatusOr<v1::EvictContextsResponse> Interventions::Evict(
    const v1::EvictContextsRequest& untrusted, const Viewer& viewer) {
  if (!untrusted.has_context() && !untrusted.all()) {
    return absl::InvalidArgumentError("name a context, or ask for all");
  }
  const std::string what = absl::StrCat("context ", untrusted.context());
  v1::EvictContextsResponse response;
  for (const auto& [id, slot] : arbiter_.scheduler().ledger().slots) {
    const Holder& holder = *arbiter_.FindHolder(slot.holder);
    const bool allowed = viewer.Oversees(holder.owner().user());
    if (untrusted.all() ? !allowed || slot.kind != core::Kind::kCached
                        : id != core::SlotId{untrusted.context()}) {
      continue;
    }
    if (!allowed) return NotYours(what);
    if (slot.ending() && !untrusted.all()) {
      return absl::FailedPreconditionError(
          absl::StrCat(what,
                       " is a dead process's, and goes when its run has ended; "
                       "wait for that"));
    }
    if (slot.kind == core::Kind::kGated) {
      return absl::FailedPreconditionError(absl::StrCat(
          what, " belongs to a gated program, which alone can destroy it; to ",
          "free it, end pid ", holder.process(), " with `npuctl kill ",
          slot.origin.job, "`"));
    }
    response.add_contexts(static_cast<uint64_t>(id));
  }
  for (const uint64_t id : response.contexts()) {
    Record(viewer, "evict", /*count=*/0, /*job=*/0, id);
    arbiter_.Evict(core::SlotId{id}, core::Eviction::kRequested);
  }
  if (untrusted.all() || !response.contexts().empty()) return response;
  return absl::NotFoundError(
      absl::StrCat("there is no ", what, "; `npuctl status` lists them"));
}

absl::Status Interventions::Administer(const Viewer& viewer, const char* kind) {
  if (viewer.confined) {
    return absl::PermissionDeniedError(
        "nobody administers npud from a container or a sandbox; do this where "
        "npud runs");
  }
  if (!viewer.administrator) {
    return absl::PermissionDeniedError(
        "only root and members of npud's --admin-group may do this; use sudo");
  }
  Record(viewer, kind);
  return absl::OkStatus();
}

void Interventions::Record(const Viewer& viewer, const char* kind,
                           uint64_t count, uint64_t job, uint64_t context) {
  const absl::Time now = machine_.loop.Now();
  machine_.events.Record(
      {.type = EventType::kAdmin,
       .start = now,
       .end = now,
       .origin = {job, std::make_shared<const Owner>(viewer.owner)},
       .kind = kind,
       .context = context,
       .count = count});
}

}  // namespace npud::daemon
