// Puts messages together. Distributions build Abseil with a string_view of its
// own, so absl::StrCat does not take a std::string_view.

#ifndef NPUD_COMMON_FORMATS_MESSAGE_H_
#define NPUD_COMMON_FORMATS_MESSAGE_H_

#include <string>
#include <string_view>
#include <type_traits>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/string_view.h"

namespace npud::formats {

template <typename T>
decltype(auto) ForAbsl(const T& part) {
  if constexpr (std::is_same_v<T, std::string_view>) {
    return absl::string_view(part.data(), part.size());
  } else {
    return part;
  }
}

template <typename... Parts>
std::string Cat(const Parts&... parts) {
  return absl::StrCat(ForAbsl(parts)...);
}

// InvalidArgument.
template <typename... Parts>
absl::Status Refuse(const Parts&... parts) {
  return absl::InvalidArgumentError(Cat(parts...));
}

}  // namespace npud::formats

#endif  // NPUD_COMMON_FORMATS_MESSAGE_H_
