// What every function of the C API does on its way in and out.

#ifndef NPUD_CLIENT_C_BOUNDARY_H_
#define NPUD_CLIENT_C_BOUNDARY_H_

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "common/base/status_macros.h"
#include "npud/npud_c.h"

namespace npud::c {

// Runs `body`. Its error, or its exception, becomes a code and the thread's
// npud_last_error().
npud_code Guarded(absl::FunctionRef<absl::Status()> body);

absl::Status Require(const void* pointer, const char* name);
absl::Status CheckFlags(uint64_t flags, uint64_t known, const char* name);

inline std::string OrEmpty(const char* text) { return text ? text : ""; }
std::string Lines(const std::vector<std::string>& lines);

// Untyped halves of the templates below. `least` is the struct's size in the
// first version of the API.
absl::Status CheckSize(const void* theirs, size_t least);
absl::Status CopyIn(const void* theirs, size_t index, void* ours, size_t size);
void CopyOut(const void* ours, size_t size, void* theirs);

// When a struct grows, specialize this with its old size.
template <typename T>
inline constexpr size_t kFirstSize = sizeof(T);
template <>
inline constexpr size_t kFirstSize<npud_result> =
    offsetof(npud_result, state_kept);
template <>
inline constexpr size_t kFirstSize<npud_kernel_info> =
    offsetof(npud_kernel_info, scratchpad_bytes);

// Element `index` of an array from a caller whose T may be shorter or longer
// than ours. Null gives the defaults.
template <typename T>
absl::StatusOr<T> Read(const T* theirs, size_t index = 0) {
  T ours = {};
  if (theirs == nullptr) return ours;
  NPUD_RETURN_IF_ERROR(CheckSize(theirs, kFirstSize<T>));
  NPUD_RETURN_IF_ERROR(CopyIn(theirs, index, &ours, sizeof(T)));
  return ours;
}

// Comes before the work, so that a bad struct cannot lose the work's outcome.
template <typename T>
absl::Status CheckWritable(const T* theirs) {
  return theirs ? CheckSize(theirs, kFirstSize<T>) : absl::OkStatus();
}

// REQUIRES: CheckWritable(theirs) passed.
template <typename T>
void Write(const T& ours, T* theirs) {
  if (theirs != nullptr) CopyOut(&ours, sizeof(T), theirs);
}

}  // namespace npud::c

#endif  // NPUD_CLIENT_C_BOUNDARY_H_
