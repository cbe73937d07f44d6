// npud_probe NAME PCI_ADDRESS [WORKLOAD...]: one probe for `npuctl doctor` or
// `npuctl selftest`, which do not link XRT.

#include <sys/prctl.h>

#include <csignal>
#include <exception>
#include <iostream>
#include <map>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

#include "common/base/exit_code.h"
#include "common/base/text.h"
#include "tools/npuctl/selftest/probes.h"

namespace npud::selftest {

void Put(const char* key, const absl::AlphaNum& value) {
  std::cout << "@" << key << "=" << Printable(std::string(value.Piece()))
            << "\n"
            << std::flush;
}

namespace {

void Probe(std::span<const std::string> words) {
  const std::map<std::string, void (*)(xrt::device&, const Workload&)> probes =
      {{"queries", ProbeQueries},
       {"limit", ProbeLimit},
       {"run", ProbeRun},
       {"memfd", ProbeMemfd},
       {"count-unit", ProbeCountUnit},
       {"wait-expiry", ProbeWaitExpiry},
       {"swaps", ProbeSwaps},
       {"two-kernels", ProbeTwoKernels},
       {"rerun", ProbeRerun},
       {"neighbour", ProbeNeighbour},
       {"runlist", ProbeRunlist}};
  if (words.size() == 2 && words[0] == "survey") return Survey(words[1]);
  if (words.size() == 2 && words[0] == "create") {
    return CreateEmptyContext(words[1]);
  }
  if (words.size() < 2 || !probes.contains(words[0])) {
    throw std::invalid_argument("run `npuctl doctor` or `npuctl selftest`");
  }
  const absl::StatusOr<Workload> work =
      Workload::Load(WorkloadSpec::FromWords(words.subspan(2)));
  if (!work.ok())
    throw std::runtime_error(std::string(work.status().message()));
  xrt::device device(words[1]);
  probes.at(words[0])(device, *work);
}

}  // namespace
}  // namespace npud::selftest

int main(int argc, char** argv) {
  // The exclusive lease ends with npuctl.
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  try {
    npud::selftest::Probe(std::vector<std::string>(argv + 1, argv + argc));
    return npud::kExitOk;
  } catch (const std::exception& error) {
    std::cerr << npud::Printable(error.what()) << "\n";
    return npud::kExitJobFailed;
  }
}
