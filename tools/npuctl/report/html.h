// A report as one web page, which has no script and loads nothing.

#ifndef NPUD_TOOLS_NPUCTL_REPORT_HTML_H_
#define NPUD_TOOLS_NPUCTL_REPORT_HTML_H_

#include <string>

#include "proto/admin.pb.h"
#include "tools/npuctl/report/document.h"

namespace npud::npuctl {

// `report`, from which `document` was composed, has the charts' data.
std::string ToHtml(const Document& document, const v1::Report& report);

}  // namespace npud::npuctl

#endif  // NPUD_TOOLS_NPUCTL_REPORT_HTML_H_
