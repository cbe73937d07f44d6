#include "daemon/worker/memory.h"

#include <sys/mman.h>

#include <cstring>

#include "absl/strings/str_cat.h"
#include "common/base/status_macros.h"
#include "common/base/text.h"
#include "daemon/worker/xrt_call.h"

namespace npud::worker {

void BoundBuffer::BeforeRun() {
  if (original != nullptr) std::memcpy(bo.map(), original, request->size());
  // A copy has just been written in full.
  if (original != nullptr || !request->has_dirty()) {
    return bo.sync(XCL_BO_SYNC_BO_TO_DEVICE);
  }
  for (const v1::Range& range : request->dirty().ranges()) {
    bo.sync(XCL_BO_SYNC_BO_TO_DEVICE, range.size(), range.offset());
  }
}

void BoundBuffer::AfterRun() {
  if (request->read_only()) return;
  bo.sync(XCL_BO_SYNC_BO_FROM_DEVICE);
  if (original != nullptr) std::memcpy(original, bo.map(), request->size());
}

void Memory::Attach(const wire::Attach& request, int fd) {
  (blobs_[request.blob()] = std::make_shared<Blob>())->mapping =
      Mapping::Create(fd, request.size(),
                      request.writable() ? Mapping::Access::kReadWrite
                                         : Mapping::Access::kRead);
}

absl::StatusOr<std::shared_ptr<Memory::Blob>> Memory::Find(
    uint64_t blob) const {
  const auto found = blobs_.find(blob);
  if (found == blobs_.end()) return absl::UnknownError("its memory is gone");
  NPUD_RETURN_IF_ERROR(found->second->mapping.status());
  return found->second;
}

absl::StatusOr<std::string_view> Memory::View(uint64_t blob) const {
  NPUD_ASSIGN_OR_RETURN(const auto found, Find(blob));
  return found->mapping->view();
}

std::shared_ptr<const Mapping> Memory::Share(uint64_t blob) const {
  const auto found = Find(blob);
  if (!found.ok()) return nullptr;
  return {*found, &*(*found)->mapping};
}

absl::StatusOr<BoundBuffer> Memory::Bind(const wire::Binding::Buffer& request,
                                         uint32_t bank) {
  NPUD_ASSIGN_OR_RETURN(const auto found, Find(request.blob()));
  Blob& blob = *found;
  const std::span<std::byte> bytes = blob.mapping->bytes();
  BoundBuffer bound = {.request = &request, .blob = found};
  if (!npu_.user_pointers) bound.original = bytes.data() + request.offset();
  const auto failure = TryXrt([&] {
    constexpr auto kFlags = xrt::bo::flags::host_only;
    xrt::bo& whole = blob.wrapped[bank];
    if (!whole) {
      whole =
          npu_.user_pointers
              ? xrt::bo(npu_.device, bytes.data(), bytes.size(), kFlags, bank)
              : xrt::bo(npu_.device, bytes.size(), kFlags, bank);
    }
    bound.bo = request.size() == bytes.size()
                   ? whole
                   : xrt::bo(whole, request.size(), request.offset());
  });
  // The driver's pin keeps the pages, but reclaim may still take them out of
  // the page table through which the NPU reaches them.
  if (!failure && npu_.user_pointers && !blob.locked) {
    blob.locked = mlock2(bytes.data(), bytes.size(), MLOCK_ONFAULT) == 0;
    bound.unlocked = !blob.locked;
  }
  if (!failure) return bound;
  return UnlessDeviceGone(
      *failure,
      absl::ResourceExhaustedError(absl::StrCat(
          "the driver refuses a buffer of ", FormatBytes(bytes.size()), " (",
          failure->text, "); ", MemlockAdvice())));
}

}  // namespace npud::worker
