#include "tools/npusim/model/settings.h"

#include <cerrno>

namespace npud::sim {

Settings DefaultSettings(const Identity& identity) {
  const bool npu1 = identity.is_npu1();
  Settings settings{
      .contexts = identity.firmware_contexts(),
      .heap_mib = 64,
      .memlock_kib = kUnlimited,
      .user_pointers = true,
      .partitions = npu1,
      .open = 12 * kMillisecond,
      .create = 35 * kMillisecond,
      .dispatch = (npu1 ? 110 : 50) * kMicrosecond,
      .context_switch = 220 * kMicrosecond,
      .watchdog = 2 * kSecond,
      .autosuspend = 5 * kSecond,
      .resume = 70 * kMillisecond,
      .spin = 100 * kMicrosecond,
      .late = kSecond,
      .reply_timeout = 5 * kSecond,
      .channel_mbps = 6'900,
      .dma_mbps = 27'000,
      .iommu = true,
      .firmware = true,
      .access = true,
      .plugin = true,
      .present = true,
      .open_errno = ENODEV,
  };
  switch (identity.driver) {
    case Driver::kMainline010:
    case Driver::kStaging:
      settings.context_timers = true;
      if (!npu1) settings.heap_mib = 512;
      break;
    case Driver::kMainlineOld:
      settings.user_pointers = false;
      [[fallthrough]];
    case Driver::kMainline01:
      settings.partitions = true;
      [[fallthrough]];
    case Driver::kMainline:
      settings.watchdog = 60 * kSecond;
      break;
    case Driver::kOutOfTree:
      if (!npu1) settings.contexts = 32;
      settings.partitions = false;
      settings.watchdog = 4 * kSecond;
      settings.swap_out = 6 * kSecond;
      settings.bystanders = true;
      break;
  }
  return settings;
}

}  // namespace npud::sim
