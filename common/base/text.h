// Puts other people's text, sizes and counts into messages.

#ifndef NPUD_COMMON_BASE_TEXT_H_
#define NPUD_COMMON_BASE_TEXT_H_

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace npud {

// Returns `untrusted` as one line of valid UTF-8 that cannot steer a terminal.
// Control characters, direction overrides and invalid bytes become \xNN, and
// whatever lies past `limit` bytes becomes "...". Applying it twice is
// harmless.
std::string Printable(std::string_view untrusted, size_t limit = 4096);

// Printable, in single quotes that the text can neither close nor escape: a
// quote becomes \x27, and a backslash that begins no \xNN becomes \x5c.
std::string Quoted(std::string_view untrusted, size_t limit = 256);

// "512 B", "64 KiB", "1.5 MiB".
std::string FormatBytes(uint64_t bytes);

// "1 context", "2 contexts".
std::string Counted(uint64_t count, const std::string& noun);

}  // namespace npud

#endif  // NPUD_COMMON_BASE_TEXT_H_
