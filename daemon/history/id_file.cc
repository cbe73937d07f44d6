#include "daemon/history/id_file.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>

#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "common/os/errors.h"

namespace npud::daemon {
namespace {

// Two lines, each of a number that cannot overflow.
constexpr int kDigits = 18;
constexpr ssize_t kBytes = ssize_t{2} * (kDigits + 1);

}  // namespace

absl::StatusOr<IdFile> IdFile::Open(const std::string& history_path) {
  const std::string path = history_path + ".ids";
  UniqueFd fd(
      open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600));
  if (!fd.valid()) return ErrnoError(errno, "cannot open its .ids file", path);
  if (flock(fd.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    return absl::FailedPreconditionError(
        "another npud is using it; give each its own file");
  }
  return IdFile(std::move(fd));
}

std::optional<UsedIds> IdFile::Read() const {
  std::string text(kBytes, '\0');
  UsedIds ids;
  if (pread(fd_.get(), text.data(), kBytes, 0) == kBytes &&
      absl::SimpleAtoi(text.substr(0, kDigits), &ids.next_job) &&
      absl::SimpleAtoi(text.substr(kDigits + 1, kDigits), &ids.npud_start)) {
    return ids;
  }
  return std::nullopt;
}

absl::Status IdFile::Write(const UsedIds& ids) {
  const std::string text = absl::StrFormat(
      "%0*d\n%0*d\n", kDigits, ids.next_job, kDigits, ids.npud_start);
  const ssize_t written = pwrite(fd_.get(), text.data(), kBytes, 0);
  if (written == kBytes) return absl::OkStatus();
  return ErrnoError(written < 0 ? errno : ENOSPC, "cannot write its .ids file");
}

void IdFile::Sync() { fdatasync(fd_.get()); }

}  // namespace npud::daemon
