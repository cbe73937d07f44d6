#ifndef NPUD_COMMON_FORMATS_TESTING_CHECKS_H_
#define NPUD_COMMON_FORMATS_TESTING_CHECKS_H_

#include <initializer_list>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "common/formats/analysis.h"
#include "gtest/gtest.h"

namespace npud::formats {

using Phrases = std::initializer_list<const char*>;

inline testing::AssertionResult Says(const std::string& text, Phrases phrases) {
  for (const char* phrase : phrases) {
    if (text.find(phrase) == std::string::npos) {
      return testing::AssertionFailure()
             << "no \"" << phrase << "\" in: " << text;
    }
  }
  return testing::AssertionSuccess();
}

// Whether `status` is InvalidArgument, and its message has all of `phrases`.
inline testing::AssertionResult Refuses(const absl::Status& status,
                                        Phrases phrases) {
  if (!absl::IsInvalidArgument(status)) {
    return testing::AssertionFailure() << "the status is " << status;
  }
  return Says(std::string(status.message()), phrases);
}

template <typename T>
testing::AssertionResult Refuses(const absl::StatusOr<T>& result,
                                 Phrases phrases) {
  return Refuses(result.status(), phrases);
}

// Whether there is exactly one warning, and it has all of `phrases`.
inline testing::AssertionResult Warns(const std::vector<std::string>& warnings,
                                      Phrases phrases) {
  if (warnings.size() == 1) return Says(warnings[0], phrases);
  return testing::AssertionFailure() << testing::PrintToString(warnings);
}

// "0:read:64 2:write:128"
inline std::string Uses(const Analysis& analysis) {
  std::string text;
  for (const BufferUse& use : analysis.buffers) {
    text += (text.empty() ? "" : " ") + std::to_string(use.index) + ":" +
            AccessName(use.access) + ":" + std::to_string(use.bytes);
  }
  return text;
}

inline constexpr char kSampleUses[] = "0:read:64 2:write:128";

}  // namespace npud::formats

#endif  // NPUD_COMMON_FORMATS_TESTING_CHECKS_H_
