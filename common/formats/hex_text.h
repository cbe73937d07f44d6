// Instructions as text: 32-bit words in hex, separated by white space.
//
// These all read the same: LF, CRLF or CR; ASCII, UTF-8, UTF-16 or UTF-32, with
// or without a byte order mark; either case; a 0x prefix or none; blank lines;
// comments that begin with #, // or ;, and a missing final newline.

#ifndef NPUD_COMMON_FORMATS_HEX_TEXT_H_
#define NPUD_COMMON_FORMATS_HEX_TEXT_H_

#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace npud::formats {

// Whether `bytes` begins as text does, in one of the encodings above. No binary
// stream does.
bool LooksLikeText(std::string_view bytes);

struct HexWords {
  std::string binary;  // Little-endian.
  // All words have 8 digits but the last, and the text ends right after it.
  bool cut_short = false;
};

// An error names the line.
absl::StatusOr<HexWords> DecodeHexText(std::string_view untrusted);

}  // namespace npud::formats

#endif  // NPUD_COMMON_FORMATS_HEX_TEXT_H_
