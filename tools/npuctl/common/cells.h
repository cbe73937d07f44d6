// The short forms that the views of npud share.

#ifndef NPUD_TOOLS_NPUCTL_COMMON_CELLS_H_
#define NPUD_TOOLS_NPUCTL_COMMON_CELLS_H_

#include <cstdint>
#include <string>

#include "absl/time/time.h"
#include "proto/admin.pb.h"
#include "proto/status.pb.h"

namespace npud::npuctl {

// "-" for what is empty or 0.
std::string OrDash(const std::string& text);
std::string OrDash(uint64_t number);

// The number, if the user has no name here, and then "@" and any container.
std::string UserName(uint32_t uid, const std::string& container);

// At most 6 characters: "52us", "1.2ms", "35ms", "4.0s", "12m03s", "3h05m".
std::string ShortTime(absl::Duration time);

absl::Time EndOf(const v1::Event& event);
// Local time, with the date only if that is not today.
std::string TimeOfDay(absl::Time time, bool milliseconds = false);

// Such as "a free slot", for a Waiter's `waiting_for` and `kind`.
std::string WaitInWords(const std::string& waiting_for,
                        const std::string& kind);

// "3 of 16 used", and what else takes slots.
std::string DescribeSlots(const v1::Budget& budget);

}  // namespace npud::npuctl

#endif  // NPUD_TOOLS_NPUCTL_COMMON_CELLS_H_
