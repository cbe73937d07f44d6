#include "tools/npuctl/run/npy.h"

#include <algorithm>
#include <cstdint>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "common/base/status_macros.h"
#include "common/base/text.h"

namespace npud::npuctl {
namespace {

constexpr absl::string_view kMagic = "\x93NUMPY";
constexpr size_t kMaxDimensions = 64;

absl::Status Damaged(absl::string_view what) {
  return absl::InvalidArgumentError(absl::StrCat(
      "the .npy file is damaged: ", what, "; write it again with numpy.save"));
}

// What follows `key` and its colon in the header, a Python dict. Empty if the
// key is missing.
absl::string_view ValueOf(absl::string_view header, absl::string_view key) {
  for (const char* quote : {"'", "\""}) {
    const size_t at = header.find(absl::StrCat(quote, key, quote));
    if (at == absl::string_view::npos) continue;
    absl::string_view rest =
        absl::StripLeadingAsciiWhitespace(header.substr(at + key.size() + 2));
    if (absl::ConsumePrefix(&rest, ":")) {
      return absl::StripLeadingAsciiWhitespace(rest);
    }
  }
  return {};
}

absl::StatusOr<const Dtype*> ParseDtype(absl::string_view value) {
  if (value.empty()) return Damaged("its header has no 'descr'");
  const bool quoted = value[0] == '\'' || value[0] == '"';
  const absl::string_view descr =
      quoted ? value.substr(1, value.find(value[0], 1) - 1) : "structured";
  absl::string_view code = descr;
  if (code.find_first_of("<>|=") == 0) code.remove_prefix(1);
  const auto dtypes = AllDtypes();
  const auto found = std::ranges::find(dtypes, code, &Dtype::code);
  if (found == dtypes.end()) {
    return absl::InvalidArgumentError(
        absl::StrCat("the array's type ", Quoted(std::string(descr)),
                     " is not supported; save it as one of ", DtypeNames()));
  }
  if (descr[0] == '>' && found->size > 1) {
    return absl::InvalidArgumentError(absl::StrCat(
        "the array is big-endian; save array.astype('<", code, "') instead"));
  }
  return &*found;
}

absl::StatusOr<std::vector<uint64_t>> ParseShape(absl::string_view value) {
  const size_t end = value.find(')');
  if (!absl::StartsWith(value, "(") || end == absl::string_view::npos) {
    return Damaged("its header has no 'shape'");
  }
  std::vector<uint64_t> shape;
  for (const absl::string_view extent :
       absl::StrSplit(value.substr(1, end - 1), ',', absl::SkipWhitespace())) {
    if (shape.size() == kMaxDimensions ||
        !absl::SimpleAtoi(extent, &shape.emplace_back())) {
      return Damaged("its shape is not a short list of sizes");
    }
  }
  return shape;
}

absl::StatusOr<ArrayType> ParseHeader(absl::string_view header) {
  ArrayType type;
  NPUD_ASSIGN_OR_RETURN(type.dtype, ParseDtype(ValueOf(header, "descr")));
  NPUD_ASSIGN_OR_RETURN(type.shape, ParseShape(ValueOf(header, "shape")));
  const absl::string_view fortran = ValueOf(header, "fortran_order");
  if (absl::StartsWith(fortran, "False")) return type;
  if (!absl::StartsWith(fortran, "True")) {
    return Damaged("its header has no 'fortran_order'");
  }
  if (std::ranges::count_if(type.shape, [](uint64_t n) { return n > 1; }) > 1) {
    return absl::InvalidArgumentError(
        "the array is in Fortran order; save numpy.ascontiguousarray(array) "
        "instead");
  }
  return type;
}

}  // namespace

bool IsNpy(std::string_view file) {
  return absl::StartsWith({file.data(), file.size()}, kMagic);
}

absl::StatusOr<NpyArray> ParseNpy(std::string_view untrusted) {
  absl::string_view rest(untrusted.data(), untrusted.size());
  if (!absl::ConsumePrefix(&rest, kMagic)) {
    return Damaged("it does not start with \\x93NUMPY");
  }
  if (rest.size() < 6) return Damaged("it ends inside its header");
  const int version = static_cast<uint8_t>(rest[0]);
  if (version < 1 || version > 3) {
    return Damaged(absl::StrCat("its version is ", version, ", not 1 to 3"));
  }
  const size_t length_bytes = version == 1 ? 2 : 4;
  size_t length = 0;
  for (size_t i = 0; i < length_bytes; ++i) {
    length |= size_t{static_cast<uint8_t>(rest[2 + i])} << (8 * i);
  }
  rest.remove_prefix(2 + length_bytes);
  if (length > rest.size()) return Damaged("it ends inside its header");
  NpyArray array = {.data = {rest.data() + length, rest.size() - length}};
  NPUD_ASSIGN_OR_RETURN(array.type, ParseHeader(rest.substr(0, length)));
  if (array.type.bytes() != array.data.size()) {
    return Damaged(absl::StrCat(Describe(array.type), " takes ",
                                array.type.bytes(), " bytes, but it has ",
                                array.data.size()));
  }
  return array;
}

std::string NpyHeader(const ArrayType& type) {
  std::string dict = absl::StrCat(
      "{'descr': '", type.dtype->size == 1 ? "|" : "<", type.dtype->code,
      "', 'fortran_order': False, 'shape': (", absl::StrJoin(type.shape, ", "),
      type.shape.size() == 1 ? "," : "", "), }");
  // The data starts on a multiple of 64 bytes.
  const size_t unpadded = kMagic.size() + 4 + dict.size() + 1;
  dict.append((64 - unpadded % 64) % 64, ' ');
  dict += '\n';
  const char version_and_length[] = {1, 0, static_cast<char>(dict.size() % 256),
                                     static_cast<char>(dict.size() / 256)};
  return absl::StrCat(kMagic, absl::string_view(version_and_length, 4), dict);
}

}  // namespace npud::npuctl
