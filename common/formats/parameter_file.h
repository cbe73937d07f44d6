// mlir-aie's params.txt, which names the words of a scratchpad. It has up to
// four lists, each after a line with its count. Older compilers write fewer.
//
//   NAME WORD TYPE KIND [MIN MAX]  a parameter; "-" is no word, or no limit
//   LENGTH OFFSET STEP MAX         OFFSET + STEP * LENGTH may not pass MAX
//   KERNEL COUNT NAME...           what a kernel reads; others reuse the words
//   NAME MULTIPLE                  its value must be a multiple of that

#ifndef NPUD_COMMON_FORMATS_PARAMETER_FILE_H_
#define NPUD_COMMON_FORMATS_PARAMETER_FILE_H_

#include <cstdint>
#include <filesystem>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace npud::formats {

// Immutable, and so thread-safe. What it refuses is InvalidArgument.
class ParameterFile {
 public:
  struct Parameter {
    std::string name;
    std::optional<uint32_t> word;  // Empty if the kernel does not read it.
    std::string kind;
    std::string type;  // MLIR's name, such as "i32" or "bf16".
    // Firmware clears a register's lowest bits, so some kinds are moved up.
    uint32_t shift = 0;
    int64_t least = INT32_MIN;
    int64_t most = INT32_MAX;
    int32_t multiple = 1;
  };

  // `kernel` is "kernel:instance". It may be empty unless kernels share words.
  // An error names the line.
  static absl::StatusOr<ParameterFile> Parse(std::string_view untrusted,
                                             std::string_view kernel = {});

  // For clients only. An error names the path, and is NotFound if that is
  // missing.
  static absl::StatusOr<ParameterFile> Read(const std::filesystem::path& path,
                                            std::string_view kernel);

  // Refuses a scratchpad that lacks one of the words.
  absl::Status CheckSize(size_t words) const;

  // Sets one word of `scratchpad`, which has passed CheckSize. `number` is
  // converted to the parameter's type, unless it `is_bits`, which are then that
  // type's already.
  absl::Status Set(std::string_view name, double number, bool is_bits,
                   std::span<uint32_t> scratchpad) const;

  // Refuses an offset and a length that together leave their buffer.
  absl::Status CheckTogether(std::span<const uint32_t> scratchpad) const;

  const std::vector<Parameter>& parameters() const { return parameters_; }

 private:
  using Fields = std::span<const std::string_view>;

  struct JointLimit {
    size_t length = 0;  // These two index the parameters.
    size_t offset = 0;
    int32_t step = 0;
    int64_t most = 0;
  };

  absl::StatusOr<size_t> Find(std::string_view name) const;
  absl::Status AddParameter(Fields fields);
  absl::Status AddJointLimit(Fields fields);
  absl::Status AddKernel(Fields fields, std::string_view kernel);
  absl::Status AddMultiple(Fields fields);

  std::vector<Parameter> parameters_;
  std::vector<JointLimit> joint_limits_;
  // The parameters of the kernel, if the file lists kernels and one is named.
  std::optional<std::set<size_t>> read_;
};

}  // namespace npud::formats

#endif  // NPUD_COMMON_FORMATS_PARAMETER_FILE_H_
