#include "tools/npusim/driver/queries.h"

#include <linux/capability.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <vector>

#include "tools/npusim/model/contexts.h"

namespace npud::sim {
namespace {

constexpr uint8_t kLowMode = 1;
constexpr uint8_t kMediumMode = 2;
constexpr uint8_t kTurboMode = 4;

bool IsAdministrator() {
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  __user_cap_data_struct data[2]{};
  return syscall(SYS_capget, &header, data) == 0 &&
         (data[0].effective & CAP_TO_MASK(CAP_SYS_ADMIN)) != 0;
}

template <typename T>
int Answer(const amdxdna::GetInfo& request, const T& value) {
  if (request.buffer == 0) return EFAULT;
  std::memcpy(reinterpret_cast<void*>(request.buffer), &value,
              std::min<size_t>(request.buffer_size, sizeof(value)));
  return 0;
}

amdxdna::AieMetadata Metadata(const Identity& identity) {
  return {.col_size = 504,
          .cols = static_cast<uint16_t>(identity.columns()),
          .rows = kCoreRows + 2,
          .version = {1, 1},
          .core = {kCoreRows, 2, 2, 16, 4},
          .mem = {1, 1, 6, 64, 6},
          .shim = {1, 0, 2, 16, 4}};
}

amdxdna::ResourceInfo Resources(Device& device) {
  uint64_t limit = device.settings.contexts;
  uint64_t used = device.context_count;
  if (device.identity.driver == Driver::kOutOfTree) {
    limit = std::min<uint64_t>(limit, device.identity.firmware_contexts());
    used = std::min<uint64_t>(limit, std::ranges::count(device.contexts(), true,
                                                        &Context::swapped_in));
  }
  const uint64_t tops = device.identity.is_npu1() ? 10 : 58;
  return {1800, tops, limit, tops, used};
}

std::vector<amdxdna::HwctxEntry> VisibleContexts(Device& device) {
  const bool sees_all =
      device.identity.driver != Driver::kStaging || IsAdministrator();
  const Process viewer = ThisProcess();
  std::vector<amdxdna::HwctxEntry> entries;
  for (const Context& context : device.contexts()) {
    if (!sees_all && context.uid != geteuid()) continue;
    entries.push_back(
        {.context_id = context.handle,
         .start_col = context.first_column,
         .num_col = context.columns,
         .hwctx_id = context.id,
         // The driver gives the host's pid, which a container cannot learn.
         .pid = context.process.pid_namespace == viewer.pid_namespace
                    ? context.process.pid
                    : -1,
         .command_submissions = context.submitted + context.dropped,
         .command_completions = context.finished,
         .errors = context.errors,
         .state =
             device.identity.driver != Driver::kOutOfTree || context.swapped_in,
         .pasid = static_cast<uint32_t>(context.file)});
  }
  return entries;
}

// Writes the start of each entry, `stride` bytes apart. Returns how many.
uint32_t List(Device& device, uint64_t buffer, uint32_t room, size_t stride) {
  const auto entries = VisibleContexts(device);
  const uint32_t count = std::min<size_t>(entries.size(), room);
  for (uint32_t i = 0; i < count; ++i) {
    std::memcpy(reinterpret_cast<char*>(buffer) + i * stride, &entries[i],
                stride);
  }
  return count;
}

int ListSummaries(Device& device, amdxdna::GetInfo& request) {
  constexpr uint32_t kSize = sizeof(amdxdna::HwctxSummary);
  if (request.buffer == 0) return EFAULT;
  // These drivers list a context before they have set it up.
  if (!device.identity.family().modern && IsCreating(device))
    ++device.counters.unsafe_listings;
  const uint32_t written =
      kSize * List(device, request.buffer, request.buffer_size / kSize, kSize);
  const Driver driver = device.identity.driver;
  const bool reports_unused =
      driver != Driver::kMainlineOld && driver != Driver::kOutOfTree;
  request.buffer_size =
      reports_unused ? request.buffer_size - written : written;
  return 0;
}

}  // namespace

Process ThisProcess() {
  // Read as the device is first opened, since a sandbox may forbid it later.
  static const auto pid_namespace = [] {
    struct stat info = {};
    stat("/proc/self/ns/pid", &info);
    return static_cast<uint32_t>(info.st_ino);
  }();
  return {getpid(), pid_namespace};
}

int GetInfo(Device& device, Token file, amdxdna::GetInfo& request) {
  const Identity& identity = device.identity;
  const auto attribute = [&](amdxdna::StateParam param) {
    return Answer(request, amdxdna::AttributeState{device.attributes[param]});
  };
  if (!identity.family().modern && request.param > amdxdna::kGetPowerMode) {
    return EOPNOTSUPP;
  }
  switch (request.param) {
    case amdxdna::kQueryAieStatus:
      return device.settings.wedged ? EINVAL : AskFirmware(device, file).error;
    case amdxdna::kQueryAieMetadata:
      return Answer(request, Metadata(identity));
    case amdxdna::kQueryAieVersion:
      return Answer(request, Metadata(identity).version);
    case amdxdna::kQueryClockMetadata:
      return Answer(request, amdxdna::ClockMetadata{{"MP-NPU Clock", 1267},
                                                    {"H Clock", 1800}});
    case amdxdna::kQueryHwContexts:
      return ListSummaries(device, request);
    case amdxdna::kQueryFirmwareVersion:
      return Answer(request, amdxdna::FirmwareVersion{});
    case amdxdna::kGetPowerMode:
      return attribute(amdxdna::kSetPowerMode);
    case amdxdna::kGetForcePreemptState:
      return attribute(amdxdna::kSetForcePreempt);
    case amdxdna::kGetFrameBoundaryPreemptState:
      return attribute(amdxdna::kSetFrameBoundaryPreempt);
    case amdxdna::kQueryResourceInfo:
      return Answer(request, Resources(device));
    default:
      return EOPNOTSUPP;
  }
}

int GetArray(Device& device, Token file, const Buffers& own,
             amdxdna::GetArray& request) {
  if (device.identity.driver == Driver::kMainlineOld || request.pad != 0 ||
      request.num_element == 0 || request.num_element > 1024 ||
      request.element_size == 0 || request.element_size > 4096) {
    return EINVAL;
  }
  if (request.buffer == 0) return EFAULT;
  switch (request.param) {
    case amdxdna::kArrayHwContexts:
      // It asks for each context's health, and does without an answer.
      if (device.identity.reports_health() && device.context_count > 0)
        AskFirmware(device, file);
      request.element_size =
          std::min<size_t>(request.element_size, sizeof(amdxdna::HwctxEntry));
      request.num_element = List(device, request.buffer, request.num_element,
                                 request.element_size);
      return 0;
    case amdxdna::kArrayLastAsyncError:
      std::memset(reinterpret_cast<void*>(request.buffer), 0,
                  request.element_size);
      request.num_element = 1;
      return 0;
    case amdxdna::kArrayBoUsage: {
      if (!device.identity.family().reports_health) return EOPNOTSUPP;
      if (request.element_size < sizeof(amdxdna::BoUsage)) return EINVAL;
      auto& usage = *reinterpret_cast<amdxdna::BoUsage*>(request.buffer);
      // Another process's buffers cannot be seen from here.
      const int64_t pid = usage.pid;
      usage = pid == getpid() ? own.usage() : amdxdna::BoUsage{};
      usage.pid = pid;
      return 0;
    }
    default:
      return EOPNOTSUPP;
  }
}

int SetState(Device& device, const amdxdna::GetInfo& request) {
  if (!IsAdministrator()) return EACCES;
  if (request.param != amdxdna::kSetPowerMode &&
      request.param != amdxdna::kSetForcePreempt &&
      request.param != amdxdna::kSetFrameBoundaryPreempt) {
    return EOPNOTSUPP;
  }
  if (request.buffer == 0) return EFAULT;
  const uint8_t value = *reinterpret_cast<const uint8_t*>(request.buffer);
  if (value > (request.param == amdxdna::kSetPowerMode ? kTurboMode : 1)) {
    return EINVAL;
  }
  if (request.param == amdxdna::kSetPowerMode &&
      device.identity.driver == Driver::kMainline) {
    if (value == kLowMode || value == kMediumMode) return EOPNOTSUPP;
    if (value == kTurboMode && device.context_count > 0) return EINVAL;
  }
  device.attributes[request.param] = value;
  return 0;
}

}  // namespace npud::sim
