#include "daemon/worker/inspection.h"

#include <sys/ioctl.h>

#include <cerrno>
#include <cstdint>
#include <cstring>

#include "absl/strings/str_cat.h"
#include "common/amdxdna/refusal.h"
#include "common/amdxdna/sync.h"

namespace npud::worker {
namespace {

using amdxdna::Refusal;

// Rides out an outsider who leaves at that moment, and the first call after a
// power resume, which can fail.
constexpr int kTries = 3;
// Up to Linux 6.18, each file numbers its contexts from 1 to this.
constexpr uint32_t kLastOldHandle = 255;

amdxdna::Answer<uint32_t> Count(const Npu& npu) {
  return amdxdna::CountContexts(ioctl, npu.fd, npu.out_of_tree);
}

void Destroy(const Npu& npu, uint32_t handle) {
  amdxdna::DestroyHwctx request = {.handle = handle};
  ioctl(npu.fd, amdxdna::kIoctlDestroyHwctx, &request);
}

void Probe(const Npu& npu, wire::Inspection& result) {
  int error = 0;
  const char* refused = "";
  const auto create = [&] {
    amdxdna::Qos qos = {};
    amdxdna::CreateHwctx request = {.qos_p = reinterpret_cast<uintptr_t>(&qos),
                                    .max_opc = 2048,
                                    .num_tiles = npu.core_rows};
    refused = "an empty context although it has room";
    if (ioctl(npu.fd, amdxdna::kIoctlCreateHwctx, &request) != 0) {
      return error = errno;
    }
    refused = "every submission";
    // Older drivers take no command in a context that has no design.
    error = npu.runs_full_elfs ? SubmitNothing(npu, request.handle) : 0;
    Destroy(npu, request.handle);
    amdxdna::DrmHandle sync_object = {request.syncobj_handle};
    ioctl(npu.fd, amdxdna::kIoctlSyncobjDestroy, &sync_object);
    return error;
  };
  wire::SlotOutcome outcome;
  if (CreateOrExplain(npu, create, outcome)) return;
  if (outcome.refusal() == wire::SlotOutcome::FULL ||
      outcome.refusal() == wire::SlotOutcome::COLUMNS) {
    return result.set_refused(true);
  }
  result.set_failure(absl::StrCat(
      "the driver refuses ", refused, " (errno ", error, ", ",
      std::strerror(error), "); look for amdxdna in dmesg, and reload it"));
}

}  // namespace

wire::Inspection Inspect(const Npu& npu, const wire::Question& question) {
  wire::Inspection result;
  if (question.probe()) Probe(npu, result);
  if (question.ping())
    result.set_ping_errno(amdxdna::PingFirmware(ioctl, npu.fd));
  auto count = Count(npu);
  for (int i = 1; i < kTries && !count.ok(); ++i) count = Count(npu);
  result.set_contexts(count.value);
  result.set_device_gone(count.error == ENODEV);
  if (!count.ok() && result.failure().empty()) {
    result.set_failure(absl::StrCat("the driver cannot count its contexts (",
                                    std::strerror(count.error), ")"));
  }
  if (question.list() || question.ping()) {
    const auto mode = amdxdna::QueryInfo<amdxdna::AttributeState>(
        ioctl, npu.fd, amdxdna::kGetPowerMode);
    if (mode.ok()) result.set_power_mode(mode.value.state);
  }
  const bool lists = question.list() || (question.has_list_beyond() &&
                                         count.value > question.list_beyond());
  if (!lists || count.value == 0) return result;
  const auto list = amdxdna::ListContexts(ioctl, npu.fd);
  for (const amdxdna::HwctxSummary& record : list.value) {
    wire::Inspection::Listed& listed = *result.add_listed();
    listed.set_pid(static_cast<int32_t>(record.pid));
    listed.set_columns(record.num_col);
    listed.set_running(record.command_submissions !=
                       record.command_completions);
  }
  return result;
}

std::set<std::pair<int64_t, uint32_t>> ListHandles(const Npu& npu) {
  std::set<std::pair<int64_t, uint32_t>> handles;
  const auto list = amdxdna::ListContexts(ioctl, npu.fd);
  for (const amdxdna::HwctxSummary& record : list.value)
    handles.emplace(record.pid, record.context_id);
  return handles;
}

int SubmitNothing(const Npu& npu, uint32_t handle) {
  // A packet of zeros names no compute unit.
  amdxdna::CreateBo packet = {.size = 4096, .type = amdxdna::kBoCmd};
  if (ioctl(npu.fd, amdxdna::kIoctlCreateBo, &packet) != 0) return errno;
  amdxdna::ExecCmd command = {
      .hwctx = handle,
      .cmd_handles = packet.handle,
      .args = reinterpret_cast<uintptr_t>(&packet.handle),
      .cmd_count = 1,
      .arg_count = 1};
  const int error =
      ioctl(npu.fd, amdxdna::kIoctlExecCmd, &command) == 0 ? 0 : errno;
  amdxdna::DrmHandle buffer = {packet.handle};
  ioctl(npu.fd, amdxdna::kIoctlGemClose, &buffer);
  return error;
}

void AbortContexts(const Npu& npu) {
  if (npu.listing_needs_turn) {
    for (uint32_t handle = 1; handle <= kLastOldHandle; ++handle)
      Destroy(npu, handle);
    return;
  }
  for (const auto& [pid, handle] : ListHandles(npu)) Destroy(npu, handle);
}

bool CreateOrExplain(const Npu& npu, absl::FunctionRef<int()> create,
                     wire::SlotOutcome& outcome) {
  for (int i = 1;; ++i) {
    const int error = create();
    if (error == 0) return true;
    const auto [refusal, count] = amdxdna::ExplainRefusal(
        ioctl, npu.fd, error, npu.context_limit, npu.out_of_tree);
    if (refusal == Refusal::kFull) {
      outcome.set_refusal(wire::SlotOutcome::FULL);
    } else if (refusal == Refusal::kColumns) {
      outcome.set_refusal(wire::SlotOutcome::COLUMNS);
    } else if (refusal == Refusal::kDeviceGone) {
      outcome.set_refusal(wire::SlotOutcome::DEVICE_GONE);
    } else if (i < kTries) {
      continue;
    } else if (refusal == Refusal::kLostSlots) {
      outcome.set_refusal(wire::SlotOutcome::FULL);
      outcome.set_lost_slots(npu.context_limit - count);
    }
    return false;
  }
}

}  // namespace npud::worker
