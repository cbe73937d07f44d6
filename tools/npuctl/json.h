// What `run` and `status` print with --json.

#ifndef NPUD_TOOLS_NPUCTL_JSON_H_
#define NPUD_TOOLS_NPUCTL_JSON_H_

#include <string>

#include "absl/status/status.h"
#include "tools/npuctl/run_report.h"

namespace google::protobuf {
class Message;
}  // namespace google::protobuf

namespace npud::npuctl {

// Every field under its own name, even when unset. Protobuf's own printer would
// quote 64-bit numbers and leave out unset messages.
std::string ToJson(const google::protobuf::Message& message);

std::string ToJson(const RunReport& report, const absl::Status& outcome);

}  // namespace npud::npuctl

#endif  // NPUD_TOOLS_NPUCTL_JSON_H_
