#include "client/gate/sync_object.h"

#include <cstdint>
#include <span>

#include "client/gate/creation.h"
#include "client/gate/system.h"
#include "client/gate/table.h"
#include "client/gate/tally.h"
#include "common/amdxdna/sync.h"

namespace npud::gate {
namespace {

template <typename T>
uint64_t AddressOf(const T& value) {
  return reinterpret_cast<uintptr_t>(&value);
}

std::optional<int> Share(int fd, std::span<const uint32_t> syncs) {
  for (const uint32_t sync : syncs) {
    Use use(fd, By::kSync, sync);
    if (!use || use->sync_shared) continue;
    if (const int error = MakeReady(use, /*firm=*/true)) return error;
    if (!use) continue;
    const Table table;
    use->sync_shared = true;
    CatchUp(*use);
  }
  return std::nullopt;
}

template <typename T>
std::optional<int> ShareArray(const Call& call) {
  Argument<T> array(call);
  if (array->handles == 0) return std::nullopt;
  return Share(call.fd, {reinterpret_cast<const uint32_t*>(array->handles),
                         array->count_handles});
}

}  // namespace

std::optional<int> OnTimelineWait(const Call& call) {
  Argument<amdxdna::TimelineWait> wait(call);
  if (wait->count_handles != 1 || wait->handles == 0 || wait->points == 0)
    return ShareArray<amdxdna::TimelineWait>(call);
  const uint32_t sync = *reinterpret_cast<const uint32_t*>(wait->handles);
  const uint64_t point = *reinterpret_cast<const uint64_t*>(wait->points);
  Use use(call.fd, By::kSync, sync);
  if (!use || use->sync_shared) return std::nullopt;
  const uint64_t submitted = use->out() ? 0 : use->submitted.load();
  const uint64_t base = use->base;
  if (point >= base + submitted) {
    // Only the driver can wait for a command that is yet to come.
    use.Drop();
    return Share(call.fd, {&sync, 1});
  }
  // Point 0 also means the latest.
  if (point < base && (point != 0 || submitted == 0)) return 0;
  const uint64_t real_point = point == 0 ? 0 : point - base;
  wait->handles = AddressOf(use->real.sync);
  wait->points = AddressOf(real_point);
  const int error = wait.Send(call.fd);
  // Other flags ask for less than the end of the command.
  if (error == 0 && (wait->flags & ~amdxdna::kWaitForEnd) == 0 &&
      RaiseTo(use->finished, real_point + 1)) {
    NoteEnd(call.fd, *use, base + real_point);
  }
  return error;
}

// XRT does this before it destroys the context.
std::optional<int> OnSyncobjDestroy(const Call& call) {
  Argument<amdxdna::DrmHandle> sync(call);
  const Table table;
  Context* context = table.Find(call.fd, By::kSync, sync->handle);
  if (context == nullptr || sync->pad != 0) return std::nullopt;
  if (context->inherited) return 0;
  context->sync = 0;
  // The gate needs the real one to know when the context is idle.
  return context->real.sync == sync->handle ? std::optional(0) : std::nullopt;
}

std::optional<int> OnOtherSyncCall(const Call& call) {
  switch (_IOC_NR(call.request)) {
    case _IOC_NR(amdxdna::kIoctlSyncobjWait):
      return ShareArray<amdxdna::SyncWait>(call);
    case _IOC_NR(amdxdna::kIoctlSyncobjReset):
    case _IOC_NR(amdxdna::kIoctlSyncobjSignal):
      return ShareArray<amdxdna::SyncArray>(call);
    case _IOC_NR(amdxdna::kIoctlTimelineQuery):
    case _IOC_NR(amdxdna::kIoctlTimelineSignal):
      return ShareArray<amdxdna::TimelineArray>(call);
    case _IOC_NR(amdxdna::kIoctlSyncobjTransfer): {
      Argument<amdxdna::SyncTransfer> transfer(call);
      const uint32_t both[] = {transfer->src_handle, transfer->dst_handle};
      return Share(call.fd, both);
    }
    case _IOC_NR(amdxdna::kIoctlSyncobjExport):
    case _IOC_NR(amdxdna::kIoctlSyncobjEventfd):
      return Share(call.fd, {&Argument<amdxdna::DrmHandle>(call)->handle, 1});
    default:
      return std::nullopt;
  }
}

int ShareDependencies(int fd, const amdxdna::ExecCmd& submit) {
  const auto one = static_cast<uint32_t>(submit.cmd_handles);
  if (submit.type == amdxdna::kSubmitSignal)
    return Share(fd, {&one, 1}).value_or(0);
  if (submit.type != amdxdna::kSubmitDependency || submit.cmd_handles == 0)
    return 0;
  return Share(fd, {reinterpret_cast<const uint32_t*>(submit.cmd_handles),
                    submit.cmd_count})
      .value_or(0);
}

void CatchUp(Context& context) {
  const uint32_t sync = context.sync;
  if (sync == 0 || sync == context.real.sync) return;
  const uint64_t base = context.base;
  if (const uint64_t over = base + context.finished;
      context.sync_points < over) {
    const uint64_t point = over - 1;
    amdxdna::TimelineArray signal = {.handles = AddressOf(sync),
                                     .points = AddressOf(point),
                                     .count_handles = 1};
    CallDriver(context.fd, amdxdna::kIoctlTimelineSignal, &signal);
    context.sync_points = over;
  }
  for (; context.sync_points < base + context.submitted;
       ++context.sync_points) {
    amdxdna::SyncTransfer transfer = {.src_handle = context.real.sync,
                                      .dst_handle = sync,
                                      .src_point = context.sync_points - base,
                                      .dst_point = context.sync_points};
    CallDriver(context.fd, amdxdna::kIoctlSyncobjTransfer, &transfer);
  }
}

}  // namespace npud::gate
