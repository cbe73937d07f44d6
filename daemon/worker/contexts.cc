#include "daemon/worker/contexts.h"

#include <xrt/experimental/xrt_ext.h>
#include <xrt/experimental/xrt_module.h>

#include <cerrno>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "common/base/text.h"
#include "common/os/shared_memory.h"
#include "daemon/wire/wire.h"
#include "daemon/worker/xrt_call.h"

namespace npud::worker {
namespace {

// An outsider can leave between a refusal and our look at the count.
constexpr int kMaxDoubtfulRefusals = 3;
// Without a count, a full device and a sick one differ only in how long they
// last. npud spaces the tries, up to half a second apart.
constexpr int kMaxBlindRefusals = 60;

wire::SlotOutcome Outcome(uint64_t slot, const absl::Status& status) {
  wire::SlotOutcome outcome;
  outcome.set_slot(slot);
  if (!status.ok()) *outcome.mutable_error() = wire::ToProto(status);
  return outcome;
}

absl::Status CreationError(const XrtFailure& failure) {
  if (failure.error == ENOSPC || failure.error == ENOMEM) {
    return absl::ResourceExhaustedError(
        absl::StrCat("the design does not fit the device's columns or heap: ",
                     failure.text));
  }
  if (absl::StrContains(failure.text, "CREATE_HWCTX")) {
    return absl::InternalError(absl::StrCat(
        "the NPU seems sick: it refuses a context although it has room (",
        failure.text, "); look for amdxdna in dmesg, or reload the driver"));
  }
  return absl::InvalidArgumentError(
      absl::StrCat("XRT cannot make a context from this design (", failure.text,
                   "); build it again"));
}

}  // namespace

absl::StatusOr<xrt::kernel> Context::Kernel(const std::string& name,
                                            uint64_t module,
                                            std::string_view elf) {
  if (auto cached = kernels_.Find({name, module})) return *cached;
  xrt::kernel kernel;
  const auto failure = TryXrt([&] {
    if (full_elf_) {
      kernel = xrt::ext::kernel(context_, name);
    } else if (module != 0) {
      const xrt::module code(xrt::elf(elf.data(), elf.size()));
      kernel = xrt::ext::kernel(context_, code, name);
    } else {
      kernel = xrt::kernel(context_, name);
    }
  });
  if (failure) {
    return absl::InvalidArgumentError(
        absl::StrCat("XRT cannot load kernel ", Quoted(name), " (",
                     failure->text, "); build the design again"));
  }
  constexpr uint64_t kKernelOverhead = 64 << 10;
  kernels_.Insert({name, module}, kernel, elf.size() + kKernelOverhead);
  return kernel;
}

wire::SlotOutcome Contexts::Prepare(const wire::Prepare& request,
                                    int design_fd) {
  const auto mapping =
      Mapping::Create(design_fd, request.size(), Mapping::Access::kRead);
  if (!mapping.ok()) return Outcome(request.slot(), mapping.status());
  const std::string_view bytes = mapping->view();
  Design design;
  const auto failure = TryXrt([&] {
    design.registry = xrt::device(npu_.pci_address);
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

wire::SlotOutcome Contexts::Create(uint64_t slot) {
  Design& design = prepared_.at(slot);
  const auto create = [&] {
    auto context = std::make_shared<Context>(
        std::visit([&](auto& s) { return xrt::hw_context(design.registry, s); },
                   design.source),
        std::holds_alternative<xrt::elf>(design.source));
    const absl::MutexLock lock(&mutex_);
    live_[slot] = std::move(context);
  };
  std::optional<XrtFailure> failure = TryXrt(create);
  if (failure && failure->error == ENOSPC) {
    instructions_.Clear();
    failure = TryXrt(create);
  }
  if (failure && absl::StrContains(failure->text, "CREATE_HWCTX")) {
    wire::SlotOutcome outcome = Outcome(slot, absl::OkStatus());
    outcome.set_refusal(Classify(failure->error, design));
    if (outcome.refusal() != wire::SlotOutcome::NONE) return outcome;
  }
  prepared_.erase(slot);
  return Outcome(slot, failure ? CreationError(*failure) : absl::OkStatus());
}

wire::SlotOutcome::Refusal Contexts::Classify(int error, Design& design) const {
  // The out-of-tree driver's "full".
  if (error == ENOENT) return wire::SlotOutcome::FULL;
  if (error != EINVAL && error != ENODEV) return wire::SlotOutcome::NONE;
  // Both errnos also come from sick firmware; the driver's count tells which.
  const auto usage = npu_.Usage();
  const bool full = error == EINVAL;
  const bool explained = usage && usage->used >= (full ? usage->limit : 1);
  if (!explained && ++design.doubtful_refusals >
                        (usage ? kMaxDoubtfulRefusals : kMaxBlindRefusals)) {
    return wire::SlotOutcome::NONE;
  }
  return full ? wire::SlotOutcome::FULL : wire::SlotOutcome::COLUMNS;
}

void Contexts::Destroy(uint64_t slot) {
  prepared_.erase(slot);
  // Destruction can take seconds, so it happens outside the lock.
  const std::shared_ptr<Context> last = Find(slot);
  const absl::MutexLock lock(&mutex_);
  live_.erase(slot);
}

std::shared_ptr<Context> Contexts::Find(uint64_t slot) {
  const absl::MutexLock lock(&mutex_);
  const auto it = live_.find(slot);
  return it == live_.end() ? nullptr : it->second;
}

}  // namespace npud::worker
