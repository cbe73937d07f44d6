#include "npud/trace.h"

#include <cstdint>
#include <cstring>

#include "absl/strings/str_cat.h"
#include "client/cpp/output_file.h"
#include "common/base/status_macros.h"

namespace npud {

std::string FormatTrace(const Buffer& trace) {
  std::string text;
  uint32_t word;
  for (size_t at = 0; at + sizeof(word) <= trace.size(); at += sizeof(word)) {
    std::memcpy(&word, trace.data() + at, sizeof(word));
    absl::StrAppend(&text, absl::Hex(word, absl::kZeroPad8), "\n");
  }
  return text;
}

absl::Status WriteTrace(const Buffer& trace,
                        const std::filesystem::path& path) {
  NPUD_ASSIGN_OR_RETURN(const auto file, client::OutputFile::Open(path));
  NPUD_RETURN_IF_ERROR(file->Write({FormatTrace(trace)}));
  return file->Commit();
}

}  // namespace npud
