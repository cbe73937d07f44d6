#include "tools/npuctl/selftest/workload.h"

#include <filesystem>
#include <random>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "common/base/sha256.h"
#include "common/base/status_macros.h"
#include "common/base/text.h"
#include "common/base/units.h"
#include "common/formats/artifact_limits.h"
#include "common/os/file.h"

namespace npud::selftest {
namespace {

constexpr uint64_t kLargestBuffer = 1 << 30;

absl::StatusOr<std::string> ReadAgainAndAgain(const std::string& path,
                                              uint64_t limit) {
  std::error_code ignored;
  if (!std::filesystem::is_other(path, ignored)) return ReadFile(path, limit);
  return absl::InvalidArgumentError(absl::StrCat(
      "each probe reads ", Quoted(path), " anew; copy it to a plain file"));
}

absl::StatusOr<std::pair<uint32_t, std::string>> ParseAssignment(
    const std::string& word, const formats::Kernel& kernel) {
  const std::pair<std::string, std::string> sides =
      absl::StrSplit(word, absl::MaxSplits('=', 1));
  uint32_t index = 0;
  if (absl::SimpleAtoi(sides.first, &index) && index < kernel.buffer_count &&
      !sides.second.empty()) {
    return std::pair(index, sides.second);
  }
  return absl::InvalidArgumentError(
      absl::StrCat(Quoted(word), " must be N=BYTES or N=FILE, with N below ",
                   kernel.buffer_count));
}

std::string Pattern(uint32_t index, size_t size) {
  std::minstd_rand random(index + 1);
  std::string bytes(size, '\0');
  for (char& byte : bytes) byte = static_cast<char>(0x38 + random() % 8);
  return bytes;
}

absl::StatusOr<Buffers> MakeBuffers(const WorkloadSpec& spec,
                                    const formats::Kernel& kernel,
                                    const formats::Analysis& analysis) {
  if ((!analysis.complete || analysis.buffers.empty()) && spec.sizes.empty() &&
      spec.inputs.empty()) {
    return absl::InvalidArgumentError(
        "the instructions do not show all that they reach; pass --size N=BYTES "
        "for each buffer");
  }
  Buffers buffers;
  for (const std::string& word : spec.inputs) {
    NPUD_ASSIGN_OR_RETURN(const auto input, ParseAssignment(word, kernel));
    NPUD_ASSIGN_OR_RETURN(buffers[input.first],
                          ReadAgainAndAgain(input.second, kLargestBuffer));
  }
  std::map<uint32_t, uint64_t> sizes;
  for (const auto& use : analysis.buffers) sizes[use.index] = use.bytes;
  for (const auto& [index, bytes] : buffers) sizes[index] = bytes.size();
  for (const std::string& word : spec.sizes) {
    NPUD_ASSIGN_OR_RETURN(const auto size, ParseAssignment(word, kernel));
    const absl::StatusOr<uint64_t> bytes = ParseSize(size.second);
    if (!bytes.ok()) {
      return absl::InvalidArgumentError(
          absl::StrCat("--size: ", bytes.status().message()));
    }
    sizes[size.first] = *bytes;
  }
  for (const auto& [index, size] : sizes) {
    if (size == 0 || size > kLargestBuffer) {
      return absl::InvalidArgumentError(absl::StrCat(
          "buffer ", index, " needs a size of 1 byte to ",
          FormatBytes(kLargestBuffer), "; pass --size ", index, "=BYTES"));
    }
    const formats::BufferUse* use = analysis.Find(index);
    const bool read = use == nullptr || use->access != formats::Access::kWrite;
    if (read && !buffers.contains(index)) buffers[index] = Pattern(index, size);
    buffers[index].resize(size);
  }
  return buffers;
}

}  // namespace

std::string Digest(const Buffers& buffers) {
  std::string hashes;
  for (const auto& [index, bytes] : buffers) hashes += Sha256Hex(bytes);
  return Sha256Hex(hashes);
}

std::vector<std::string> WorkloadSpec::ToWords() const {
  std::vector<std::string> words = {design, instructions, kernel};
  for (const std::string& size : sizes) words.push_back("s" + size);
  for (const std::string& input : inputs) words.push_back("i" + input);
  return words;
}

WorkloadSpec WorkloadSpec::FromWords(std::span<const std::string> words) {
  if (words.size() < 3) return {};
  WorkloadSpec spec = {words[0], words[1], words[2]};
  for (const std::string& word : words.subspan(3)) {
    if (word.starts_with('s')) spec.sizes.push_back(word.substr(1));
    if (word.starts_with('i')) spec.inputs.push_back(word.substr(1));
  }
  return spec;
}

absl::StatusOr<Workload> Workload::Load(const WorkloadSpec& spec) {
  Workload work;
  NPUD_ASSIGN_OR_RETURN(
      work.design_bytes,
      ReadAgainAndAgain(spec.design, formats::kMaxDesignBytes));
  NPUD_ASSIGN_OR_RETURN(work.design, formats::ParseDesign(work.design_bytes));
  if (!spec.instructions.empty()) {
    NPUD_ASSIGN_OR_RETURN(
        const std::string bytes,
        ReadAgainAndAgain(spec.instructions, formats::kMaxInstructionBytes));
    NPUD_ASSIGN_OR_RETURN(work.instructions, formats::ParseInstructions(bytes));
    NPUD_RETURN_IF_ERROR(work.instructions->analysis.damage);
  }
  const auto* code = work.instructions ? &*work.instructions : nullptr;
  NPUD_ASSIGN_OR_RETURN(
      const formats::Kernel* kernel,
      formats::SelectKernelFor(work.design, spec.kernel, code));
  work.kernel = *kernel;
  const formats::Analysis* analysis = formats::AnalysisOf(work.kernel, code);
  if (analysis == nullptr) {
    return absl::InvalidArgumentError(
        "an xclbin needs its instructions; name them after it");
  }
  NPUD_ASSIGN_OR_RETURN(work.buffers,
                        MakeBuffers(spec, work.kernel, *analysis));
  return work;
}

std::optional<Workload> Workload::SecondKernel() const {
  const auto loads_pdi = [](const formats::Kernel& k) {
    return k.analysis && k.analysis->loads_pdi;
  };
  for (const formats::Kernel& other : design.kernels) {
    if (!loads_pdi(kernel) || !loads_pdi(other) || other.name == kernel.name)
      continue;
    if (auto made = MakeBuffers({}, other, *other.analysis); made.ok()) {
      return Workload{design_bytes, design, other, std::nullopt,
                      *std::move(made)};
    }
  }
  return std::nullopt;
}

absl::Status Workload::CheckFits(const formats::Target& target) const {
  const formats::Instructions* code = instructions ? &*instructions : nullptr;
  NPUD_RETURN_IF_ERROR(
      formats::PreflightLoad(target, design, kernel, code).status());
  std::vector<std::optional<uint64_t>> sizes;
  for (const auto& [index, bytes] : buffers) {
    NPUD_RETURN_IF_ERROR(formats::CheckBufferCount(kernel, index + size_t{1}));
    sizes.resize(index + 1);
    sizes[index] = bytes.size();
  }
  return formats::PreflightRun(kernel, code, sizes);
}

}  // namespace npud::selftest
