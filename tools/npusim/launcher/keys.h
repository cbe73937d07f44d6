// The words of npusim's command line, and what they mean.

#ifndef NPUD_TOOLS_NPUSIM_LAUNCHER_KEYS_H_
#define NPUD_TOOLS_NPUSIM_LAUNCHER_KEYS_H_

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "tools/npusim/model/device.h"

namespace npud::sim {

// What one launch asks of the device. Whatever it leaves out stays as it is.
class Request {
 public:
  // An empty `device` or `driver` was not given. Assignments are KEY=VALUE.
  // They override those of the file `profile`, if that is not empty.
  static absl::StatusOr<Request> Parse(
      const std::string& device, const std::string& driver,
      const std::string& profile, std::span<const std::string> assignments);

  // The identity of a new device.
  Identity NewIdentity() const;

  // Fails if an existing device differs in something that cannot change.
  absl::Status Check(const Identity& existing) const;

  // Repeating a request changes nothing, and does not rearm a countdown.
  void Apply(Device& device) const;

 private:
  struct Change {
    int key;
    int64_t value;
  };

  absl::Status Load(const std::string& profile);
  absl::Status Assign(const std::string& assignment);
  Identity Over(Identity identity) const;

  std::optional<Generation> generation_;
  std::optional<Driver> driver_;
  std::optional<uint32_t> pci_id_;  // Device << 8 | revision.
  std::optional<bool> coherent_;
  std::vector<Change> changes_;
};

inline constexpr char kDriverChoices[] =
    "staging (the default), mainline-0.10, mainline, mainline-0.1, "
    "mainline-old or out-of-tree";

// Every key with its meaning, one a line.
std::string DescribeKeys();

}  // namespace npud::sim

#endif  // NPUD_TOOLS_NPUSIM_LAUNCHER_KEYS_H_
