#include "daemon/worker/contexts.h"

#include <xrt/experimental/xrt_ext.h>
#include <xrt/experimental/xrt_module.h>

#include <cerrno>
#include <system_error>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "common/base/text.h"
#include "common/os/shared_memory.h"
#include "daemon/worker/inspection.h"
#include "daemon/worker/wire.h"
#include "daemon/worker/xrt_call.h"

namespace npud::worker {
namespace {

wire::SlotOutcome Outcome(uint64_t slot, const absl::Status& status) {
  wire::SlotOutcome outcome;
  outcome.set_slot(slot);
  if (!status.ok()) *outcome.mutable_error() = wire::ToProto(status);
  return outcome;
}

// XRT's own objections carry errnos too.
bool IsFromDriver(const XrtFailure& failure) {
  return absl::StrContains(failure.text, "IOCTL failed");
}

absl::Status CreationError(const XrtFailure& failure) {
  if (failure.error == ENOSPC || failure.error == ENOMEM) {
    return absl::ResourceExhaustedError(
        absl::StrCat("the design does not fit the device's columns or heap: ",
                     failure.text));
  }
  if (IsFromDriver(failure)) {
    return absl::InternalError(absl::StrCat(
        "the driver refuses a context although it has room: ", failure.text));
  }
  return absl::InvalidArgumentError(
      absl::StrCat("XRT cannot make a context from this design (", failure.text,
                   "); build it again"));
}

}  // namespace

absl::StatusOr<LoadedKernel> Context::Kernel(const wire::Step& step,
                                             std::string_view elf) {
  const Key key(step.kernel(), step.module());
  const std::string& name = step.kernel();
  if (const auto it = pdi_loaders_.find(key); it != pdi_loaders_.end())
    return it->second;
  if (auto cached = kernels_.Find(key)) return LoadedKernel{*cached};
  xrt::kernel kernel;
  const auto failure = TryXrt([&] {
    if (full_elf_) {
      kernel = xrt::ext::kernel(context_, name);
    } else if (step.module() != 0) {
      const xrt::module code(xrt::elf(elf.data(), elf.size()));
      kernel = xrt::ext::kernel(context_, code, name);
    } else {
      kernel = xrt::kernel(context_, name);
    }
  });
  if (failure) {
    return UnlessDeviceGone(*failure,
                            absl::InvalidArgumentError(absl::StrCat(
                                "XRT cannot load kernel ", Quoted(name), " (",
                                failure->text, "); build the design again")));
  }
  if (step.loads_pdi()) return pdi_loaders_[key] = {kernel, xrt::run(kernel)};
  constexpr uint64_t kKernelOverhead = 64 << 10;
  kernels_.Insert(key, kernel, elf.size() + kKernelOverhead);
  return LoadedKernel{kernel};
}

wire::SlotOutcome Contexts::Prepare(const wire::Prepare& request,
                                    int design_fd) {
  const auto mapping =
      Mapping::Create(design_fd, request.size(), Mapping::Access::kRead);
  if (!mapping.ok()) return Outcome(request.slot(), mapping.status());
  const std::string_view bytes = mapping->view();
  Design design;
  const auto failure = TryXrt([&] {
    design.registry = xrt::device(npu_.index);
    if (request.full_elf()) {
      design.source = xrt::elf(bytes.data(), bytes.size());
      return;
    }
    const xrt::xclbin xclbin(std::vector<char>(bytes.begin(), bytes.end()));
    // Parsing is lazy. If it is going to crash, it should not hold the turn.
    xclbin.get_kernels();
    design.source = design.registry.register_xclbin(xclbin);
  });
  if (failure) return Outcome(request.slot(), CreationError(*failure));
  prepared_[request.slot()] = std::move(design);
  return Outcome(request.slot(), absl::OkStatus());
}

xrt::hw_context Contexts::MakeContext(Design& design) {
  const auto make = [&](auto& source) {
    return xrt::hw_context(design.registry, source);
  };
  if (!npu_.out_of_tree) return std::visit(make, design.source);
  // The firmware's context must come into being while this worker has the turn.
  // XRT does not tell the handle, so the list has to.
  const auto before = ListHandles(npu_);
  xrt::hw_context context = std::visit(make, design.source);
  for (const auto& listed : ListHandles(npu_)) {
    const int error =
        before.contains(listed) ? 0 : SubmitNothing(npu_, listed.second);
    // The handle may be an outsider's.
    if (error == 0 || error == EINVAL) continue;
    throw std::system_error(error, std::generic_category(),
                            "EXEC_CMD IOCTL failed");
  }
  return context;
}

wire::SlotOutcome Contexts::Create(uint64_t slot) {
  Design& design = prepared_.at(slot);
  const auto create = [&] {
    auto context = std::make_shared<Context>(
        MakeContext(design), std::holds_alternative<xrt::elf>(design.source));
    const Locked lock(mutex_);
    live_[slot] = std::move(context);
  };
  std::optional<XrtFailure> failure;
  wire::SlotOutcome refused = Outcome(slot, absl::OkStatus());
  CreateOrExplain(
      npu_,
      [&] {
        failure = TryXrt(create);
        if (failure && failure->error == ENOSPC) free_heap_();
        return failure && IsFromDriver(*failure) ? failure->error : 0;
      },
      refused);
  if (refused.refusal() != wire::SlotOutcome::NONE) return refused;
  prepared_.erase(slot);
  return Outcome(slot, failure ? CreationError(*failure) : absl::OkStatus());
}

void Contexts::Destroy(uint64_t slot) {
  prepared_.erase(slot);
  // Destruction can take seconds, so it happens outside the lock.
  const std::shared_ptr<Context> last = Find(slot);
  {
    const Locked lock(mutex_);
    live_.erase(slot);
  }
  // Another thread may be in the middle of dropping its routes. The slot must
  // not be called free before they have let go.
  while (last.use_count() > 1) absl::SleepFor(absl::Microseconds(100));
}

std::shared_ptr<Context> Contexts::Find(uint64_t slot) {
  const Locked lock(mutex_);
  const auto it = live_.find(slot);
  return it == live_.end() ? nullptr : it->second;
}

}  // namespace npud::worker
