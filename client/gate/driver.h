// What the gate asks the driver, and how it reads a refusal.

#ifndef NPUD_CLIENT_GATE_DRIVER_H_
#define NPUD_CLIENT_GATE_DRIVER_H_

#include <cstddef>
#include <cstdint>

#include "client/gate/next.h"
#include "common/amdxdna/abi.h"

namespace npud::gate {

// How a creation went. One errno has several meanings.
struct Attempt {
  enum class Result {
    kCreated,
    // These two are worth waiting for.
    kFull,
    kColumns,
    kOwnColumns,   // Only this process's contexts are in the way.
    kOwnFault,     // The errno says nothing about the device.
    kUnexplained,  // A sick device or a bad request; only a probe can tell.
  };

  Result result = Result::kCreated;
  int error = 0;
  // With kFull: how many slots the driver counts as free but does not grant.
  int lost_slots = 0;
};

// An open DRM device, reached through the `ioctl` behind the gate's own.
class Driver {
 public:
  explicit Driver(int fd) : fd_(fd) {}

  struct Fit {
    uint32_t columns = 1;
    uint32_t array_columns = 0;
    // What the driver answers even when it is empty, or 0.
    int error = 0;
  };
  Fit Measure(const amdxdna::CreateHwctx& request) const;

  // Makes the call, and repeats it if the driver's count contradicts its
  // refusal. Of the device's `limit` of contexts, this process has `own`.
  Attempt Create(Argument<amdxdna::CreateHwctx>& arguments, uint32_t limit,
                 size_t own) const;

  // The errno with which this driver refuses a context too many.
  static int FullError();

  static bool IsOutOfTree();

 private:
  Attempt Explain(int error, uint32_t limit, size_t own) const;

  const int fd_;
};

}  // namespace npud::gate

#endif  // NPUD_CLIENT_GATE_DRIVER_H_
