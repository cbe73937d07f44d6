// Bounds-checked reads of little-endian data.

#ifndef NPUD_COMMON_FORMATS_BYTES_H_
#define NPUD_COMMON_FORMATS_BYTES_H_

#include <bit>
#include <cstdint>
#include <cstring>
#include <string_view>

namespace npud::formats {

static_assert(std::endian::native == std::endian::little);

inline constexpr uint32_t kWordBytes = 4;

// Whether `size` bytes at `offset` lie within `bytes`. Cannot overflow.
inline bool Holds(std::string_view bytes, uint64_t offset, uint64_t size) {
  return offset <= bytes.size() && size <= bytes.size() - offset;
}

// The integer at `offset`, or 0 if it is not all there.
template <typename T>
T Load(std::string_view bytes, uint64_t offset) {
  T value = 0;
  if (Holds(bytes, offset, sizeof(T))) {
    std::memcpy(&value, bytes.data() + offset, sizeof(T));
  }
  return value;
}

// `count` bits of `word`, from bit `first` up. `count` is below 32.
constexpr uint32_t Bits(uint32_t word, int first, int count) {
  return (word >> first) & ((uint32_t{1} << count) - 1);
}

}  // namespace npud::formats

#endif  // NPUD_COMMON_FORMATS_BYTES_H_
