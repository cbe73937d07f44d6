#include "client/cpp/output_file.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <cerrno>
#include <cstdio>
#include <cstring>
#include <random>
#include <system_error>

#include "absl/memory/memory.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "common/base/status_macros.h"
#include "common/base/text.h"
#include "common/os/file.h"

namespace npud::client {
namespace {

namespace fs = std::filesystem;

constexpr int kMaxLinks = 40;

int ErrorOf(int result) { return result < 0 ? errno : 0; }

fs::path UnusedNameBeside(const fs::path& target) {
  std::random_device random;
  return target.parent_path() /
         absl::StrCat(".npud-", absl::Hex(random()), absl::Hex(random()));
}

}  // namespace

absl::StatusOr<std::unique_ptr<OutputFile>> OutputFile::Open(
    const fs::path& path) {
  auto file = absl::WrapUnique(new OutputFile(path));
  NPUD_RETURN_IF_ERROR(file->Check(file->Resolve()));
  NPUD_RETURN_IF_ERROR(file->Check(
      file->kind_ == Kind::kDescriptor ? file->Borrow() : file->Prepare()));
  return file;
}

OutputFile::~OutputFile() {
  if (!aside_.empty()) unlink(aside_.c_str());
  if (kind_ == Kind::kFifo && !written_) {
    // Gives a waiting reader its end of file.
    fd_.Reset(open(target_.c_str(), O_WRONLY | O_NONBLOCK | O_CLOEXEC));
  }
}

absl::Status OutputFile::Write(std::initializer_list<std::string_view> pieces) {
  written_ = true;
  if (!fd_.valid()) {
    fd_.Reset(TEMP_FAILURE_RETRY(
        open(target_.c_str(), O_WRONLY | O_NOCTTY | O_CLOEXEC)));
    NPUD_RETURN_IF_ERROR(Check(ErrorOf(fd_.get())));
  }
  for (const std::string_view piece : pieces) {
    if (const absl::Status status = WriteAll(fd_.get(), piece); !status.ok()) {
      return absl::InvalidArgumentError(
          absl::StrCat(Quoted(path_.native()), ": ", status.message()));
    }
  }
  if (!is_stream()) return absl::OkStatus();
  return Check(ErrorOf(close(fd_.Release())));
}

absl::Status OutputFile::Commit() {
  if (is_stream()) return absl::OkStatus();
  if (aside_.empty()) NPUD_RETURN_IF_ERROR(Check(NameAside()));
  // A network file system may report a full disk only now.
  NPUD_RETURN_IF_ERROR(Check(ErrorOf(close(fd_.Release()))));
  NPUD_RETURN_IF_ERROR(Check(ErrorOf(rename(aside_.c_str(), target_.c_str()))));
  aside_.clear();
  return absl::OkStatus();
}

// Follows links by hand: the last may dangle, or stand for a descriptor.
int OutputFile::Resolve() {
  std::error_code error;
  const fs::path descriptors = fs::canonical("/proc/self/fd", error);
  target_ = fs::absolute(path_, error);
  for (int links = 0; links < kMaxLinks; ++links) {
    const fs::path folder = fs::canonical(target_.parent_path(), error);
    if (error) return error.value();
    target_ = folder / target_.filename();
    if (folder == descriptors) {
      kind_ = Kind::kDescriptor;
      return 0;
    }
    const fs::path next = fs::read_symlink(target_, error);
    if (error) return 0;
    target_ = folder / next;
  }
  return ELOOP;
}

// Opening the descriptor anew would lose its offset, and fail for a socket.
int OutputFile::Borrow() {
  int number;
  if (!absl::SimpleAtoi(target_.filename().native(), &number)) return ENOENT;
  // A descriptor that closes on exec was not inherited: it is one of ours.
  if (fcntl(number, F_GETFD) != 0 ||
      (fcntl(number, F_GETFL) & O_ACCMODE) == O_RDONLY) {
    return EBADF;
  }
  is_stdout_ = number == STDOUT_FILENO;
  fd_.Reset(fcntl(number, F_DUPFD_CLOEXEC, 3));
  return ErrorOf(fd_.get());
}

int OutputFile::Prepare() {
  struct stat old;
  if (stat(target_.c_str(), &old) != 0) {
    return errno == ENOENT ? CreateAside() : errno;
  }
  if (S_ISDIR(old.st_mode)) return EISDIR;
  if (S_ISSOCK(old.st_mode)) return ENXIO;
  if (access(target_.c_str(), W_OK) != 0) return errno;
  if (!S_ISREG(old.st_mode)) {
    kind_ = S_ISFIFO(old.st_mode) ? Kind::kFifo : Kind::kDevice;
    return 0;
  }
  if (const int error = CreateAside()) return error;
  // Only root may keep the owner, and some file systems have no modes.
  [[maybe_unused]] const int kept = fchown(fd_.get(), old.st_uid, old.st_gid);
  fchmod(fd_.get(), old.st_mode & ACCESSPERMS);
  return 0;
}

int OutputFile::CreateAside() {
  // With no name, it is gone even if this process is killed.
  fd_.Reset(open(target_.parent_path().c_str(),
                 O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666));
  if (fd_.valid()) return 0;
  const fs::path name = UnusedNameBeside(target_);
  fd_.Reset(open(name.c_str(), O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, 0666));
  if (!fd_.valid()) return errno;
  aside_ = name;
  return 0;
}

int OutputFile::NameAside() {
  const fs::path name = UnusedNameBeside(target_);
  const std::string source = absl::StrCat("/proc/self/fd/", fd_.get());
  if (linkat(AT_FDCWD, source.c_str(), AT_FDCWD, name.c_str(),
             AT_SYMLINK_FOLLOW) != 0) {
    return errno;
  }
  aside_ = name;
  return 0;
}

absl::Status OutputFile::Check(int error) const {
  if (error == 0) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat(
      "cannot write ", Quoted(path_.native()), ": ", std::strerror(error)));
}

}  // namespace npud::client
