// Early returns for absl::Status and absl::StatusOr, which Abseil lacks.

#ifndef NPUD_COMMON_BASE_STATUS_MACROS_H_
#define NPUD_COMMON_BASE_STATUS_MACROS_H_

#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

#define NPUD_RETURN_IF_ERROR(expression)                            \
  do {                                                              \
    if (absl::Status npud_status = (expression); !npud_status.ok()) \
      return npud_status;                                           \
  } while (false)

// `target` may be a declaration: NPUD_ASSIGN_OR_RETURN(int n, Count());
#define NPUD_ASSIGN_OR_RETURN(target, expression) \
  NPUD_ASSIGN_OR_RETURN_AS(NPUD_JOIN(npud_result, __LINE__), target, expression)

#define NPUD_ASSIGN_OR_RETURN_AS(result, target, expression) \
  auto result = (expression);                                \
  if (!result.ok()) return std::move(result).status();       \
  target = *std::move(result)

#define NPUD_JOIN(a, b) NPUD_JOIN_TOKENS(a, b)
#define NPUD_JOIN_TOKENS(a, b) a##b

#endif  // NPUD_COMMON_BASE_STATUS_MACROS_H_
