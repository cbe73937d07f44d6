#include "tools/npusim/driver/open_file.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <optional>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "tools/npusim/driver/attendant.h"
#include "tools/npusim/driver/pages.h"
#include "tools/npusim/driver/queries.h"
#include "tools/npusim/model/tokens.h"

namespace npud::sim {
namespace {

constexpr uint32_t kMaxUnits = 32;
constexpr uint32_t kMaxArguments = 4095;

// As the DRM core does, lets the caller's structure be shorter or longer.
template <typename T, typename Handler>
int WithArgument(unsigned long request, void* argument, Handler handler) {
  if (argument == nullptr) return EFAULT;
  const size_t size = std::min<size_t>(_IOC_SIZE(request), sizeof(T));
  T value{};
  std::memcpy(&value, argument, size);
  const int error = handler(value);
  if (_IOC_DIR(request) & _IOC_READ) std::memcpy(argument, &value, size);
  return error;
}

// Published figures run from 0.22 ms for small designs to 2.7 ms for large.
Nanos SwitchCost(const Settings& settings, uint64_t pdi_bytes) {
  constexpr Nanos kDoubling = 20 << 10;
  return settings.context_switch *
         std::min<Nanos>(kDoubling + pdi_bytes, 12 * kDoubling) / kDoubling;
}

}  // namespace

OpenFile::OpenFile(SharedDevice& shared, Token token)
    : shared_(shared),
      token_(token),
      buffers_(std::make_shared<Buffers>(shared.identity().coherent)) {}

void OpenFile::Disown() {
  for (const auto& [id, queue] : queues_) queue->Disown();
}

void OpenFile::BeforeClose() {
  const Family::Flush flush = shared_.identity().family().flush;
  if (flush == Family::Flush::kAnyone ||
      (flush == Family::Flush::kOpener && getpid() == opener_)) {
    shared_.Update([&](Device& device) { Flush(device, token_); });
  }
}

template <typename Change>
Reply OpenFile::Manage(Caller caller, Change change) {
  Reap(shared_, caller.fd);
  const auto [reply, spin] = shared_.Update([&](Device& device) {
    return std::pair(change(device), device.settings.spin);
  });
  SleepUntil(caller.lock, reply.returns_at, spin);
  return reply;
}

template <typename Request, typename Answer>
int OpenFile::Query(Caller caller, Request& request, Answer answer) {
  const Request given = request;
  return Manage(caller,
                [&](Device& device) {
                  Reply reply = PassThroughMutex(device, token_);
                  if (reply.error != 0) return reply;
                  ++device.counters.queries;
                  request = given;
                  reply.error = device.settings.failing_queries.Strikes()
                                    ? EINVAL
                                    : answer(device, request);
                  // The answer may have waited for the firmware.
                  reply.returns_at =
                      PassThroughMutex(device, token_).returns_at;
                  return reply;
                })
      .error;
}

std::shared_ptr<Queue> OpenFile::FindQueue(uint32_t context) {
  const auto found = queues_.find(context);
  return found == queues_.end() ? nullptr : found->second;
}

int OpenFile::Await(Caller caller, const std::shared_ptr<Queue>& queue,
                    uint64_t count, Nanos deadline) {
  const int error = queue->Await(caller.lock, caller.fd, count, deadline);
  NoteWaiter();
  Attend(queue, caller.fd);
  return error;
}

int OpenFile::Handle(Caller caller, amdxdna::CreateHwctx& request) {
  if (request.ext != 0 || request.ext_flags != 0) return EINVAL;
  const uint64_t qos_bytes =
      shared_.identity().driver == Driver::kOutOfTree ? 32 : 24;
  if (!PageAllows(request.qos_p, /*write=*/false) ||
      !PageAllows(request.qos_p + qos_bytes - 1, /*write=*/false)) {
    return EFAULT;
  }
  const CallToken call(shared_, caller.fd);
  Creation creation{token_,
                    call.get(),
                    ThisProcess(),
                    geteuid(),
                    request.num_tiles / kCoreRows,
                    buffers_->has_heap() ? 0 : ENOENT,
                    last_handle_};
  if (buffers_->has_heap() && !buffers_->heap_mapped()) {
    creation.heap_error = shared_.identity().family().modern ? EAGAIN : EINVAL;
  }
  std::vector<std::shared_ptr<Buffer>> command_buffers(kJobsInFlight);
  for (auto& buffer : command_buffers) {
    if (creation.heap_error != 0) break;
    creation.heap_error = buffers_->Allocate(kPageSize, buffer);
  }
  const Reply reply = Manage(
      caller, [&](Device& device) { return CreateContext(device, creation); });
  if (reply.error != 0) return reply.error;
  auto queue = std::make_shared<Queue>(shared_, buffers_, token_, reply.handle);
  for (auto& buffer : command_buffers) queue->Hold(std::move(buffer));
  request.handle = last_handle_ = reply.handle;
  request.syncobj_handle = AddSyncObject(SyncObject(queue));
  queues_[request.handle] = std::move(queue);
  request.umq_doorbell = UINT32_MAX;
  return 0;
}

int OpenFile::Handle(Caller caller, amdxdna::DestroyHwctx& request) {
  if (request.pad != 0) return EINVAL;
  const std::shared_ptr<Queue> queue = FindQueue(request.handle);
  const CallToken call(shared_, caller.fd);
  Manage(caller, [&](Device& device) {
    return BeginDestroy(device, token_, call.get(), request.handle);
  });
  while (queue != nullptr &&
         queue->Await(caller.lock, caller.fd, queue->submitted(), kNever) ==
             EINTR) {
  }
  Nanos busy_time = 0;
  const Reply reply = Manage(caller, [&](Device& device) {
    const Context* context = device.Find(token_, request.handle);
    busy_time = context != nullptr ? context->busy_time : 0;
    return DestroyContext(device, token_, call.get(), request.handle);
  });
  past_busy_time_ += busy_time;
  if (queue != nullptr) queue->ReleaseHeap();
  queues_.erase(request.handle);
  return reply.error;
}

Nanos OpenFile::BusyTime() {
  return shared_.Update([this](Device& device) {
    Nanos time = past_busy_time_;
    for (const Context& context : device.contexts()) {
      if (context.file != token_) continue;
      time += context.busy_time +
              (context.busy() ? device.now - context.timer_started : 0);
    }
    return time;
  });
}

// Nothing is ever written to it.
int OpenFile::AssignDebugBuffer(const amdxdna::ConfigHwctx& request) const {
  if (!shared_.identity().family().modern) return EOPNOTSUPP;
  const auto buffer = buffers_->Find(request.param_val);
  return request.param_type <= amdxdna::kRemoveDebugBuffer &&
                 buffer != nullptr && buffer->type == amdxdna::kBoDev
             ? 0
             : EINVAL;
}

int OpenFile::Handle(Caller caller, amdxdna::ConfigHwctx& request) {
  const std::shared_ptr<Queue> queue = FindQueue(request.handle);
  if (queue == nullptr) return EINVAL;
  if (request.param_type != amdxdna::kConfigCu)
    return AssignDebugBuffer(request);
  if (!PageAllows(request.param_val, /*write=*/false)) return EFAULT;
  const auto* header =
      reinterpret_cast<const amdxdna::CuConfigHeader*>(request.param_val);
  const std::span units(reinterpret_cast<const amdxdna::CuConfig*>(header + 1),
                        header->num_cus);
  if (!queue->units().empty() || units.empty() || units.size() > kMaxUnits ||
      request.param_val_size < sizeof(*header) + units.size_bytes()) {
    return EINVAL;
  }
  if (!std::ranges::all_of(units, [&](const amdxdna::CuConfig& unit) {
        const auto pdi = buffers_->Find(unit.cu_bo);
        return pdi != nullptr && pdi->type == amdxdna::kBoDev;
      })) {
    return EINVAL;
  }
  uint64_t largest = 0;
  for (const amdxdna::CuConfig& unit : units) {
    std::shared_ptr<Buffer> pdi = buffers_->Find(unit.cu_bo);
    largest = std::max(largest, pdi->size);
    queue->units().push_back(ReadDesign({pdi->data, pdi->size}));
    queue->Hold(std::move(pdi));
  }
  return Manage(caller,
                [&](Device& device) {
                  if (Context* context = device.Find(token_, request.handle)) {
                    context->switch_cost = SwitchCost(device.settings, largest);
                  }
                  return PassThroughMutex(device, token_);
                })
      .error;
}

int OpenFile::Handle(Caller caller, amdxdna::ExecCmd& request) {
  if (request.ext != 0 || request.ext_flags != 0 ||
      request.type != amdxdna::kSubmitExecBuffer || request.cmd_count != 1 ||
      request.arg_count > kMaxArguments) {
    return EINVAL;
  }
  const std::shared_ptr<Queue> queue = FindQueue(request.hwctx);
  std::shared_ptr<Buffer> packet = buffers_->Find(request.cmd_handles);
  if (queue == nullptr || packet == nullptr) return EINVAL;
  if (request.arg_count > 0 && request.args == 0) return EFAULT;
  for (const uint32_t handle :
       std::span(reinterpret_cast<const uint32_t*>(request.args),
                 request.arg_count)) {
    if (buffers_->Find(handle) == nullptr) return ENOENT;
  }
  while (queue->submitted() - queue->reported() >= kJobsInFlight) {
    if (const int error = Await(caller, queue, queue->reported() + 1, kNever)) {
      return error;
    }
  }
  request.seq = queue->submitted();
  const Reply reply = queue->Submit(Packet(std::move(packet)));
  Attend(queue, caller.fd);
  SleepUntil(caller.lock, reply.returns_at, 0);
  return reply.error;
}

uint32_t OpenFile::AddSyncObject(SyncObject object) {
  uint32_t handle = 1;
  while (sync_objects_.contains(handle)) ++handle;
  sync_objects_[handle] = std::make_shared<SyncObject>(std::move(object));
  return handle;
}

template <typename Visit>
int OpenFile::ForEachPoint(const amdxdna::TimelineArray& request, Visit visit) {
  if (request.count_handles == 0) return EINVAL;
  if (request.handles == 0 || request.points == 0) return EFAULT;
  auto* point = reinterpret_cast<uint64_t*>(request.points);
  for (const uint32_t handle :
       std::span(reinterpret_cast<const uint32_t*>(request.handles),
                 request.count_handles)) {
    const auto found = sync_objects_.find(handle);
    if (found == sync_objects_.end()) return ENOENT;
    visit(*found->second, *point++);
  }
  return 0;
}

int OpenFile::Handle(Caller caller, amdxdna::TimelineWait& request) {
  if (request.count_handles != 1) return EINVAL;
  if (request.handles == 0 || request.points == 0) return EFAULT;
  const auto found =
      sync_objects_.find(*reinterpret_cast<const uint32_t*>(request.handles));
  if (found == sync_objects_.end()) return ENOENT;
  const std::shared_ptr<SyncObject> object = found->second;
  const uint64_t point = *reinterpret_cast<const uint64_t*>(request.points);
  std::optional<Fence> fence;
  while (!(fence = object->Find(point))) {
    if (!(request.flags & amdxdna::kWaitForSubmit)) return EINVAL;
    if (Now() >= request.timeout_nsec) return ETIME;
    SleepUntil(caller.lock, Now() + kMillisecond, 0);
  }
  if (fence->queue == nullptr) return 0;
  return Await(caller, fence->queue, fence->count, request.timeout_nsec);
}

int OpenFile::Handle(Caller, amdxdna::SyncTransfer& request) {
  const auto from = sync_objects_.find(request.src_handle);
  const auto to = sync_objects_.find(request.dst_handle);
  if (from == sync_objects_.end() || to == sync_objects_.end()) return ENOENT;
  const std::optional<Fence> fence = from->second->Find(request.src_point);
  if (!fence) return EINVAL;
  to->second->Add(request.dst_point, *fence);
  return 0;
}

int OpenFile::Handle(Caller, amdxdna::DrmVersion& request) {
  const auto put = [](amdxdna::DrmVersion::Text& text, std::string_view value) {
    if (text.bytes != nullptr) value.copy(text.bytes, text.size);
    text.size = value.size();
  };
  request.major = shared_.identity().family().major;
  request.minor = shared_.identity().family().minor;
  request.patch = 0;
  put(request.name, "amdxdna_accel_driver");
  put(request.date, "0");
  put(request.description, "npusim, a stand-in for the AMD XDNA driver");
  return 0;
}

int OpenFile::Ioctl(Lock& lock, int fd, unsigned long request, void* argument) {
  const int error = Dispatch({lock, fd}, request, argument);
  // The driver logs nearly all that it refuses. The DRM core logs nothing.
  const bool drivers_own =
      _IOC_NR(request) - _IOC_NR(amdxdna::kIoctlCreateHwctx) <= 10;
  const bool quiet = amdxdna::SameIoctl(request, amdxdna::kIoctlDestroyHwctx) ||
                     error == EINTR || error == EAGAIN ||
                     (error == EOPNOTSUPP &&
                      amdxdna::SameIoctl(request, amdxdna::kIoctlConfigHwctx));
  if (error != 0 && drivers_own && !quiet) {
    shared_.Update([](Device& device) { ++device.counters.kernel_errors; });
  }
  return error;
}

int OpenFile::Dispatch(Caller caller, unsigned long request, void* argument) {
  const auto handle = [&](auto& value) { return Handle(caller, value); };
  const auto with = [&]<typename T>(T, auto handler) {
    return WithArgument<T>(request, argument, handler);
  };
  const auto query = [&](auto answer) {
    return [&, answer](auto& value) { return Query(caller, value, answer); };
  };
  switch (_IOC_NR(request)) {
    case _IOC_NR(amdxdna::kIoctlExecCmd):
      return with(amdxdna::ExecCmd{}, handle);
    case _IOC_NR(amdxdna::kIoctlTimelineWait):
      return with(amdxdna::TimelineWait{}, handle);
    case _IOC_NR(amdxdna::kIoctlSyncobjTransfer):
      return with(amdxdna::SyncTransfer{}, handle);
    case _IOC_NR(amdxdna::kIoctlTimelineSignal):
      return with(amdxdna::TimelineArray{}, [&](auto& value) {
        return ForEachPoint(value, [](SyncObject& object, uint64_t point) {
          object.Add(point, {});
        });
      });
    case _IOC_NR(amdxdna::kIoctlTimelineQuery):
      return with(amdxdna::TimelineArray{}, [&](auto& value) {
        return ForEachPoint(value,
                            [](const SyncObject& object, uint64_t& point) {
                              point = object.Reached();
                            });
      });
    case _IOC_NR(amdxdna::kIoctlSyncobjCreate):
      return with(amdxdna::DrmHandle{}, [&](auto& value) {
        value.handle = AddSyncObject({});
        return 0;
      });
    case _IOC_NR(amdxdna::kIoctlCreateHwctx):
      return with(amdxdna::CreateHwctx{}, handle);
    case _IOC_NR(amdxdna::kIoctlDestroyHwctx):
      return with(amdxdna::DestroyHwctx{}, handle);
    case _IOC_NR(amdxdna::kIoctlConfigHwctx):
      return with(amdxdna::ConfigHwctx{}, handle);
    case _IOC_NR(amdxdna::kIoctlVersion):
      return with(amdxdna::DrmVersion{}, handle);
    case _IOC_NR(amdxdna::kIoctlCreateBo):
      return with(amdxdna::CreateBo{}, [&](auto& value) {
        const bool connected = shared_.Update(
            [&](Device& device) { return Connected(device, token_); });
        return connected ? buffers_->Create(shared_.settings(), value) : ENODEV;
      });
    case _IOC_NR(amdxdna::kIoctlGetBoInfo):
      return with(amdxdna::GetBoInfo{},
                  [&](auto& value) { return buffers_->Describe(value); });
    case _IOC_NR(amdxdna::kIoctlSyncBo):
      return with(amdxdna::SyncBo{},
                  [&](auto& value) { return buffers_->Sync(value); });
    case _IOC_NR(amdxdna::kIoctlGemClose):
      return with(amdxdna::DrmHandle{},
                  [&](auto& value) { return buffers_->Close(value.handle); });
    case _IOC_NR(amdxdna::kIoctlSyncobjDestroy):
      return with(amdxdna::DrmHandle{}, [&](auto& value) {
        return sync_objects_.erase(value.handle) != 0 ? 0 : EINVAL;
      });
    case _IOC_NR(amdxdna::kIoctlGetInfo):
      return with(amdxdna::GetInfo{}, query([&](Device& device, auto& value) {
                    return GetInfo(device, token_, value);
                  }));
    case _IOC_NR(amdxdna::kIoctlSetState):
      return with(amdxdna::GetInfo{}, query(SetState));
    case _IOC_NR(amdxdna::kIoctlGetArray):
      return with(amdxdna::GetArray{}, query([&](Device& device, auto& value) {
                    return GetArray(device, token_, *buffers_, value);
                  }));
    default:
      return EOPNOTSUPP;
  }
}

}  // namespace npud::sim
