#include "common/formats/design_files.h"

#include <algorithm>
#include <fstream>
#include <span>
#include <string>
#include <string_view>
#include <system_error>

#include "absl/strings/str_join.h"
#include "common/base/status_macros.h"
#include "common/base/text.h"
#include "common/formats/artifact_limits.h"
#include "common/formats/elf_file.h"
#include "common/formats/file_kind.h"
#include "common/formats/instructions.h"
#include "common/formats/message.h"
#include "common/os/file.h"

namespace npud::formats {
namespace {

namespace fs = std::filesystem;

enum class Content { kXclbin, kFullElf, kInstructions, kSequence, kOther };

// One of a design's two files.
struct Part {
  std::string_view noun;
  std::span<const char* const> usual_names;  // Best first.
  std::string_view forms;
  bool (*matches)(Content);
};

constexpr const char* kDesignNames[] = {"final.xclbin"};
constexpr const char* kInstructionNames[] = {"insts.bin", "insts.txt",
                                             "insts.elf"};
constexpr Part kDesign = {
    "design", kDesignNames, "xclbin or full ELF", [](Content content) {
      return content == Content::kXclbin || content == Content::kFullElf;
    }};
constexpr Part kInstructions = {
    "instruction file", kInstructionNames, "instruction stream",
    [](Content content) { return content == Content::kInstructions; }};

constexpr Part kInstructionsOrSequence = {
    kInstructions.noun, kInstructionNames, kInstructions.forms,
    [](Content content) {
      return content == Content::kInstructions || content == Content::kSequence;
    }};

std::string Show(const fs::path& path) {
  std::error_code error;
  const fs::path absolute = fs::absolute(path, error);
  return Quoted((error ? path : absolute).native(), /*limit=*/4096);
}

bool IsFolder(const fs::path& path) {
  std::error_code error;
  return fs::is_directory(path, error);
}

absl::Status CheckExists(const fs::path& path, const Part& part) {
  std::error_code error;
  if (fs::exists(fs::status(path, error))) return absl::OkStatus();
  return absl::NotFoundError(Cat("cannot find the ", part.noun, " ", Show(path),
                                 ": ", error.message()));
}

// Reads no more than the start of a file that is plainly something else.
Content ContentOf(const fs::path& path) {
  std::error_code error;
  if (!fs::is_regular_file(path, error)) return Content::kOther;
  std::string start(kFileKindBytes, '\0');
  std::ifstream stream(path, std::ios::binary);
  start.resize(stream.read(start.data(), start.size()).gcount());
  const FileKind kind = KindOf(start);
  if (kind == FileKind::kXclbin) return Content::kXclbin;
  if (kind == FileKind::kTransaction || kind == FileKind::kLegacySequence) {
    return Content::kInstructions;
  }
  if (kind == FileKind::kDpuSequence) return Content::kSequence;
  if (kind != FileKind::kNpuElf && kind != FileKind::kText) {
    return Content::kOther;
  }
  const absl::StatusOr<std::string> bytes = ReadFile(path, kMaxDesignBytes);
  if (!bytes.ok()) return Content::kOther;
  if (kind == FileKind::kNpuElf) {
    // A damaged ELF counts as a design, so that its parser gets to explain.
    const absl::StatusOr<ElfFile> elf = ReadElf(*bytes);
    return elf.ok() && !elf->configuration ? Content::kInstructions
                                           : Content::kFullElf;
  }
  if (ParseInstructions(*bytes).ok()) return Content::kInstructions;
  const auto bare = ParseInstructions(*bytes, {.dpu_sequence = true});
  return bare.ok() && KindOf(bare->binary) == FileKind::kDpuSequence
             ? Content::kSequence
             : Content::kOther;
}

absl::StatusOr<fs::path> FindIn(const fs::path& folder, const Part& part) {
  std::error_code error;
  for (const char* name : part.usual_names) {
    if (fs::is_regular_file(folder / name, error)) return folder / name;
  }
  std::vector<std::string> found;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    if (part.matches(ContentOf(entry->path()))) {
      found.push_back(entry->path().filename());
    }
  }
  if (error) {
    return Refuse("cannot list ", Show(folder), ": ", error.message());
  }
  if (found.size() == 1) return folder / found.front();
  if (found.empty()) {
    return absl::NotFoundError(Cat(
        "no ", part.noun, " in ", Show(folder), ": looked for ",
        absl::StrJoin(part.usual_names, ", "), " and any other ", part.forms));
  }
  std::ranges::sort(found);
  return Refuse(Show(folder), " has more than one ", part.noun, " (",
                Printable(absl::StrJoin(found, ", "), 1024),
                "); name the one to use");
}

absl::StatusOr<fs::path> FindDesign(const fs::path& folder,
                                    std::optional<Generation> wanted) {
  const std::vector<Generation> offered = GenerationsIn(folder);
  if (wanted && std::ranges::find(offered, *wanted) != offered.end()) {
    return FindIn(folder / GenerationName(*wanted), kDesign);
  }
  absl::StatusOr<fs::path> own = FindIn(folder, kDesign);
  if (offered.empty() || !absl::IsNotFound(own.status())) return own;
  if (wanted) {
    return absl::NotFoundError(
        Cat("no design for ", GenerationName(*wanted), ": ",
            Show(folder / GenerationName(*wanted)),
            " is missing, and there is only ", GenerationName(offered.front()),
            "; build the design for ", GenerationName(*wanted)));
  }
  if (offered.size() > 1) {
    return Refuse(Show(folder),
                  " has a design for each generation; name its subfolder "
                  "npu1 or npu2");
  }
  return FindIn(folder / GenerationName(offered.front()), kDesign);
}

}  // namespace

std::vector<Generation> GenerationsIn(const fs::path& folder) {
  std::vector<Generation> generations;
  for (const Generation generation : {Generation::kNpu1, Generation::kNpu2}) {
    if (IsFolder(folder / GenerationName(generation))) {
      generations.push_back(generation);
    }
  }
  return generations;
}

absl::StatusOr<DesignFiles> ResolveDesignFiles(const DesignRequest& request) {
  if (request.design.empty()) {
    return Refuse("no design was named");
  }
  NPUD_RETURN_IF_ERROR(CheckExists(request.design, kDesign));
  DesignFiles files = {request.design, request.instructions};
  if (!files.instructions.empty()) {
    NPUD_RETURN_IF_ERROR(CheckExists(files.instructions, kInstructions));
  }
  if (!IsFolder(request.design)) return files;

  NPUD_ASSIGN_OR_RETURN(files.design,
                        FindDesign(request.design, request.generation));
  if (!files.instructions.empty() ||
      ContentOf(files.design) == Content::kFullElf) {
    return files;
  }
  const absl::StatusOr<fs::path> found =
      FindIn(files.design.parent_path(),
             request.dpu_sequence ? kInstructionsOrSequence : kInstructions);
  if (!found.ok() && request.need_instructions) return found.status();
  files.instructions = found.value_or("");
  return files;
}

}  // namespace npud::formats
