#include "daemon/gate/journal.h"

#include <fcntl.h>
#include <spdlog/spdlog.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <utility>

#include "absl/strings/ascii.h"
#include "common/base/status_macros.h"
#include "common/base/text.h"
#include "common/os/errors.h"
#include "common/os/file.h"

namespace npud::daemon {
namespace {

constexpr char kHoldsSuffix[] = ".holds";
constexpr uint64_t kLargestRecord = 16 << 20;

std::string BootId() {
  std::string id = ReadFile("/proc/sys/kernel/random/boot_id", 64).value_or("");
  absl::StripAsciiWhitespace(&id);
  return id;
}

// The socket may be in a folder that everyone can write to.
bool IsOwnFile(const struct stat& info) {
  return S_ISREG(info.st_mode) && info.st_uid == geteuid() &&
         (info.st_mode & 0022) == 0;
}

// With an exchange, ext4 does not start to flush what only has to outlive npud.
int Replace(const std::string& path, const std::string& draft) {
  if (renameat2(AT_FDCWD, draft.c_str(), AT_FDCWD, path.c_str(),
                RENAME_EXCHANGE) != 0) {
    return rename(draft.c_str(), path.c_str());
  }
  std::remove(draft.c_str());
  return 0;
}

}  // namespace

Journal::Journal(EventLoop& loop, const std::string& socket, Collector collect)
    : loop_(loop),
      path_(socket.empty() ? "" : socket + kHoldsSuffix),
      collect_(std::move(collect)),
      boot_id_(BootId()) {
  if (socket.empty()) return;
  const std::string path = socket + gate::kMarksSuffix;
  UniqueFd fd(open(path.c_str(),
                   O_RDWR | O_CREAT | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC,
                   0644));
  struct stat info;
  if (!fd.valid() || fstat(fd.get(), &info) != 0 || !IsOwnFile(info) ||
      fchmod(fd.get(), 0644) != 0) {
    spdlog::warn(
        "cannot use {}, so no context can be swapped out, and after a restart "
        "a destroyed one may stay charged; remove that file",
        Quoted(path));
    return;
  }
  // A hole would need room in the folder whenever a gate went to sleep on it.
  if (posix_fallocate(fd.get(), 0, gate::kBellBytes) != 0) {
    spdlog::warn("no room for {}, so no context can be swapped out",
                 Quoted(path));
  } else if (auto bells = Mapping::Create(fd.get(), gate::kBellBytes,
                                          Mapping::Access::kRead);
             bells.ok()) {
    bells_ = *std::move(bells);
  }
  marks_ = std::move(fd);
  marks_inode_ = info.st_ino;
}

absl::StatusOr<Record> Journal::Read() const {
  struct stat info;
  if (path_.empty() || lstat(path_.c_str(), &info) != 0) return Record();
  if (!IsOwnFile(info)) {
    return absl::PermissionDeniedError("it is not this user's own file");
  }
  NPUD_ASSIGN_OR_RETURN(const std::string text,
                        ReadFile(path_, kLargestRecord));
  NPUD_ASSIGN_OR_RETURN(Record record, Record::Parse(text));
  // Where one is unknown, the processes' own identities have to do.
  if (!boot_id_.empty() && !record.boot_id.empty() &&
      record.boot_id != boot_id_) {
    return absl::FailedPreconditionError("it is from an earlier boot");
  }
  return record;
}

std::vector<Grant> Journal::Load() const {
  absl::StatusOr<Record> record = Read();
  if (!record.ok()) {
    spdlog::warn("ignoring {}: {}; any contexts in it count as outsiders'",
                 Quoted(path_), std::string(record.status().message()));
    return {};
  }
  if (record->damaged_lines > 0) {
    spdlog::warn("ignoring {} damaged lines of {}", record->damaged_lines,
                 Quoted(path_));
  }
  std::vector<Grant> grants;
  for (Grant& grant : record->grants) {
    if (!marks_.valid() || record->marks_inode != marks_inode_) {
      grant.marked = false;
      grant.terms.bell = -1;
    }
    if (grant.marked) {
      if (!HasMark(grant.request.id, gate::Marked::kAsking)) {
        grant.kind = Grant::Kind::kContext;
      }
      if (!HasMark(grant.request.id, gate::Marked::kBooking)) continue;
    }
    grants.push_back(grant);
  }
  return grants;
}

absl::Status Journal::Write(const Record& record) {
  const auto failure = [this] {
    const int error = errno;
    return ErrnoError(error, "cannot write " + Quoted(path_));
  };
  if (record.grants.empty()) {
    return unlink(path_.c_str()) == 0 || errno == ENOENT ? absl::OkStatus()
                                                         : failure();
  }
  const std::string draft = path_ + ".new";
  unlink(draft.c_str());
  const UniqueFd fd(
      open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
  if (fd.valid() && WriteAll(fd.get(), record.Format()).ok() &&
      Replace(path_, draft) == 0) {
    return absl::OkStatus();
  }
  absl::Status status = failure();
  unlink(draft.c_str());
  return status;
}

absl::Status Journal::Save() {
  save_ = {};
  if (path_.empty()) return absl::OkStatus();
  const Record record = {
      .boot_id = boot_id_, .marks_inode = marks_inode_, .grants = collect_()};
  std::string text = record.Format();
  if (text == saved_) return absl::OkStatus();
  absl::Status status = Write(record);
  if (status.ok()) saved_ = std::move(text);
  if (!std::exchange(failing_, !status.ok()) && failing_) {
    spdlog::error("{}; until it can, npud refuses reservations",
                  std::string(status.message()));
  }
  return status;
}

void Journal::SaveSoon() {
  save_ = loop_.Soon([this] { Save().IgnoreError(); });
}

void Journal::Ring(int bell) const {
  if (has_bells())
    gate::RingBell(reinterpret_cast<const uint32_t*>(bells_.bytes().data()) +
                   bell);
}

bool Journal::HasMark(uint64_t id, gate::Marked what) const {
  struct flock lock = gate::LockFor(id, what, F_WRLCK);
  return fcntl(marks_.get(), F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}

}  // namespace npud::daemon
