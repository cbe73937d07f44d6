#include "daemon/worker/instruction_cache.h"

#include "absl/strings/str_cat.h"
#include "common/base/text.h"
#include "daemon/worker/xrt_call.h"

namespace npud::worker {

absl::StatusOr<xrt::bo> InstructionCache::Get(uint64_t blob,
                                              std::string_view words,
                                              uint32_t bank) {
  const Locked lock(mutex_);
  if (auto cached = cache_.Find({blob, bank})) return *cached;
  xrt::bo bo;
  const auto upload = [&] {
    bo = xrt::bo(npu_.device, words.size(), xrt::bo::flags::cacheable, bank);
    words.copy(bo.map<char*>(), words.size());
    bo.sync(XCL_BO_SYNC_BO_TO_DEVICE);
  };
  if (TryXrt(upload)) {
    cache_.EraseIf([](const auto&) { return true; });
    if (const auto failure = TryXrt(upload)) {
      return UnlessDeviceGone(
          *failure,
          absl::ResourceExhaustedError(absl::StrCat(
              "instructions of ", FormatBytes(words.size()),
              " do not fit the device's heap (", failure->text,
              "); split the job, or evict other kernels of this client")));
    }
  }
  constexpr uint64_t kHeapBlock = 32 << 10;
  cache_.Insert({blob, bank}, bo,
                (words.size() + kHeapBlock - 1) / kHeapBlock * kHeapBlock);
  return bo;
}

void InstructionCache::Forget(uint64_t blob) {
  const Locked lock(mutex_);
  cache_.EraseIf([blob](const auto& key) { return key.first == blob; });
}

void InstructionCache::Clear() {
  const Locked lock(mutex_);
  cache_.EraseIf([](const auto&) { return true; });
}

}  // namespace npud::worker
