#include "common/os/file.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <array>
#include <cerrno>
#include <new>
#include <system_error>

#include "absl/strings/str_cat.h"
#include "common/base/text.h"
#include "common/os/errors.h"
#include "common/os/unique_fd.h"

namespace npud {

absl::StatusOr<std::string> ReadFile(const std::filesystem::path& path,
                                     uint64_t limit) {
  const auto failure = [&](int error) {
    return ErrnoError(error, "cannot read " + Quoted(path.native()));
  };
  const auto too_large = [&] {
    return absl::InvalidArgumentError(
        absl::StrCat(Quoted(path.native()), " is larger than the limit of ",
                     FormatBytes(limit), "; check that it is the right file"));
  };
  const UniqueFd fd(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  struct stat info;
  if (!fd.valid() || fstat(fd.get(), &info) != 0) return failure(errno);
  if (S_ISDIR(info.st_mode)) return failure(EISDIR);
  if (static_cast<uint64_t>(info.st_size) > limit) return too_large();
  try {
    std::string bytes;
    bytes.reserve(info.st_size);
    std::array<char, 1 << 16> chunk;
    while (true) {
      const ssize_t count =
          TEMP_FAILURE_RETRY(read(fd.get(), chunk.data(), chunk.size()));
      if (count < 0) return failure(errno);
      if (count == 0) return bytes;
      if (bytes.size() + count > limit) return too_large();
      bytes.append(chunk.data(), count);
    }
  } catch (const std::bad_alloc&) {
    return failure(ENOMEM);
  }
}

absl::Status WriteAll(int fd, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count =
        TEMP_FAILURE_RETRY(write(fd, bytes.data(), bytes.size()));
    if (count < 0) return absl::ErrnoToStatus(errno, "cannot write");
    bytes.remove_prefix(count);
  }
  return absl::OkStatus();
}

absl::StatusOr<std::filesystem::path> InstalledPath(std::string_view relative) {
  std::error_code error;
  const auto program = std::filesystem::read_symlink("/proc/self/exe", error);
  if (error) {
    return absl::ErrnoToStatus(error.value(),
                               "cannot find this program; is /proc mounted?");
  }
  return program.parent_path().parent_path() / relative;
}

}  // namespace npud
