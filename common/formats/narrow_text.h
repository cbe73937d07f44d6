#ifndef NPUD_COMMON_FORMATS_NARROW_TEXT_H_
#define NPUD_COMMON_FORMATS_NARROW_TEXT_H_

#include <string>
#include <string_view>

namespace npud::formats {

// A file in UTF-8, UTF-16 or UTF-32, with one byte for each code unit and no
// byte order mark. It serves formats that are ASCII outside their comments:
// wider units become '?', and bytes that are not UTF-8 stay as they are.
std::string NarrowText(std::string_view untrusted);

}  // namespace npud::formats

#endif  // NPUD_COMMON_FORMATS_NARROW_TEXT_H_
