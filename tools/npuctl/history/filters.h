// What the views of npud's history have in common.

#ifndef NPUD_TOOLS_NPUCTL_HISTORY_FILTERS_H_
#define NPUD_TOOLS_NPUCTL_HISTORY_FILTERS_H_

#include <string>

#include "absl/status/statusor.h"
#include "proto/admin.pb.h"

namespace npud::npuctl {

// As on the command line. What is empty matches all.
struct HistoryFilters {
  // How long ago, or a local date and time.
  std::string since;
  // A name or a number.
  std::string user;
  std::string label;
};

// A request for the stored events that match. Errors name the flag.
absl::StatusOr<v1::ReadEventsRequest> RequestFor(const HistoryFilters& filters);

// Passes a response's `history_fault` on to standard error, if it has one.
void SayHistoryFault(const std::string& fault);

}  // namespace npud::npuctl

#endif  // NPUD_TOOLS_NPUCTL_HISTORY_FILTERS_H_
