#ifndef NPUD_COMMON_BASE_VERSION_H_
#define NPUD_COMMON_BASE_VERSION_H_

#include <cstdint>

namespace npud {

inline constexpr char kVersion[] = "0.2.0";

// Grows whenever the API gains something that a peer could depend on.
inline constexpr uint32_t kApiLevel = 5;
// The oldest peer with which this version works.
inline constexpr uint32_t kOldestApiLevel = 1;

}  // namespace npud

#endif  // NPUD_COMMON_BASE_VERSION_H_
