// `npuctl report`: who held the NPU, who waited, and what failed.

#ifndef NPUD_TOOLS_NPUCTL_REPORT_REPORT_H_
#define NPUD_TOOLS_NPUCTL_REPORT_REPORT_H_

#include <cstdint>
#include <optional>
#include <string>

#include "tools/npuctl/history/filters.h"

namespace npud {

struct ReportOptions {
  npuctl::HistoryFilters filters;
  // As in v1::ReportRequest.
  std::string by = "label";
  std::optional<uint32_t> rows;
  // At most one of these. Without any, it prints tables.
  bool json = false;
  bool markdown = false;
  std::optional<std::string> html;
};

// Returns the exit code.
int ShowReport(const ReportOptions& options);

}  // namespace npud

#endif  // NPUD_TOOLS_NPUCTL_REPORT_REPORT_H_
