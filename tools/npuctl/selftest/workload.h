// The job that `selftest` runs, the same through XRT and through npud.

#ifndef NPUD_TOOLS_NPUCTL_SELFTEST_WORKLOAD_H_
#define NPUD_TOOLS_NPUCTL_SELFTEST_WORKLOAD_H_

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "common/formats/design.h"
#include "common/formats/instructions.h"
#include "common/formats/preflight.h"

namespace npud::selftest {

// Contents by buffer number.
using Buffers = std::map<uint32_t, std::string>;

// The hash of them all, in hex.
std::string Digest(const Buffers& buffers);

struct WorkloadSpec {
  // For a command line.
  std::vector<std::string> ToWords() const;
  static WorkloadSpec FromWords(std::span<const std::string> words);

  std::string design;
  std::string instructions;  // Empty for a full ELF.
  std::string kernel;
  std::vector<std::string> sizes;   // N=BYTES
  std::vector<std::string> inputs;  // N=FILE
};

struct Workload {
  // Buffers that are read and have no file get fixed bytes, which are ordinary
  // numbers in any integer or floating type.
  static absl::StatusOr<Workload> Load(const WorkloadSpec& spec);

  // Preflight. A job that fails it could hang the device.
  absl::Status CheckFits(const formats::Target& target) const;

  // The same full ELF with another kernel, if both load a PDI and its buffers
  // can be made up.
  std::optional<Workload> SecondKernel() const;

  std::string design_bytes;
  formats::Design design;
  formats::Kernel kernel;
  std::optional<formats::Instructions> instructions;
  Buffers buffers;
};

}  // namespace npud::selftest

#endif  // NPUD_TOOLS_NPUCTL_SELFTEST_WORKLOAD_H_
