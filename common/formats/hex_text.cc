#include "common/formats/hex_text.h"

#include <algorithm>
#include <charconv>
#include <cstdint>

#include "absl/strings/ascii.h"
#include "common/base/text.h"
#include "common/formats/message.h"
#include "common/formats/narrow_text.h"

namespace npud::formats {
namespace {

constexpr size_t kWordDigits = 8;
constexpr size_t kSniffedBytes = 256;
// Files that were joined have byte order marks in the middle too.
constexpr std::string_view kUtf8Mark = "\xEF\xBB\xBF";
constexpr char kDosEndOfFile = '\x1A';

bool IsControl(unsigned char c) {
  return c < ' ' && !absl::ascii_isspace(c) && c != kDosEndOfFile;
}

bool StartsComment(std::string_view text) {
  return text.starts_with('#') || text.starts_with(';') ||
         text.starts_with("//");
}

bool IsBlank(char c) { return absl::ascii_isspace(c) || c == kDosEndOfFile; }

// Removes white space and comments from the front, counting lines.
void SkipToWord(std::string_view& text, size_t& line) {
  while (!text.empty()) {
    if (StartsComment(text)) {
      text.remove_prefix(std::min(text.find_first_of("\r\n"), text.size()));
    } else if (text.starts_with(kUtf8Mark)) {
      text.remove_prefix(kUtf8Mark.size());
    } else if (IsBlank(text[0])) {
      if (text[0] == '\n' || (text[0] == '\r' && !text.starts_with("\r\n"))) {
        ++line;
      }
      text.remove_prefix(1);
    } else {
      return;
    }
  }
}

std::string_view TakeWord(std::string_view& text) {
  size_t size = 0;
  while (size < text.size() && !IsBlank(text[size]) &&
         !StartsComment(text.substr(size))) {
    ++size;
  }
  const std::string_view word = text.substr(0, size);
  text.remove_prefix(size);
  return word;
}

absl::StatusOr<HexWords> DecodeNarrow(std::string_view text) {
  HexWords words;
  bool all_padded = true;
  size_t line = 1;
  for (SkipToWord(text, line); !text.empty(); SkipToWord(text, line)) {
    const std::string_view word = TakeWord(text);
    std::string_view digits = word;
    if (digits.starts_with("0x") || digits.starts_with("0X")) {
      digits.remove_prefix(2);
    }
    uint32_t value = 0;
    const auto [end, error] =
        std::from_chars(digits.begin(), digits.end(), value, 16);
    if (error != std::errc() || end != digits.end() ||
        digits.size() > kWordDigits) {
      return Refuse("the instructions are text, but line ", line, " has ",
                    Quoted(word, 40),
                    " where a word of up to 8 hex digits belongs");
    }
    const bool padded = digits.size() == kWordDigits;
    words.cut_short =
        !padded && all_padded && text.empty() && !words.binary.empty();
    all_padded &= padded;
    words.binary.append(reinterpret_cast<const char*>(&value), sizeof(value));
  }
  return words;
}

}  // namespace

bool LooksLikeText(std::string_view bytes) {
  const std::string start = NarrowText(bytes.substr(0, kSniffedBytes));
  return std::ranges::none_of(start, IsControl);
}

absl::StatusOr<HexWords> DecodeHexText(std::string_view untrusted) {
  return DecodeNarrow(NarrowText(untrusted));
}

}  // namespace npud::formats
