// Starts libexec/npud/npud_probe, which makes the XRT calls that npuctl cannot.
// Each probe has a process to itself, so a crash or a hang is only a finding.

#ifndef NPUD_TOOLS_NPUCTL_DOCTOR_PROBE_H_
#define NPUD_TOOLS_NPUCTL_DOCTOR_PROBE_H_

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/time/time.h"

namespace npud::doctor {

// The probe's lines of "@KEY=VALUE". Those before a failure are kept.
struct ProbeResult {
  bool ok() const { return failure.empty(); }
  bool Has(const std::string& key) const { return values.contains(key); }
  // Empty, or -1, for one that is missing.
  std::string Text(const std::string& key) const;
  double Number(const std::string& key) const;

  std::map<std::string, std::string> values;
  // Why it did not finish, with whatever else it printed.
  std::string failure;
  bool started = false;
  // -1 unless it exited.
  int exit_code = -1;
};

// Whether the probe asks npud before it creates a context. If so, the
// environment must be as PrepareGate() leaves it.
enum class Gating {
  kDirect,
  kGated,
  kSwapping,  // Even within a command whose contexts are firm.
};

// `words` are the probe's name, the NPU's PCI address and any workload.
ProbeResult RunProbe(std::vector<std::string> words, absl::Duration timeout,
                     Gating gating = Gating::kDirect);

// Opens the device in a child. Returns 0 or the errno, or nothing if the open
// has not returned within `timeout`.
std::optional<int> TryOpen(const std::string& node, absl::Duration timeout);

// What another program prints, or what it has by `timeout`.
std::string Ask(std::vector<std::string> command, absl::Duration timeout);

}  // namespace npud::doctor

#endif  // NPUD_TOOLS_NPUCTL_DOCTOR_PROBE_H_
