// What Client::GetStatus reports. All text in it is printable.

#ifndef NPUD_DAEMON_STATUS_H_
#define NPUD_DAEMON_STATUS_H_

#include <chrono>
#include <cstdint>
#include <string>
#include <vector>

#include "npud/export.h"

namespace npud {

// kUnknown: the driver, or an older npud, does not say.
enum class PowerMode { kUnknown, kDefault, kLow, kMedium, kHigh, kTurbo };

// "turbo" and so on.
NPUD_API const char* ToString(PowerMode mode);

struct DeviceInfo {
  std::string generation;  // "npu1" or "npu2".
  bool simulated = false;  // The device is npusim.
  std::string name;
  std::string pci_address;
  uint32_t columns = 0;  // How many a design may use.
  // "opening", "ready", "checking", "sick", "draining" or "drained".
  std::string state;
  std::string diagnosis;  // Why it is not ready.
  // The driver refuses user pointers, so buffers are copied for each run.
  bool copies_buffers = false;
  alignas(8) PowerMode power_mode = PowerMode::kUnknown;
  StillReserved<7> reserved = {};
};

struct DaemonStatus {
  struct Version {
    std::string release;  // Such as "1.2.0".
    uint32_t api_level = 0;
    uint32_t oldest_api_level = 0;  // Of the clients that it serves.
  };

  struct Budget {
    uint32_t limit = 0;         // The slots that npud hands out.
    uint32_t used = 0;          // Those that have a context or are reserved.
    uint32_t device_limit = 0;  // The device's own limit.
    uint32_t max_tenants = 0;   // 0 means no cap.
    uint32_t outsiders = 0;     // Contexts that npud did not grant.
    uint32_t lost = 0;          // Slots that the driver has leaked.
    uint32_t available = 0;     // What those two leave of the limit.
    Reserved reserved = {};
  };

  struct Owner {
    uint32_t uid = 0;
    uint32_t pid = 0;  // 0 for a share group.
    std::string label;
    std::string share_group;
  };

  struct Context {
    uint64_t id = 0;
    std::string kind;  // "cached", "pinned" or "gated".
    // "loading", "busy", "idle", "held", "evicting" or "ending".
    std::string state;
    Owner owner;
    std::string design;  // Its SHA-256, shown to its own user only.
    uint32_t columns = 0;
    uint32_t holder_pid = 0;  // A worker, or the gated program.
    std::chrono::milliseconds age{0};
    Reserved reserved = {};
  };

  struct Waiter {
    std::string kind;  // "job", "gated", "reservation" or "exclusive".
    Owner owner;
    // "slot", "headroom", "tenancy", "exclusive", "turn", "device" or "driver".
    std::string waiting_for;
    std::chrono::milliseconds waited{0};
    std::chrono::milliseconds timeout{0};  // Time left until it gives up.
    uint64_t id = 0;                       // What `npuctl cancel` takes.
    Reserved reserved = {};
  };

  // What `npuctl exec --contexts` or `--exclusive` was granted.
  struct Reservation {
    Owner owner;
    uint32_t contexts = 0;
    bool exclusive = false;
  };

  struct Store {
    uint32_t artifacts = 0;
    uint64_t bytes = 0;
    uint64_t limit_bytes = 0;
  };

  // Since npud started.
  struct Counters {
    uint64_t jobs_completed = 0;
    uint64_t jobs_failed = 0;
    uint64_t contexts_created = 0;
    uint64_t contexts_evicted = 0;
    uint64_t artifacts_received = 0;
    Reserved reserved = {};
  };

  uint32_t pid = 0;
  DeviceInfo device;
  Budget budget;
  std::vector<Context> contexts;
  std::vector<Waiter> queue;  // In the order of service.
  std::vector<Reservation> reservations;
  Store store;
  Counters counters;
  uint32_t connections = 0;
  Version version;
  Reserved reserved = {};
};

}  // namespace npud

#endif  // NPUD_DAEMON_STATUS_H_
