// mlir-aie's params.txt, which names the words of a scratchpad:
//
//   COUNT
//   NAME WORD TYPE KIND [MIN MAX]     for each parameter; "-" is no limit
//   COUNT                             newer compilers only
//   LENGTH OFFSET STEP MAX            OFFSET + STEP * LENGTH may not pass MAX

#ifndef NPUD_COMMON_FORMATS_PARAMETER_FILE_H_
#define NPUD_COMMON_FORMATS_PARAMETER_FILE_H_

#include <cstdint>
#include <filesystem>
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
    uint32_t word = 0;
    std::string type;  // MLIR's name, such as "i32" or "bf16".
    // Firmware clears a register's lowest bits, so some kinds are moved up.
    uint32_t shift = 0;
    int64_t least = INT32_MIN;
    int64_t most = INT32_MAX;
  };

  // An error names the line.
  static absl::StatusOr<ParameterFile> Parse(std::string_view untrusted);

  // For clients only. An error names the path, and is NotFound if that is
  // missing.
  static absl::StatusOr<ParameterFile> Read(const std::filesystem::path& path);

  // Sets one word of `scratchpad`. `number` is converted to the parameter's
  // type, unless it `is_bits`, which are then that type's already.
  absl::Status Set(std::string_view name, double number, bool is_bits,
                   std::span<uint32_t> scratchpad) const;

  // Refuses an offset and a length that together leave their buffer.
  absl::Status CheckTogether(std::span<const uint32_t> scratchpad) const;

  const std::vector<Parameter>& parameters() const { return parameters_; }

 private:
  using Fields = std::span<const std::string_view>;

  struct JointLimit {
    Parameter length;
    Parameter offset;
    int32_t step = 0;
    int64_t most = 0;
  };

  absl::StatusOr<const Parameter*> Find(std::string_view name) const;
  absl::Status AddParameter(Fields fields);
  absl::Status AddJointLimit(Fields fields);

  std::vector<Parameter> parameters_;
  std::vector<JointLimit> joint_limits_;
};

}  // namespace npud::formats

#endif  // NPUD_COMMON_FORMATS_PARAMETER_FILE_H_
