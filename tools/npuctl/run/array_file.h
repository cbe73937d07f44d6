#ifndef NPUD_TOOLS_NPUCTL_RUN_ARRAY_FILE_H_
#define NPUD_TOOLS_NPUCTL_RUN_ARRAY_FILE_H_

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "common/os/shared_memory.h"
#include "tools/npuctl/run/dtype.h"

namespace npud::npuctl {

// The contents of a raw or .npy file, told apart by content.
class ArrayFile {
 public:
  // Every error is InvalidArgument and names the path.
  static absl::StatusOr<std::unique_ptr<ArrayFile>> Read(
      const std::string& path);

  // Never empty. Without a .npy file's header.
  std::string_view data() const { return data_; }
  // Unset for a raw file.
  const std::optional<ArrayType>& type() const { return type_; }

 private:
  ArrayFile() = default;

  absl::Status Load(const std::string& path);

  // A large file is mapped, since weights may take much of the memory.
  Mapping mapping_;
  std::string copy_;
  std::string_view data_;
  std::optional<ArrayType> type_;
};

}  // namespace npud::npuctl

#endif  // NPUD_TOOLS_NPUCTL_RUN_ARRAY_FILE_H_
