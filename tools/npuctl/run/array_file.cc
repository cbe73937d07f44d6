#include "tools/npuctl/run/array_file.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <filesystem>
#include <utility>

#include "absl/memory/memory.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "common/base/status_macros.h"
#include "common/base/text.h"
#include "common/os/file.h"
#include "common/os/unique_fd.h"
#include "tools/npuctl/run/npy.h"

namespace npud::npuctl {
namespace {

// For a pipe or a device, which may never end.
constexpr uint64_t kMaxStreamBytes = uint64_t{1} << 30;
// Smaller files are copied, so that rewriting one cannot disturb a waiting job.
constexpr off_t kMinMappedBytes = 256 << 20;

// Empty unless `path` is a large regular file that can be mapped.
Mapping MapLargeFile(const std::string& path) {
  struct stat info;
  // Before opening, which a FIFO's writer would notice.
  if (stat(path.c_str(), &info) != 0 || !S_ISREG(info.st_mode) ||
      info.st_size < kMinMappedBytes) {
    return {};
  }
  const UniqueFd fd(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (fstat(fd.get(), &info) != 0) return {};
  absl::StatusOr<Mapping> mapping =
      Mapping::Create(fd.get(), info.st_size, Mapping::Access::kRead);
  return mapping.ok() ? *std::move(mapping) : Mapping();
}

// What a file is, if its name and content agree on a form that holds numbers
// but not as raw bytes. Otherwise null, since raw data can look like anything.
const char* ForeignForm(const std::string& path, std::string_view data) {
  const std::string suffix =
      absl::AsciiStrToLower(std::filesystem::path(path).extension().native());
  if (data.starts_with("PK\3\4")) {
    if (suffix == ".npz") return "a NumPy archive";
    if (suffix == ".pt" || suffix == ".pth") return "a PyTorch archive";
  }
  if (suffix != ".csv" && suffix != ".tsv" && suffix != ".txt") return nullptr;
  if (data.starts_with("\xef\xbb\xbf")) data.remove_prefix(3);
  const bool text = std::ranges::all_of(data.substr(0, 4096), [](char c) {
    return absl::ascii_isprint(c) || absl::ascii_isspace(c);
  });
  return text && !data.empty() ? "text" : nullptr;
}

}  // namespace

absl::StatusOr<std::unique_ptr<ArrayFile>> ArrayFile::Read(
    const std::string& path) {
  auto file = absl::WrapUnique(new ArrayFile);
  const absl::Status status = file->Load(path);
  if (!status.ok()) return absl::InvalidArgumentError(status.message());
  return file;
}

absl::Status ArrayFile::Load(const std::string& path) {
  mapping_ = MapLargeFile(path);
  data_ = mapping_.view();
  if (data_.empty()) {
    NPUD_ASSIGN_OR_RETURN(copy_, ReadFile(path, kMaxStreamBytes));
    data_ = copy_;
  }
  // A cut or overwritten .npy file must not pass for raw data.
  if (IsNpy(data_) || path.ends_with(".npy")) {
    absl::StatusOr<NpyArray> array = ParseNpy(data_);
    if (!array.ok()) {
      return absl::InvalidArgumentError(
          absl::StrCat(Quoted(path), ": ", array.status().message()));
    }
    data_ = array->data;
    type_ = std::move(array->type);
  } else if (const char* form = ForeignForm(path, data_)) {
    return absl::InvalidArgumentError(
        absl::StrCat(Quoted(path), " is ", form,
                     "; write the array with numpy.save, or name the file .bin "
                     "to pass its bytes as they are"));
  }
  if (!data_.empty()) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat(
      Quoted(path), " holds no data; for a buffer of zeros, use --size alone"));
}

}  // namespace npud::npuctl
