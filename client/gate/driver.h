// What the gate asks the driver, and how it reads a refusal.

#ifndef NPUD_CLIENT_GATE_DRIVER_H_
#define NPUD_CLIENT_GATE_DRIVER_H_

#include <cstddef>

#include "common/amdxdna/abi.h"

namespace npud::gate {

using IoctlFunction = int (*)(int, unsigned long, ...);

// Why a creation failed. One errno has several meanings.
struct Diagnosis {
  enum class Cause { kFull, kColumns, kOther };
  enum class Evidence {
    kConfirmed,
    // There is room, unless it was made just after the call.
    kContradicted,
    // The driver has no count of contexts.
    kNone,
  };

  Cause cause = Cause::kOther;
  Evidence evidence = Evidence::kConfirmed;
};

// An open DRM device, reached through the `ioctl` behind the gate's own.
class Driver {
 public:
  Driver(IoctlFunction ioctl, int fd) : ioctl_(ioctl), fd_(fd) {}

  // Other DRM drivers give amdxdna's request numbers other meanings.
  bool IsAmdxdna() const;

  struct Fit {
    int columns = 1;
    // What the driver answers even when it is empty, or 0.
    int error = 0;
  };
  Fit Measure(const amdxdna::CreateHwctx& request) const;

  // Returns 0 or the errno.
  int Create(unsigned long request, amdxdna::CreateHwctx* arguments) const;
  // `own` is how many contexts this process holds.
  Diagnosis Diagnose(int error, size_t own) const;

  // The errno with which this driver refuses a context too many.
  static int FullError();

  int fd() const { return fd_; }

 private:
  const IoctlFunction ioctl_;
  const int fd_;
};

}  // namespace npud::gate

#endif  // NPUD_CLIENT_GATE_DRIVER_H_
