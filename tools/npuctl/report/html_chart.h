// The charts of the report's web page.

#ifndef NPUD_TOOLS_NPUCTL_REPORT_HTML_CHART_H_
#define NPUD_TOOLS_NPUCTL_REPORT_HTML_CHART_H_

#include <string>

#include "proto/admin.pb.h"

namespace npud::npuctl {

// Figures of slots and of waiters over time, or nothing if there is no data.
// They have no text from clients, and need the page's style sheet.
std::string HtmlCharts(const v1::Report& report);

}  // namespace npud::npuctl

#endif  // NPUD_TOOLS_NPUCTL_REPORT_HTML_CHART_H_
