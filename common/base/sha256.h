#ifndef NPUD_COMMON_BASE_SHA256_H_
#define NPUD_COMMON_BASE_SHA256_H_

#include <string>
#include <string_view>

namespace npud {

// The name of an artifact: its SHA-256 as 64 lower-case hex digits.
std::string Sha256Hex(std::string_view bytes);

}  // namespace npud

#endif  // NPUD_COMMON_BASE_SHA256_H_
