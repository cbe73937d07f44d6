// A file that appears whole or not at all.

#ifndef NPUD_CLIENT_CPP_OUTPUT_FILE_H_
#define NPUD_CLIENT_CPP_OUTPUT_FILE_H_

#include <filesystem>
#include <initializer_list>
#include <memory>
#include <string_view>
#include <utility>

#include "absl/status/statusor.h"
#include "common/os/unique_fd.h"

namespace npud::client {

// A regular file is written aside and renamed into place by Commit, so what was
// there stays until then. Symbolic links are followed, and permissions kept.
// A FIFO, a device or an inherited descriptor (/dev/stdout, /dev/fd/N) cannot
// be replaced: it is a stream, which gets its bytes from Write.
//
// Every error is InvalidArgument and names the path.
class OutputFile {
 public:
  // Checks that `path` can be written, without changing it or blocking.
  static absl::StatusOr<std::unique_ptr<OutputFile>> Open(
      const std::filesystem::path& path);

  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;
  // Removes what was not committed.
  ~OutputFile();

  // Call each at most once, in this order. Write waits for a FIFO's reader.
  absl::Status Write(std::initializer_list<std::string_view> pieces);
  absl::Status Commit();

  bool is_stream() const { return kind_ != Kind::kRegular; }
  bool is_stdout() const { return is_stdout_; }
  // Absolute, with no symbolic link in it.
  const std::filesystem::path& target() const { return target_; }

 private:
  enum class Kind { kRegular, kDescriptor, kFifo, kDevice };

  explicit OutputFile(std::filesystem::path path) : path_(std::move(path)) {}

  // These return 0 or an errno.
  int Resolve();
  int Prepare();
  int Borrow();
  int CreateAside();
  int NameAside();

  absl::Status Check(int error) const;

  const std::filesystem::path path_;
  std::filesystem::path target_;
  std::filesystem::path aside_;  // Empty while the new file has no name.
  Kind kind_ = Kind::kRegular;
  bool is_stdout_ = false;
  bool written_ = false;
  UniqueFd fd_;
};

}  // namespace npud::client

#endif  // NPUD_CLIENT_CPP_OUTPUT_FILE_H_
