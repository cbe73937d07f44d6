// To npud, a trace is one more buffer, or the tail of one. These turn it into
// the text that mlir-aie's trace parser reads.

#ifndef NPUD_TRACE_H_
#define NPUD_TRACE_H_

#include <filesystem>
#include <string>

#include "absl/status/status.h"
#include "npud/buffer.h"
#include "npud/export.h"

namespace npud {

// One line of 8 hex digits for each 32-bit word.
NPUD_API std::string FormatTrace(const Buffer& trace);

// Writes FormatTrace's text. A regular file is replaced whole or not at all.
NPUD_API absl::Status WriteTrace(const Buffer& trace,
                                 const std::filesystem::path& path);

}  // namespace npud

#endif  // NPUD_TRACE_H_
