#include "common/formats/narrow_text.h"

#include <cstdint>

#include "rapidjson/encodedstream.h"
#include "rapidjson/memorystream.h"

namespace npud::formats {

std::string NarrowText(std::string_view untrusted) {
  constexpr int32_t kWideMark = 0xFEFF;
  rapidjson::MemoryStream memory(untrusted.data(), untrusted.size());
  rapidjson::AutoUTFInputStream<int32_t, rapidjson::MemoryStream> units(memory);
  std::string text;
  // The stream reads one unit ahead, and yields zeros after the end.
  while (memory.Tell() < untrusted.size() || units.Peek() != 0) {
    const int32_t unit = units.Take();
    if (unit == kWideMark) continue;
    text +=
        unit >= INT8_MIN && unit <= UINT8_MAX ? static_cast<char>(unit) : '?';
  }
  return text;
}

}  // namespace npud::formats
