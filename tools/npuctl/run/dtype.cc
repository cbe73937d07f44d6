#include "tools/npuctl/run/dtype.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"

namespace npud::npuctl {
namespace {

template <typename T>
T Load(const char* element) {
  T value;
  std::memcpy(&value, element, sizeof(value));
  return value;
}

template <typename T>
long double Read(const char* element) {
  return Load<T>(element);
}

long double ReadBfloat16(const char* element) {
  return std::bit_cast<float>(uint32_t{Load<uint16_t>(element)} << 16);
}

long double ReadFloat16(const char* element) {
  const auto bits = Load<uint16_t>(element);
  const int exponent = (bits >> 10) & 31;
  const int fraction = bits & 1023;
  double value = std::ldexp(fraction + 1024, exponent - 25);
  if (exponent == 0) value = std::ldexp(fraction, -24);
  if (exponent == 31) value = fraction == 0 ? INFINITY : NAN;
  return (bits & 0x8000) != 0 ? -value : value;
}

constexpr Dtype kDtypes[] = {
    {"bool", "b1", 1, Read<uint8_t>},
    {"int8", "i1", 1, Read<int8_t>},
    {"int16", "i2", 2, Read<int16_t>},
    {"int32", "i4", 4, Read<int32_t>},
    {"int64", "i8", 8, Read<int64_t>},
    {"uint8", "u1", 1, Read<uint8_t>},
    {"uint16", "u2", 2, Read<uint16_t>},
    {"uint32", "u4", 4, Read<uint32_t>},
    {"uint64", "u8", 8, Read<uint64_t>},
    {"float16", "f2", 2, ReadFloat16},
    // NumPy has no code for it, and saves ml_dtypes' as two opaque bytes.
    {"bfloat16", "V2", 2, ReadBfloat16},
    {"float32", "f4", 4, Read<float>},
    {"float64", "f8", 8, Read<double>},
};

bool IsClose(long double actual, long double expected,
             const Tolerance& tolerance) {
  if (actual == expected || (std::isnan(actual) && std::isnan(expected))) {
    return true;
  }
  return std::isfinite(actual) && std::isfinite(expected) &&
         std::abs(actual - expected) <=
             tolerance.absolute + tolerance.relative * std::abs(expected);
}

// Enough digits that two different values of the type never print alike.
std::string Number(long double value, const Dtype& dtype) {
  const int digits = dtype.size < 8 ? 10 : dtype.code[0] == 'f' ? 17 : 20;
  return absl::StrFormat("%.*Lg", digits, value);
}

std::string Position(uint64_t flat, const std::vector<uint64_t>& shape) {
  std::vector<uint64_t> position(shape.size());
  for (size_t i = shape.size(); i-- > 0; flat /= shape[i]) {
    position[i] = flat % shape[i];
  }
  return absl::StrCat("[", absl::StrJoin(position, ","), "]");
}

}  // namespace

std::span<const Dtype> AllDtypes() { return kDtypes; }

const Dtype* FindDtype(std::string_view name) {
  const auto* found = std::ranges::find(kDtypes, name, &Dtype::name);
  return found == std::end(kDtypes) ? nullptr : found;
}

std::string DtypeNames() {
  return absl::StrJoin(kDtypes, ", ", [](std::string* out, const Dtype& dtype) {
    out->append(dtype.name);
  });
}

uint64_t ArrayType::bytes() const {
  uint64_t total = dtype->size;
  for (const uint64_t extent : shape) {
    if (__builtin_mul_overflow(total, extent, &total)) {
      total = std::numeric_limits<uint64_t>::max();
    }
  }
  return total;
}

std::string Describe(const ArrayType& type) {
  return absl::StrCat(type.dtype->name, "[", absl::StrJoin(type.shape, ","),
                      "]");
}

absl::Status Compare(std::string_view actual, std::string_view expected,
                     const ArrayType& type, const Tolerance& tolerance) {
  if (actual == expected) return absl::OkStatus();
  const Dtype& dtype = *type.dtype;
  const uint64_t count = expected.size() / dtype.size;
  uint64_t wrong = 0;
  long double largest = 0;
  std::string first;
  for (uint64_t i = 0; i < count; ++i) {
    const long double got = dtype.read(&actual[i * dtype.size]);
    const long double wanted = dtype.read(&expected[i * dtype.size]);
    if (IsClose(got, wanted, tolerance)) continue;
    const long double difference = std::abs(got - wanted);
    if (std::isnan(difference) || difference > largest) largest = difference;
    if (wrong++ == 0) {
      first = absl::StrCat(Position(i, type.shape), " is ", Number(got, dtype),
                           " instead of ", Number(wanted, dtype));
    }
  }
  if (wrong == 0) return absl::OkStatus();
  return absl::AbortedError(absl::StrCat(
      wrong, " of ", count, " ", dtype.name, " elements differ; ", first,
      ", and the largest difference is ", Number(largest, dtype)));
}

}  // namespace npud::npuctl
