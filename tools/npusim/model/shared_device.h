// One Device, shared by any number of processes through a mapped file.
//
// A process may be stopped or killed at any instruction, so nobody ever waits
// for a lock. The file holds many copies of the device and names the current
// one. An update takes any spare copy, fills it from the current one, changes
// it and publishes it by compare-and-swap, starting over if another came first.

#ifndef NPUD_TOOLS_NPUSIM_MODEL_SHARED_DEVICE_H_
#define NPUD_TOOLS_NPUSIM_MODEL_SHARED_DEVICE_H_

#include <pthread.h>

#include <array>
#include <atomic>
#include <cstdint>
#include <memory>
#include <type_traits>

#include "tools/npusim/model/device.h"

namespace npud::sim {

class SharedDevice {
 public:
  struct Unmap {
    void operator()(SharedDevice* device) const;
  };
  using Mapping = std::unique_ptr<SharedDevice, Unmap>;

  // Both return null and set errno on failure. EPROTO means that the file is
  // not from this version of npusim and this boot.
  static Mapping Create(const char* path, const Identity& identity);
  static Mapping Attach(const char* path);

  // Brings the device up to the present and applies `change` to it atomically.
  // `change` may be called several times; only the last call counts.
  template <typename Change>
  auto Update(Change change) {
    while (true) {
      Draft draft(*this);
      if constexpr (std::is_void_v<std::invoke_result_t<Change, Device&>>) {
        change(draft.device());
        if (draft.Publish()) return;
      } else {
        auto result = change(draft.device());
        if (draft.Publish()) return result;
      }
    }
  }

  const Identity& identity() const { return identity_; }
  // A copy of that setting, which is cheap enough for a clock to read.
  std::atomic<int64_t>& sleeps() { return sleeps_; }
  Settings settings() {
    return Update([](Device& device) { return device.settings; });
  }

 private:
  static constexpr uint32_t kCopies = 256;

  // A private, up-to-date copy of the device.
  class Draft {
   public:
    explicit Draft(SharedDevice& shared);
    Draft(const Draft&) = delete;
    Draft& operator=(const Draft&) = delete;
    ~Draft();

    Device& device() { return shared_.copies_[index_]; }
    bool Publish();

   private:
    SharedDevice& shared_;
    uint32_t index_;
    uint64_t based_on_;
  };

  uint32_t ClaimSpareCopy();

  uint64_t format_;
  Identity identity_;
  std::atomic<int64_t> sleeps_;
  std::atomic<uint64_t> current_;  // Version * kCopies + index.
  // Robust, so that the kernel frees the copy of a killed process.
  std::array<pthread_mutex_t, kCopies> claims_;
  std::array<Device, kCopies> copies_;
};

}  // namespace npud::sim

#endif  // NPUD_TOOLS_NPUSIM_MODEL_SHARED_DEVICE_H_
