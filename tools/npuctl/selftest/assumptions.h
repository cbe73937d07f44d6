// Runs the probes, and judges each against what npud and npusim assume.
// docs/reference/hardware.md lists the assumptions.

#ifndef NPUD_TOOLS_NPUCTL_SELFTEST_ASSUMPTIONS_H_
#define NPUD_TOOLS_NPUCTL_SELFTEST_ASSUMPTIONS_H_

#include <map>
#include <optional>
#include <string>

#include "tools/npuctl/doctor/machine_checks.h"
#include "tools/npuctl/selftest/workload.h"

namespace npud::selftest {

class Assumptions {
 public:
  Assumptions(const doctor::Machine& machine, const WorkloadSpec& spec,
              const Workload& work, doctor::Findings& findings)
      : machine_(machine), spec_(spec), work_(work), findings_(findings) {}

  // The caller must have the NPU to itself. Stops at the first probe that does
  // not finish, since the device may then be unwell.
  void Check(bool rerun);

  // What was measured, under npusim's keys.
  const std::map<std::string, double>& profile() const { return profile_; }
  // All that the probes printed, one value a line.
  const std::string& transcript() const { return transcript_; }

 private:
  // Returns nothing, with a finding, if it or an earlier one did not finish.
  std::optional<doctor::ProbeResult> Probe(
      const std::string& name, doctor::Gating gating = doctor::Gating::kDirect);
  void Expect(bool holds, const std::string& check, const std::string& seen,
              const std::string& assumed);
  void CompareOutput(const std::string& check, const std::string& digest,
                     const std::string& subject);

  void CheckQueries();
  void CheckLimit();
  void CheckRun();
  void CheckMemfd();
  void CheckCountUnit();
  void CheckWaitExpiry();
  void CheckSwaps();
  void CheckTwoKernels();
  void CheckRerun();
  void CheckNeighbour();
  void CheckRunlist();
  void CheckNpud(bool rerun);
  void ReportTimings();

  const doctor::Machine& machine_;
  const WorkloadSpec& spec_;
  const Workload& work_;
  doctor::Findings& findings_;

  bool stopped_ = false;
  // Of a direct run. Empty if it is not the same each time.
  std::string digest_;
  std::string run_times_;
  std::map<std::string, double> profile_;
  std::string transcript_;
};

}  // namespace npud::selftest

#endif  // NPUD_TOOLS_NPUCTL_SELFTEST_ASSUMPTIONS_H_
