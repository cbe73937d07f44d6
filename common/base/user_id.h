#ifndef NPUD_COMMON_BASE_USER_ID_H_
#define NPUD_COMMON_BASE_USER_ID_H_

#include <sys/types.h>

#include <compare>
#include <string>

namespace npud {

// Stands for the container of a process that npud cannot look at.
inline constexpr char kUnknownContainer[] = "?";

// Who has designs, share groups, quotas and a turn of their own. Two containers
// with one uid are two users.
struct UserId {
  bool in_known_container() const {
    return !container.empty() && container != kUnknownContainer;
  }

  auto operator<=>(const UserId&) const = default;

  uid_t uid = 0;
  // The first 12 digits of its id, as engines print it, or else its name. It is
  // printable, and empty for those who are where npud is.
  std::string container;
};

}  // namespace npud

#endif  // NPUD_COMMON_BASE_USER_ID_H_
