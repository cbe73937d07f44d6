#include "common/os/errors.h"

#include <sys/resource.h>

#include <cerrno>

#include "absl/strings/str_cat.h"
#include "common/base/text.h"

namespace npud {
namespace {

rlim_t Limit(int resource) {
  rlimit limit = {};
  getrlimit(resource, &limit);
  return limit.rlim_cur;
}

std::string LimitAdvice(int error) {
  switch (error) {
    case EMFILE:
      return absl::StrCat("the limit of ", Limit(RLIMIT_NOFILE),
                          " open files is too low; raise it with `ulimit -n`");
    case ENFILE:
      return "the machine has too many open files; see `sysctl fs.file-max`";
    case ENOMEM:
      if (Limit(RLIMIT_AS) == RLIM_INFINITY) return "";
      return absl::StrCat(Printable(program_invocation_short_name),
                          " may use only ", FormatBytes(Limit(RLIMIT_AS)),
                          " of memory; raise that with `ulimit -v`");
    default:
      return "";
  }
}

std::string FolderAdvice(int error, const std::filesystem::path& entry) {
  const std::string folder =
      "the folder " +
      Quoted(entry.has_parent_path() ? entry.parent_path().native() : ".");
  switch (error) {
    case EROFS:
      return folder + " is read-only; mount it writable or choose another path";
    case EACCES:
      return folder +
             " is read-only or closed to this user; change its permissions or "
             "choose another path";
    case ENOENT:
      return folder + " does not exist; create it or choose another path";
    case ENOSPC:
    case EDQUOT:
      return folder + " is full; make room or choose another path";
    default:
      return "";
  }
}

}  // namespace

absl::Status ErrnoError(int error, const std::string& what,
                        const std::filesystem::path& entry) {
  absl::Status status = absl::ErrnoToStatus(error, what);
  std::string advice = LimitAdvice(error);
  if (advice.empty() && !entry.empty()) advice = FolderAdvice(error, entry);
  if (advice.empty()) return status;
  return {status.code(), absl::StrCat(status.message(), "; ", advice)};
}

absl::Status ThreadError(const std::system_error& error) {
  const std::string advice = LimitAdvice(ENOMEM);
  return absl::ResourceExhaustedError(absl::StrCat(
      "cannot start a thread: ", error.what(), "; ",
      advice.empty() ? "raise `ulimit -u`, or the limit on tasks" : advice));
}

}  // namespace npud
