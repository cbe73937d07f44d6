// Packs and unpacks the little-endian records that every protocol here uses.

#ifndef NPUD_TOOLS_FIRMWARE_WIRE_H_
#define NPUD_TOOLS_FIRMWARE_WIRE_H_

#include <algorithm>
#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>

namespace npud::firmware {

// The record at `offset`, with zeros for what lies past the end.
template <typename T>
T Unpack(std::string_view bytes, size_t offset = 0) {
  T value{};
  if (offset < bytes.size()) {
    bytes.copy(reinterpret_cast<char*>(&value), sizeof(T), offset);
  }
  return value;
}

// The values' bytes, one after another.
template <typename... T>
std::string Pack(const T&... values) {
  std::string bytes((sizeof(T) + ...), 0);
  char* next = bytes.data();
  ((next =
        std::copy_n(reinterpret_cast<const char*>(&values), sizeof(T), next)),
   ...);
  return bytes;
}

// 32-bit words.
inline std::string Words(std::initializer_list<uint32_t> words) {
  return {reinterpret_cast<const char*>(words.begin()), 4 * words.size()};
}

}  // namespace npud::firmware

#endif  // NPUD_TOOLS_FIRMWARE_WIRE_H_
