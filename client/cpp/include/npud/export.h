#ifndef NPUD_EXPORT_H_
#define NPUD_EXPORT_H_

#include <cstdint>

// Marks what libnpud.so exports.
#define NPUD_API __attribute__((visibility("default")))

namespace npud {

// Room at the end of a public struct, which callers leave alone. A later
// release takes new fields from it, with zero meaning what happened before, so
// that programs need no rebuild.
struct Reserved {
  uint64_t words[8] = {};
};

// What is left of it after that.
template <int kWords>
struct StillReserved {
  uint64_t words[kWords] = {};
};

}  // namespace npud

#endif  // NPUD_EXPORT_H_
