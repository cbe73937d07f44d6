#include "common/formats/hex_text.h"

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <optional>

#include "absl/strings/ascii.h"
#include "common/base/text.h"
#include "common/formats/message.h"

namespace npud::formats {
namespace {

constexpr size_t kWordDigits = 8;
constexpr size_t kSniffedBytes = 256;
constexpr std::string_view kUtf8Mark = "\xEF\xBB\xBF";
constexpr uint32_t kWideMark = 0xFEFF;
constexpr char kDosEndOfFile = '\x1A';

struct Encoding {
  size_t unit = 1;  // Bytes in a code unit.
  bool big_endian = false;
};

uint32_t UnitAt(std::string_view bytes, size_t at, Encoding encoding) {
  uint32_t value = 0;
  for (size_t i = 0; i < encoding.unit; ++i) {
    const size_t next = encoding.big_endian ? i : encoding.unit - 1 - i;
    value = value << 8 | static_cast<uint8_t>(bytes[at + next]);
  }
  return value;
}

bool IsControl(uint32_t unit) {
  return unit < ' ' && !absl::ascii_isspace(unit) && unit != kDosEndOfFile;
}

// Hex text begins with a mark or with ASCII, which shows the width of a unit.
std::optional<Encoding> DetectEncoding(std::string_view bytes) {
  bytes = bytes.substr(0, kSniffedBytes);
  for (const Encoding encoding : {Encoding{1}, Encoding{4}, Encoding{4, true},
                                  Encoding{2}, Encoding{2, true}}) {
    if (bytes.size() < encoding.unit) continue;
    const uint32_t first = UnitAt(bytes, 0, encoding);
    bool text = first < 0x80 || first == kWideMark ||
                (encoding.unit == 1 && bytes.starts_with(kUtf8Mark));
    for (size_t at = 0; text && at + encoding.unit <= bytes.size();
         at += encoding.unit) {
      text = !IsControl(UnitAt(bytes, at, encoding));
    }
    if (text) return encoding;
  }
  return std::nullopt;
}

// Only comments may hold more than ASCII, so the rest becomes '?'.
std::string Narrow(std::string_view bytes, Encoding encoding) {
  std::string text;
  text.reserve(bytes.size() / encoding.unit);
  for (size_t at = 0; at + encoding.unit <= bytes.size(); at += encoding.unit) {
    const uint32_t unit = UnitAt(bytes, at, encoding);
    if (unit != kWideMark) text += unit < 0x80 ? static_cast<char>(unit) : '?';
  }
  return text;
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
  return DetectEncoding(bytes).has_value();
}

absl::StatusOr<HexWords> DecodeHexText(std::string_view untrusted) {
  const Encoding encoding = DetectEncoding(untrusted).value_or(Encoding{});
  if (encoding.unit == 1) return DecodeNarrow(untrusted);
  return DecodeNarrow(Narrow(untrusted, encoding));
}

}  // namespace npud::formats
