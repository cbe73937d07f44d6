#include "client/gate/retry.h"

#include <cstddef>
#include <string_view>

#include "client/gate/link.h"
#include "client/gate/next.h"
#include "client/gate/settings.h"
#include "client/gate/sleeper.h"
#include "client/gate/system.h"
#include "common/amdxdna/abi.h"
#include "common/amdxdna/query.h"
#include "common/gate/protocol.h"

namespace npud::gate {
namespace {

// The pause doubles, to 6 s in all.
constexpr int kTries = 8;
constexpr int64_t kFirstPauseMs = 50;

// After a query, ENODEV means that this descriptor is of no more use.
bool MayPass(Retries::Of call, int error) {
  return error == EINVAL || error == EIO ||
         (call == Retries::Of::kOpen &&
          (error == ENODEV || error == ETIME || error == ETIMEDOUT));
}

// Its record has a fixed size, so EINVAL is not the caller's mistake.
bool IsShapeQuery(const Call& call) {
  if (!amdxdna::SameIoctl(call.request, amdxdna::kIoctlGetInfo) ||
      call.argument == nullptr || errno == EFAULT) {
    return false;
  }
  const PreserveThreadState preserved;
  Argument<amdxdna::GetInfo> query(call);
  return query->param == amdxdna::kQueryAieMetadata &&
         query->buffer_size >= sizeof(amdxdna::AieMetadata) &&
         amdxdna::IsAmdxdna(*next_ioctl, call.fd);
}

void TellNpud(Retries::Of call, int error) {
  const Settings& settings = StartupSettings();
  Request report = {.type = Request::Type::kRetried,
                    .id = static_cast<uint64_t>(call),
                    .count = error};
  SetText(report.label, GetText(settings.label));
  Link link(settings);
  if (link.Open() == 0) link.Send(report);
}

}  // namespace

bool Retries::Again() {
  const int error = errno;
  const PreserveThreadState preserved;
  if (StartupSettings().disabled || !MayPass(call_, error) ||
      ++failures_ == kTries)
    return false;
  if (failures_ == 1) TellNpud(call_, error);
  return Sleeper().Sleep(kFirstPauseMs << (failures_ - 1));
}

bool IsNpuPath(const char* path) {
  return std::string_view(path).starts_with("/dev/accel/accel");
}

int IoctlWithRetries(int fd, unsigned long request, void* argument) {
  int result = (*next_ioctl)(fd, request, argument);
  if (result >= 0 || !IsShapeQuery({fd, request, argument})) return result;
  Retries retries(Retries::Of::kQuery);
  while (result < 0 && retries.Again())
    result = (*next_ioctl)(fd, request, argument);
  return result;
}

}  // namespace npud::gate
