// What must hold for whatever the parsers return. Each function aborts if not.

#ifndef NPUD_TESTS_FORMATS_JOB_PROMISES_H_
#define NPUD_TESTS_FORMATS_JOB_PROMISES_H_

#include "absl/status/status.h"
#include "common/formats/design.h"
#include "common/formats/instructions.h"

namespace npud::formats {

// A refusal is InvalidArgument, and safe to print.
void RequireClearRefusal(const absl::Status& status);

// A job that loads also runs with buffers of the analysed sizes, and does not
// with any one of them a byte shorter.
void RequireExactPreflight(const Design& design, const Kernel& kernel,
                           const Instructions* instructions);

}  // namespace npud::formats

#endif  // NPUD_TESTS_FORMATS_JOB_PROMISES_H_
