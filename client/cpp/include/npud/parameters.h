// The names of a scratchpad's words, from the params.txt that mlir-aie writes
// beside a full ELF.
//
//   const npud::KernelInfo& info = kernel.info();
//   auto names = npud::Parameters::Load("params.txt", info.name).value();
//   npud::Buffer words = client.Allocate(info.scratchpad_bytes).value();
//   absl::Status set = names.Write({{"position", 7}}, words.span<uint32_t>());
//   auto result = kernel.Run({in, out, npud::Scratchpad(words)});

#ifndef NPUD_PARAMETERS_H_
#define NPUD_PARAMETERS_H_

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string_view>
#include <utility>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "npud/export.h"

namespace npud {
namespace formats {
class ParameterFile;
}  // namespace formats

struct ParameterValue {
  template <typename Number>
  ParameterValue(std::string_view name, Number number, bool is_bits = false)
      : name(name), number(static_cast<double>(number)), is_bits(is_bits) {}

  std::string_view name;
  double number;  // It is converted to the parameter's type,
  bool is_bits;   // unless it is that type's bits already.
};

// Any thread may use it. It never contacts npud.
class Parameters {
 public:
  // `kernel` is KernelInfo::name, which is needed where kernels share words.
  // kNotFound if the file is missing, and otherwise kInvalidArgument.
  NPUD_API static absl::StatusOr<Parameters> Load(
      const std::filesystem::path& path, std::string_view kernel = {});

  // Encodes the values as the NPU expects them, and leaves the other words
  // alone. It writes none, and gives kInvalidArgument, if a name is unknown or
  // a value does not fit its type or the limits that the compiler gave it.
  NPUD_API absl::Status Write(absl::Span<const ParameterValue> values,
                              absl::Span<uint32_t> scratchpad) const;

 private:
  explicit Parameters(std::shared_ptr<const formats::ParameterFile> file)
      : file_(std::move(file)) {}

  std::shared_ptr<const formats::ParameterFile> file_;
};

}  // namespace npud

#endif  // NPUD_PARAMETERS_H_
