#include "common/base/labels.h"

#include <algorithm>
#include <cstdlib>

#include "common/base/endpoints.h"
#include "common/base/text.h"

namespace npud {
namespace {

constexpr std::string_view kSeparator = " / ";
constexpr std::string_view kGap = "...";

std::string_view Variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

// Keeps more of the end, where file names and run numbers are.
std::string CutMiddle(std::string text, size_t limit) {
  if (text.size() <= limit) return text;
  const auto splits = [&](size_t at) { return (text[at] & 0xc0) == 0x80; };
  const size_t room = limit - kGap.size();
  size_t head = room / 4;
  size_t tail = text.size() - (room - head);
  while (splits(head)) --head;
  while (splits(tail)) ++tail;
  return text.replace(head, tail - head, kGap);
}

}  // namespace

std::string NestLabel(std::string_view outer, std::string_view inner,
                      size_t limit) {
  const std::string first = Printable(outer);
  const std::string last = Printable(inner);
  if (first.empty()) return CutMiddle(last, limit);
  if (last.empty() || first == last ||
      first.ends_with(std::string(kSeparator) + last)) {
    return CutMiddle(first, limit);
  }
  const size_t room = limit - kSeparator.size();
  const std::string end =
      CutMiddle(last, std::max(room / 3, room - std::min(room, first.size())));
  return CutMiddle(first, room - end.size()).append(kSeparator).append(end);
}

std::string InheritLabel(std::string_view label, size_t limit) {
  const std::string_view outer = Variable(kLabelVariable);
  const bool replaces =
      !label.empty() && outer == Variable(kDefaultLabelVariable);
  return NestLabel(replaces ? "" : outer, label, limit);
}

}  // namespace npud
