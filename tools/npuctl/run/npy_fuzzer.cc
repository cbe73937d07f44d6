// The .npy parser, on the input itself and on a sound file that the input
// edits, since no design is a seed for it.

#include <algorithm>
#include <string>
#include <string_view>

#include "common/base/text.h"
#include "tests/fuzz/fuzz_target.h"
#include "tools/npuctl/run/dtype.h"
#include "tools/npuctl/run/npy.h"

namespace npud::npuctl {
namespace {

constexpr size_t kMaxInputForEdits = 128;

// Returns whether the file was accepted.
bool Check(std::string_view file) {
  const absl::StatusOr<NpyArray> array = ParseNpy(file);
  if (!array.ok()) {
    const std::string message(array.status().message());
    Require(absl::IsInvalidArgument(array.status()), "a bad file is refused");
    Require(Printable(message) == message, "a refusal is printable");
    return false;
  }
  Require(array->type.bytes() == array->data.size(), "the shape fits the data");
  const std::string written = NpyHeader(array->type).append(array->data);
  const absl::StatusOr<NpyArray> again = ParseNpy(written);
  Require(
      again.ok() && again->type == array->type && again->data == array->data,
      "an array that is written reads back the same");
  return true;
}

// Three bytes choose the array. Each later pair is a position and a new byte.
void CheckEdits(const uint8_t* data, size_t size) {
  if (size < 3) return;
  ArrayType type = {.dtype = &AllDtypes()[data[0] % AllDtypes().size()]};
  type.shape.assign(data[1] % 4, data[2] % 4);
  std::string file = NpyHeader(type).append(type.bytes(), 'x');
  Require(Check(file), "a sound file is accepted");
  for (size_t at = 3; at + 1 < std::min(size, kMaxInputForEdits); at += 2) {
    std::string edited = file;
    const size_t position = data[at] % file.size();
    edited[position] = static_cast<char>(data[at + 1]);
    Check(std::string_view(edited).substr(0, position + 1));
    if (Check(edited)) file = edited;
  }
}

}  // namespace
}  // namespace npud::npuctl

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  npud::npuctl::Check({reinterpret_cast<const char*>(data), size});
  npud::npuctl::CheckEdits(data, size);
  return 0;
}
