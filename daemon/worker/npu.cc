#include "daemon/worker/npu.h"

#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <xrt/experimental/xrt_ext.h>

#include <algorithm>
#include <cerrno>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "common/amdxdna/query.h"
#include "common/amdxdna/refusal.h"
#include "common/base/text.h"
#include "common/os/file.h"
#include "common/os/shared_memory.h"
#include "daemon/worker/wire.h"
#include "daemon/worker/xrt_call.h"

namespace npud::worker {
namespace {

// A new worker has only a few descriptors, all low.
int FindDeviceFd() {
  for (int fd = 0; fd < 4096; ++fd) {
    struct stat info;
    if (fstat(fd, &info) == 0 && S_ISCHR(info.st_mode) &&
        major(info.st_rdev) == amdxdna::kAccelMajor) {
      return fd;
    }
  }
  return -1;
}

bool AcceptsUserPointers(const xrt::device& device) {
  const size_t size = getpagesize();
  const auto fd = CreateSharedMemory(size);
  if (!fd.ok()) return false;
  const auto page =
      Mapping::Create(fd->get(), size, Mapping::Access::kReadWrite);
  return page.ok() && !TryXrt([&] {
           const xrt::ext::bo probe(device, page->bytes().data(), size);
         });
}

std::optional<XrtFailure> Survey(Npu& npu, uint32_t default_limit,
                                 wire::Opened& report) {
  npu.fd = FindDeviceFd();
  const auto shape = amdxdna::QueryArrayShape(ioctl, npu.fd);
  const auto usage = amdxdna::QueryContextUsage(ioctl, npu.fd);
  if (!shape.ok() || (!usage.ok() && !usage.unsupported())) {
    const int error = shape.ok() ? usage.error : shape.error;
    return XrtFailure{
        error, absl::StrCat("the driver answers no query (err=-", error, ")")};
  }
  const uint32_t resident =
      usage.ok() && usage.value.limit > 0 ? usage.value.limit : default_limit;
  npu.out_of_tree = absl::SimpleAtoi(
      ReadFile("/sys/module/amdxdna/parameters/context_limit", 4096)
          .value_or(""),
      &npu.context_limit);
  if (npu.context_limit == 0) npu.context_limit = resident;
  npu.core_rows = shape.value.core_rows;
  npu.user_pointers = AcceptsUserPointers(npu.device);
  npu.runs_full_elfs =
      npu.out_of_tree ||
      amdxdna::HasVersion(ioctl, npu.fd, amdxdna::kFullElfVersion);
  npu.listing_needs_turn =
      amdxdna::ListingNeedsTurn(ioctl, npu.fd, npu.out_of_tree);
  report.set_listing_needs_turn(npu.listing_needs_turn);
  report.set_runs_full_elfs(npu.runs_full_elfs);
  report.set_columns(shape.value.columns);
  report.set_context_limit(npu.context_limit);
  report.set_resident_limit(std::min(resident, npu.context_limit));
  report.set_user_pointers(npu.user_pointers);
  return std::nullopt;
}

void Diagnose(const XrtFailure& failure, wire::Opened& report) {
  // XRT rethrows some failures of the open with their text alone.
  const auto is = [&](int error) {
    return failure.error == error ||
           absl::StrContains(failure.text, absl::StrCat("(err=-", error, ")"));
  };
  auto code = absl::StatusCode::kInternal;
  std::string advice;
  if (is(EACCES) || is(EPERM)) {
    code = absl::StatusCode::kPermissionDenied;
    advice = "add this user to the device node's group, usually `render`";
    report.set_permanent(true);
  } else if (is(EAGAIN)) {
    advice = MemlockAdvice();
    report.set_permanent(true);
  } else if (is(ENOMEM)) {
    advice = "free some memory, or raise npud's `ulimit -v` (LimitAS)";
  } else if (is(EOPNOTSUPP)) {
    advice =
        "the driver could not bind this process to the IOMMU (SVA); check that "
        "the IOMMU is on in the BIOS and the kernel, and look for amdxdna in "
        "dmesg";
  } else if (is(ENODEV) || is(EINVAL)) {
    advice = "check that the IOMMU is on, and look for amdxdna in dmesg";
  } else {
    advice =
        "check that XRT's NPU plug-in (libxrt_driver_xdna) is installed and "
        "that `xrt-smi examine` lists the device";
  }
  *report.mutable_error() =
      wire::ToProto({code, absl::StrCat("cannot open the NPU: ", failure.text,
                                        "; ", advice)});
}

}  // namespace

std::optional<Npu> OpenNpu(const std::string& pci_address,
                           uint32_t default_limit, wire::Opened& report) {
  Npu npu;
  auto failure = TryXrt([&] {
    npu.device = xrt::device(pci_address);
    // An index past the last device throws.
    while (xrt::device(npu.index).get_info<xrt::info::device::bdf>() !=
           pci_address) {
      ++npu.index;
    }
  });
  if (!failure) failure = Survey(npu, default_limit, report);
  if (!failure) return npu;
  Diagnose(*failure, report);
  return std::nullopt;
}

std::string MemlockAdvice() {
  rlimit limit = {};
  getrlimit(RLIMIT_MEMLOCK, &limit);
  return absl::StrCat(
      "the NPU needs 64 MiB of locked memory plus its buffers, and npud's "
      "memlock limit is ",
      limit.rlim_cur == RLIM_INFINITY ? "unlimited"
                                      : FormatBytes(limit.rlim_cur),
      "; raise it with `ulimit -l unlimited` or LimitMEMLOCK=infinity");
}

}  // namespace npud::worker
