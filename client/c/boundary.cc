#include "client/c/boundary.h"

#include <algorithm>
#include <cstring>
#include <exception>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "common/base/version.h"

namespace npud::c {
namespace {

using absl::StatusCode;

constexpr bool Same(npud_code ours, StatusCode theirs) {
  return ours == static_cast<npud_code>(theirs);
}
static_assert(Same(NPUD_CANCELLED, StatusCode::kCancelled) &&
              Same(NPUD_INVALID_ARGUMENT, StatusCode::kInvalidArgument) &&
              Same(NPUD_QUEUE_TIMEOUT, StatusCode::kDeadlineExceeded) &&
              Same(NPUD_NOT_FOUND, StatusCode::kNotFound) &&
              Same(NPUD_PERMISSION_DENIED, StatusCode::kPermissionDenied) &&
              Same(NPUD_LIMIT_REACHED, StatusCode::kResourceExhausted) &&
              Same(NPUD_CONTEXT_EVICTED, StatusCode::kFailedPrecondition) &&
              Same(NPUD_RUN_FAILED, StatusCode::kAborted) &&
              Same(NPUD_UNSUPPORTED, StatusCode::kUnimplemented) &&
              Same(NPUD_DEVICE_SICK, StatusCode::kInternal) &&
              Same(NPUD_UNAVAILABLE, StatusCode::kUnavailable) &&
              Same(NPUD_CONTEXT_LOST, StatusCode::kDataLoss));

// Past this, struct_size is garbage rather than a later version.
constexpr size_t kLargestStruct = 4096;

thread_local std::string last_error;

size_t SizeOf(const void* sized) { return *static_cast<const size_t*>(sized); }

absl::Status TooNewError(const std::string& what) {
  return absl::UnimplementedError(absl::StrCat(
      what, " that libnpud ", kVersion, " (C API ", NPUD_C_API_VERSION,
      ") does not know; upgrade it, or zero the struct before filling it in"));
}

}  // namespace

npud_code Guarded(absl::FunctionRef<absl::Status()> body) {
  absl::Status status;
  try {
    status = body();
  } catch (const std::exception& error) {
    status = absl::ResourceExhaustedError(
        absl::StrCat("this process is out of resources: ", error.what()));
  }
  if (!status.ok()) last_error = std::string(status.message());
  return static_cast<npud_code>(status.code());
}

absl::Status Require(const void* pointer, const char* name) {
  if (pointer != nullptr) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat("`", name, "` must not be null"));
}

absl::Status CheckFlags(uint64_t flags, uint64_t known, const char* name) {
  if ((flags & ~known) == 0) return absl::OkStatus();
  return TooNewError(
      absl::StrCat("`", name, "` has bits 0x", absl::Hex(flags & ~known)));
}

std::string Lines(const std::vector<std::string>& lines) {
  return absl::StrJoin(lines, "\n");
}

absl::Status CheckSize(const void* theirs, size_t least) {
  const size_t size = SizeOf(theirs);
  if (size >= least && size <= kLargestStruct && size % alignof(size_t) == 0) {
    return absl::OkStatus();
  }
  return absl::InvalidArgumentError(absl::StrCat(
      "a struct_size is ", size, "; set it to the sizeof of its struct"));
}

absl::Status CopyIn(const void* theirs, size_t index, void* ours, size_t size) {
  const size_t stride = SizeOf(theirs);
  const std::string_view bytes(
      static_cast<const char*>(theirs) + (index * stride), stride);
  if (bytes.find_first_not_of('\0', size) != std::string_view::npos) {
    return TooNewError("a struct sets a field");
  }
  std::memcpy(ours, bytes.data(), std::min(size, stride));
  return absl::OkStatus();
}

void CopyOut(const void* ours, size_t size, void* theirs) {
  size = std::min(size, SizeOf(theirs));
  std::memcpy(theirs, ours, size);
  *static_cast<size_t*>(theirs) = size;
}

}  // namespace npud::c

uint32_t npud_c_api_version() { return NPUD_C_API_VERSION; }

const char* npud_version() { return npud::kVersion; }

const char* npud_last_error() { return npud::c::last_error.c_str(); }
