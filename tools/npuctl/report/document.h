// What a report says, apart from its form. All its text is plain and printable,
// and each form escapes it.

#ifndef NPUD_TOOLS_NPUCTL_REPORT_DOCUMENT_H_
#define NPUD_TOOLS_NPUCTL_REPORT_DOCUMENT_H_

#include <string>
#include <utility>
#include <vector>

#include "proto/admin.pb.h"
#include "tools/npuctl/history/filters.h"

namespace npud::npuctl {

struct Column {
  enum class Kind {
    kWord,    // A word or a time of npuctl's own.
    kNumber,  // A count or a duration.
    kName,    // A label, or a user.
    kProse,   // An error's text.
  };

  std::string title;
  Kind kind;
};

struct Section {
  std::string title;
  // Shown under the table, or in its place if that has no rows.
  std::string note;
  std::vector<Column> columns;
  std::vector<std::vector<std::string>> rows;
  // If not empty, each row's weight from 0 to 1.
  std::vector<double> weights;
};

struct Document {
  // With "(simulated)", if it is.
  std::string title;
  // The period and the filters.
  std::string scope;
  // The sums, each as a title and a value, and as one sentence.
  std::vector<std::pair<std::string, std::string>> totals;
  std::string summary;
  // The heaviest row's name, and the rest of a sentence about it. Both are
  // empty if nothing held the NPU.
  std::string hog;
  std::string hog_deeds;
  // Why it may not be the whole story.
  std::vector<std::string> caveats;
  std::vector<Section> sections;
};

// `failures` has the latest ones, the oldest first.
Document Compose(const v1::Report& report,
                 const v1::ReadEventsResponse& failures,
                 const HistoryFilters& filters);

// Such as "4.0s", or "-" for 0.
std::string Seconds(double seconds);

}  // namespace npud::npuctl

#endif  // NPUD_TOOLS_NPUCTL_REPORT_DOCUMENT_H_
