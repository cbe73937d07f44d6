// Events, for people to read.

#ifndef NPUD_TOOLS_NPUCTL_HISTORY_EVENT_TEXT_H_
#define NPUD_TOOLS_NPUCTL_HISTORY_EVENT_TEXT_H_

#include <string>

#include "proto/admin.pb.h"
#include "tools/npuctl/common/terminal.h"

namespace npud::npuctl {

// What happened, such as "job 7 waits for a free slot".
std::string Headline(const v1::Event& event);

// Such as "alice, pid 4711, 'matmul'"; empty for the device's events.
std::string DescribeOwner(const v1::Event& event);

// One printable line with the time, both of those and the detail.
std::string EventLine(const v1::Event& event);

// Where each job's time went, with a line under it if there is more to say.
class JobsTable {
 public:
  void Add(const v1::Event& job);
  std::string Format() const { return FormatTable(rows_); }

 private:
  Table rows_ = {{"JOB", "ENDED", "OUTCOME", "KIND", "QUEUE", "LOAD", "SYNC",
                  "NPU", "HELD", "TOTAL", "USER", "PID", "LABEL"}};
};

}  // namespace npud::npuctl

#endif  // NPUD_TOOLS_NPUCTL_HISTORY_EVENT_TEXT_H_
