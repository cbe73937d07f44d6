// Keeps a buffer's memfd, so that it can be given to the next npud too.

#ifndef NPUD_CLIENT_CPP_MEMFD_H_
#define NPUD_CLIENT_CPP_MEMFD_H_

#include <cstddef>
#include <span>

#include "absl/status/statusor.h"
#include "common/os/unique_fd.h"

namespace npud::client {

// Returns a descriptor for `memfd` that the program will not miss: one in the
// lower half of its soft limit, or else one beyond that limit. Returns an
// invalid one if the hard limit leaves no room.
UniqueFd Keep(UniqueFd memfd);

// Moves a mapping whose memfd was not kept onto a new one, at the same address.
// Nobody may write to it meanwhile.
absl::StatusOr<UniqueFd> Rehouse(std::span<std::byte> mapping);

}  // namespace npud::client

#endif  // NPUD_CLIENT_CPP_MEMFD_H_
