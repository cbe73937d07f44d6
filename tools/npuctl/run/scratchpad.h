// `npuctl run --param`.

#ifndef NPUD_TOOLS_NPUCTL_RUN_SCRATCHPAD_H_
#define NPUD_TOOLS_NPUCTL_RUN_SCRATCHPAD_H_

#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "npud/client.h"
#include "tools/npuctl/run/run.h"

namespace npud::npuctl {

// The values that the flags give a kernel's scratchpad.
class ScratchpadFlags {
 public:
  // Touches no file. Every error is InvalidArgument and names the flag.
  static absl::StatusOr<ScratchpadFlags> Parse(
      const RunCommandOptions& options);

  // Empty if the flags set nothing. Reads params.txt only if they use a name.
  absl::StatusOr<std::optional<Argument>> Fill(const Client& client,
                                               const KernelInfo& kernel) const;

 private:
  struct Value {
    double number = 0;
    bool is_bits = false;
  };

  absl::Status Add(const std::string& flag);

  std::string file_;
  std::map<std::string, Value> named_;
  std::map<uint32_t, uint32_t> words_;
};

}  // namespace npud::npuctl

#endif  // NPUD_TOOLS_NPUCTL_RUN_SCRATCHPAD_H_
