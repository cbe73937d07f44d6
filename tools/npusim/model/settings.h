// What a simulated device is, and how it behaves. launcher/keys.cc explains
// each setting, and DefaultSettings has the defaults.
//
// More on some of the faults:
//
// - With bystanders, each context's oldest run gets TIMEOUT and the rest ABORT.
//   Without, the watchdog resets one context at a time.
// - A hanging run first writes a quarter of its output. A leaking creation
//   fails with EBUSY.
// - While silent, the first call that needs the firmware gives ETIME, and later
//   ones ENODEV. Queries still answer, runs in existing contexts still end, and
//   an autosuspend clears it.
// - While wedged, runs in flight get ABORT, creations EINVAL and submissions
//   EIO; queries still answer. Only the out-of-tree driver really gives EIO:
//   staging drops the run, which stays NEW.
// - With eviction_bug, a file that destroys a context gets ENOENT for its
//   submissions until it has dropped them all. This and runlist_bug were
//   reported on Phoenix, and single_open on AMD's 1.8 release.
// - Without the IOMMU, an open gives ENODEV, or EINVAL on staging.
// - While not present, the files vanish, runs get ABORT and open descriptors
//   give ENODEV for good. It returns with no wedge and no leaked slots.
// - Below 65536, memlock_kib fails XRT's open with EAGAIN. getrlimit does not
//   show it.

#ifndef NPUD_TOOLS_NPUSIM_MODEL_SETTINGS_H_
#define NPUD_TOOLS_NPUSIM_MODEL_SETTINGS_H_

#include <cstdint>

#include "common/base/generation.h"
#include "tools/npusim/model/clock.h"
#include "tools/npusim/model/family.h"

namespace npud::sim {

// What cannot change once the device exists.
struct Identity {
  Generation generation = Generation::kNpu2;
  Driver driver = Driver::kStaging;
  uint16_t pci_device = 0x17f0;
  uint8_t pci_revision = 0x10;
  bool coherent = true;

  const Family& family() const { return kFamilies[static_cast<int>(driver)]; }
  bool reports_health() const { return family().reports_health && !is_npu1(); }
  bool is_npu1() const { return generation == Generation::kNpu1; }
  uint32_t columns() const { return is_npu1() ? 5 : 8; }
  uint32_t first_column() const { return is_npu1() ? 1 : 0; }
  uint32_t firmware_contexts() const { return is_npu1() ? 6 : 16; }
};

inline constexpr uint32_t kCoreRows = 4;
inline constexpr int64_t kUnlimited = -1;

// A fault that strikes a given number of times.
struct Countdown {
  int64_t given = 0;
  int64_t left = 0;

  bool Strikes() {
    if (left == 0) return false;
    --left;
    return true;
  }
};

struct Settings {
  int64_t contexts, heap_mib, memlock_kib;
  int64_t user_pointers, partitions, single_open;

  Nanos open, create, destroy, dispatch, context_switch;
  Nanos watchdog, autosuspend, resume, swap_out;  // 0 turns a timer off.
  Nanos spin, late, reply_timeout;
  int64_t channel_mbps, dma_mbps;

  int64_t iommu, firmware, access, plugin;  // 0 is a mistake in the set-up.
  int64_t present, wedged, wedge_on_overlap, leaked_slots;
  int64_t bystanders, context_timers, eviction_bug, runlist_bug, open_errno;
  int64_t silent, reclaim, sleeps;
  Countdown failing_opens, failing_queries, leaking_creations;
  Countdown failing_submits, failing_runs, hanging_runs, late_runs;
};

Settings DefaultSettings(const Identity& identity);

}  // namespace npud::sim

#endif  // NPUD_TOOLS_NPUSIM_MODEL_SETTINGS_H_
