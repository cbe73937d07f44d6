// A report for a terminal, and for GitHub.

#ifndef NPUD_TOOLS_NPUCTL_REPORT_TEXT_H_
#define NPUD_TOOLS_NPUCTL_REPORT_TEXT_H_

#include <string>

#include "tools/npuctl/report/document.h"

namespace npud::npuctl {

std::string ToTables(const Document& document);

// Leaves out the rows that would take it past GitHub's 1 MiB for a job summary.
std::string ToMarkdown(const Document& document);

}  // namespace npud::npuctl

#endif  // NPUD_TOOLS_NPUCTL_REPORT_TEXT_H_
