#include "common/base/text.h"

#include <array>
#include <bit>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"

namespace npud {
namespace {

bool IsPrintable(char32_t c) {
  const bool control = c < 0x20 || (c >= 0x7f && c < 0xa0);
  const bool layout = (c >= 0x2028 && c <= 0x202e) ||  // Breaks and overrides.
                      (c >= 0x2066 && c <= 0x2069);
  const bool surrogate = c >= 0xd800 && c < 0xe000;
  return !control && !layout && !surrogate && c <= 0x10ffff;
}

// The length of the printable character that starts `text`, or 0.
size_t PrintablePrefix(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text[0]);
  const size_t length = std::countl_one(lead);
  if (length == 0) return IsPrintable(lead) ? 1 : 0;
  if (length == 1 || length > 4 || length > text.size()) return 0;
  char32_t c = lead & (0x7f >> length);
  for (const char next : text.substr(1, length - 1)) {
    if ((next & 0xc0) != 0x80) return 0;
    c = c << 6 | (next & 0x3f);
  }
  constexpr std::array<char32_t, 5> kSmallest = {0, 0, 0x80, 0x800, 0x10000};
  return c >= kSmallest[length] && IsPrintable(c) ? length : 0;
}

bool StartsWithEscape(std::string_view text) {
  return text.size() >= 4 && text.starts_with("\\x") &&
         absl::ascii_isxdigit(text[2]) && absl::ascii_isxdigit(text[3]);
}

// PrintablePrefix, between quotes. An escape stays as it is, since most text
// has been through Printable. Any other backslash could hide the closing quote.
size_t QuotablePrefix(std::string_view text) {
  if (StartsWithEscape(text)) return 4;
  return text[0] == '\'' || text[0] == '\\' ? 0 : PrintablePrefix(text);
}

std::string Escape(std::string_view untrusted, size_t limit,
                   size_t (*harmless_prefix)(std::string_view)) {
  std::string result;
  while (!untrusted.empty()) {
    if (result.size() >= limit) return result + "...";
    if (const size_t length = harmless_prefix(untrusted); length > 0) {
      result += untrusted.substr(0, length);
      untrusted.remove_prefix(length);
    } else {
      absl::StrAppendFormat(&result, "\\x%02x", untrusted[0] & 0xff);
      untrusted.remove_prefix(1);
    }
  }
  return result;
}

}  // namespace

std::string Printable(std::string_view untrusted, size_t limit) {
  return Escape(untrusted, limit, PrintablePrefix);
}

std::string Quoted(std::string_view untrusted, size_t limit) {
  return absl::StrCat("'", Escape(untrusted, limit, QuotablePrefix), "'");
}

std::string FormatBytes(uint64_t bytes) {
  constexpr std::array kUnits = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  auto value = static_cast<double>(bytes);
  size_t unit = 0;
  for (; value >= 1024; ++unit) value /= 1024;
  return absl::StrFormat("%.4g %s", value, kUnits[unit]);
}

std::string Counted(uint64_t count, const std::string& noun) {
  return absl::StrCat(count, " ", noun, count == 1 ? "" : "s");
}

}  // namespace npud
