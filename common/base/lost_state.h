#ifndef NPUD_COMMON_BASE_LOST_STATE_H_
#define NPUD_COMMON_BASE_LOST_STATE_H_

#include <string>

namespace npud {

// In place of the name of what runs load into the tiles.
inline constexpr char kSeveralConfigurations[] = "*";

// What runs load that load these two. An empty name is nothing.
inline std::string BothConfigurations(const std::string& a,
                                      const std::string& b) {
  if (a.empty() || b.empty()) return a + b;
  return a == b ? a : kSeveralConfigurations;
}

inline constexpr char kLostState[] =
    "this pinned kernel may have lost its tile state since its last run, "
    "because ";

// What a pinned kernel's result says, from npud or from the fast path.
inline std::string LostStateWarning(const std::string& cause) {
  return kLostState + cause +
         "; to keep others off the NPU, connect as an exclusive client";
}

inline bool IsLostStateWarning(const std::string& warning) {
  return warning.starts_with(kLostState);
}

}  // namespace npud

#endif  // NPUD_COMMON_BASE_LOST_STATE_H_
