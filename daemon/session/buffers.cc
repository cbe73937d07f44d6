#include "daemon/session/buffers.h"

#include "absl/strings/str_cat.h"
#include "common/base/status_macros.h"
#include "common/base/text.h"
#include "common/os/shared_memory.h"

namespace npud::daemon {

absl::StatusOr<uint64_t> Buffers::Attach(UniqueFd& untrusted,
                                         bool bookkeeping) {
  NPUD_ASSIGN_OR_RETURN(const uint64_t size,
                        CheckSharedMemory(untrusted.get()));
  if (size == 0) {
    return absl::InvalidArgumentError("a buffer needs at least one byte");
  }
  NPUD_ASSIGN_OR_RETURN(
      auto blob,
      Charge(untrusted, size, bookkeeping ? bookkeeping_.Take(size) : nullptr));
  attached_[next_id_] = std::move(blob);
  return next_id_++;
}

std::shared_ptr<Blob> Buffers::Find(uint64_t id) const {
  const auto it = attached_.find(id);
  return it == attached_.end() ? nullptr : it->second;
}

absl::StatusOr<std::shared_ptr<Blob>> Buffers::MakeInline(uint64_t size) {
  NPUD_ASSIGN_OR_RETURN(UniqueFd fd, CreateSharedMemory(size));
  return Charge(fd, size, nullptr);
}

absl::StatusOr<std::shared_ptr<Blob>> Buffers::Charge(
    UniqueFd& fd, uint64_t size, const Quota::Charge& allowance) {
  const Quota::Charge bytes =
      allowance ? allowance : quotas_.buffer_bytes.Take(size);
  const Quota::Charge kept =
      allowance ? allowance : quotas_.kept_bytes.Take(size);
  if (bytes == nullptr || kept == nullptr) {
    return absl::ResourceExhaustedError(absl::StrCat(
        "a buffer of ", FormatBytes(size), " beside this user's ",
        FormatBytes(quotas_.buffer_bytes.used()), " passes the limit of ",
        FormatBytes(quotas_.buffer_bytes.limit()),
        "; free some, or raise npud's --user-buffer-bytes"));
  }
  const Quota::Charge own = quotas_.buffers.Take(1);
  const Quota::Charge shared = quotas_.all_buffers.Take(1);
  if (own == nullptr || shared == nullptr) {
    return absl::ResourceExhaustedError(absl::StrCat(
        "npud has no descriptor for another buffer beside this user's ",
        quotas_.buffers.used() - (own ? 1 : 0),
        "; free some, use sub-buffers, or raise npud's limit on open files"));
  }
  const std::shared_ptr<Blob> blob(
      new Blob(std::move(fd), size, /*writable=*/true),
      [kept, own, shared](Blob* last) { delete last; });
  // A ring keeps the blob itself, without this charge.
  return std::shared_ptr<Blob>(
      std::make_shared<std::pair<std::shared_ptr<Blob>, Quota::Charge>>(blob,
                                                                        bytes),
      blob.get());
}

}  // namespace npud::daemon
