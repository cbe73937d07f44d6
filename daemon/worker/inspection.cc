#include "daemon/worker/inspection.h"

#include <sys/ioctl.h>

#include <cerrno>
#include <cstdint>
#include <cstring>

#include "absl/strings/str_cat.h"
#include "common/amdxdna/refusal.h"

namespace npud::worker {
namespace {

using amdxdna::Refusal;

// Rides out an outsider who leaves at that moment, and the first call after a
// power resume, which can fail.
constexpr int kTries = 3;

amdxdna::Answer<uint32_t> Count(const Npu& npu) {
  return amdxdna::CountContexts(ioctl, npu.fd, npu.out_of_tree);
}

}  // namespace

wire::Inspection TakeCensus(const Npu& npu) {
  auto count = Count(npu);
  for (int i = 1; i < kTries && !count.ok(); ++i) count = Count(npu);
  wire::Inspection result;
  result.set_contexts(count.value);
  if (!count.ok()) {
    result.set_failure(absl::StrCat("the driver cannot count its contexts (",
                                    std::strerror(count.error), ")"));
  }
  return result;
}

wire::Inspection Probe(const Npu& npu) {
  int error = 0;
  const auto create = [&] {
    amdxdna::Qos qos = {};
    amdxdna::CreateHwctx request = {.qos_p = reinterpret_cast<uintptr_t>(&qos),
                                    .max_opc = 2048,
                                    .num_tiles = npu.core_rows};
    if (ioctl(npu.fd, amdxdna::kIoctlCreateHwctx, &request) != 0) {
      return error = errno;
    }
    amdxdna::DestroyHwctx destroy = {.handle = request.handle};
    ioctl(npu.fd, amdxdna::kIoctlDestroyHwctx, &destroy);
    return 0;
  };
  wire::SlotOutcome outcome;
  wire::Inspection result;
  if (!CreateOrExplain(npu, create, outcome) &&
      (outcome.refusal() == wire::SlotOutcome::NONE ||
       outcome.refusal() == wire::SlotOutcome::DEVICE_GONE)) {
    result.set_failure(absl::StrCat(
        "the driver refuses an empty context although it has room (errno ",
        error, ", ", std::strerror(error),
        "); look for amdxdna in dmesg, and reload it"));
  }
  return result;
}

bool CreateOrExplain(const Npu& npu, absl::FunctionRef<int()> create,
                     wire::SlotOutcome& outcome) {
  for (int i = 1;; ++i) {
    const int error = create();
    if (error == 0) return true;
    const auto count = Count(npu);
    const Refusal refusal = amdxdna::ClassifyRefusal(
        error, count, npu.context_limit, npu.out_of_tree);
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
      outcome.set_lost_slots(npu.context_limit - count.value);
    }
    return false;
  }
}

}  // namespace npud::worker
