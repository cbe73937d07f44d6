#include "client/gate/driver.h"

#include <unistd.h>

#include <cerrno>
#include <string_view>

#include "common/amdxdna/query.h"

namespace npud::gate {
namespace {

// The argument of DRM_IOCTL_VERSION, which every DRM driver answers.
struct DrmVersion {
  struct Text {
    size_t size;
    char* bytes;
  };

  int major, minor, patch;
  Text name, date, description;
};

bool IsOutOfTree() {
  return access("/sys/module/amdxdna/parameters/context_limit", F_OK) == 0;
}

}  // namespace

bool Driver::IsAmdxdna() const {
  constexpr std::string_view kPrefix = "amdxdna";
  char name[kPrefix.size()] = {};
  DrmVersion version = {.name = {sizeof(name), name}};
  return ioctl_(fd_, _IOWR(amdxdna::kDrmIoctlType, 0, DrmVersion), &version) ==
             0 &&
         std::string_view(name, sizeof(name)) == kPrefix;
}

Driver::Fit Driver::Measure(const amdxdna::CreateHwctx& request) const {
  if (request.ext != 0 || request.ext_flags != 0) return {.error = EINVAL};
  const auto shape = amdxdna::QueryArrayShape(ioctl_, fd_);
  if (!shape.ok() || shape.value.core_rows == 0) return {};
  const uint32_t columns = request.num_tiles / shape.value.core_rows;
  if (columns == 0) return {.error = EINVAL};
  if (columns > shape.value.columns) {
    return {.error = IsOutOfTree() ? ENOSPC : EINVAL};
  }
  return {.columns = static_cast<int>(columns)};
}

int Driver::Create(unsigned long request,
                   amdxdna::CreateHwctx* arguments) const {
  return ioctl_(fd_, request, arguments) == 0 ? 0 : errno;
}

Diagnosis Driver::Diagnose(int error, size_t own) const {
  using enum Diagnosis::Cause;
  using enum Diagnosis::Evidence;
  if (error != EINVAL && error != ENOENT && error != ENODEV) return {};
  // Its count leaves out idle contexts, but its errno is unambiguous.
  if (error == ENOENT && IsOutOfTree()) return {kFull, kConfirmed};

  const Diagnosis::Cause cause = error == ENODEV ? kColumns : kFull;
  const auto usage = amdxdna::QueryContextUsage(ioctl_, fd_);
  if (usage.unsupported()) return {cause, kNone};
  // The device is sick or gone.
  if (!usage.ok()) return {};
  // Columns that only this process takes are not worth waiting for.
  const bool confirmed = cause == kFull ? usage.value.used >= usage.value.limit
                                        : usage.value.used > own;
  return {cause, confirmed ? kConfirmed : kContradicted};
}

int Driver::FullError() { return IsOutOfTree() ? ENOENT : EINVAL; }

}  // namespace npud::gate
