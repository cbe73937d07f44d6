// The drivers that npusim can stand in for, and how they differ.
//
// What the table below does not show:
//
// - A full device gives EINVAL, except for ENOENT out of tree and ENOSPC on
//   mainline-0.10. Too wide a context gives EINVAL, or ENOSPC out of tree.
// - Partitions exist on npu1, and with mainline-old and mainline-0.1 on npu2
//   too. Out of tree there are none, but on npu1 five columns need an empty
//   device, and other widths then get EBUSY.
// - The out-of-tree driver has 32 contexts on npu2, also given in
//   /sys/module/amdxdna/parameters/context_limit. It makes the firmware's
//   context at the first submission. Its resource query counts at most 16, and
//   only those that ran within swap_out_ms.
// - staging lists only its caller's user's contexts, unless that has
//   CAP_SYS_ADMIN. The others list all, but mainline-old lacks GET_ARRAY.
// - On mainline-old, a run that the watchdog ends stays NEW.

#ifndef NPUD_TOOLS_NPUSIM_MODEL_FAMILY_H_
#define NPUD_TOOLS_NPUSIM_MODEL_FAMILY_H_

namespace npud::sim {

enum class Driver {
  kStaging,
  kMainline,
  kMainlineOld,
  kOutOfTree,
  kMainline01,
  kMainline010,
};

struct Family {
  enum class Watchdog {
    kTimesEachRun,
    kAwaitsProgress,  // Any submission or completion on the device is progress.
  };
  // Whose close of any copy of the descriptor destroys the file's contexts.
  // With none, they last until the file's runs have ended, even after a kill.
  enum class Flush { kNone, kOpener, kAnyone };

  const char* name;
  const char* abbreviation;
  int major, minor;  // Its DRM version.
  Watchdog watchdog;
  Flush flush;
  // It runs full ELFs, counts contexts, and suspends while files are open.
  bool modern;
  // It sends even one command as a chain, whose slots have a longer header.
  bool always_chains;
  // It overwrites a failed packet, with a health report where there is one.
  bool reports_health;
  // It brings back the pages of a user pointer that reclaim has unmapped.
  bool refaults;
  // Its name for the engine whose busy time fdinfo gives, if that does.
  const char* engine = nullptr;
};

// In the order of Driver.
inline constexpr Family kFamilies[] = {
    {"staging", "stg", 0, 16, Family::Watchdog::kAwaitsProgress,
     Family::Flush::kNone, true, true, true, true, "amdxdna_accel_driver"},
    {"mainline", "ml-0.6", 0, 6, Family::Watchdog::kTimesEachRun,
     Family::Flush::kNone, true, true, false, false},
    {"mainline-old", "ml-old", 0, 0, Family::Watchdog::kTimesEachRun,
     Family::Flush::kAnyone, false, false, false, false},
    {"out-of-tree", "oot", 1, 0, Family::Watchdog::kAwaitsProgress,
     Family::Flush::kOpener, true, true, true, false, "npu-amdxdna"},
    {"mainline-0.1", "ml-0.1", 0, 1, Family::Watchdog::kTimesEachRun,
     Family::Flush::kAnyone, false, false, false, false},
    {"mainline-0.10", "ml-0.10", 0, 10, Family::Watchdog::kAwaitsProgress,
     Family::Flush::kNone, true, true, true, false},
};

}  // namespace npud::sim

#endif  // NPUD_TOOLS_NPUSIM_MODEL_FAMILY_H_
