#include "tools/npuctl/run/scratchpad.h"

#include <filesystem>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "common/base/status_macros.h"
#include "common/base/text.h"
#include "common/formats/design_files.h"
#include "npud/parameters.h"

namespace npud::npuctl {
namespace {

// Only npu2 runs the full ELFs that a folder may hold.
std::filesystem::path NamesBeside(const RunCommandOptions& options) {
  const auto files =
      formats::ResolveDesignFiles({.design = options.design,
                                   .instructions = options.instructions,
                                   .generation = Generation::kNpu2,
                                   .need_instructions = false});
  return files.value_or(formats::DesignFiles()).parameters();
}

}  // namespace

absl::StatusOr<ScratchpadFlags> ScratchpadFlags::Parse(
    const RunCommandOptions& options) {
  ScratchpadFlags flags;
  for (const std::string& flag : options.parameters)
    NPUD_RETURN_IF_ERROR(flags.Add(flag));
  flags.file_ = options.parameter_file;
  if (flags.file_.empty() && !flags.named_.empty())
    flags.file_ = NamesBeside(options);
  return flags;
}

absl::Status ScratchpadFlags::Add(const std::string& flag) {
  const std::pair<std::string, std::string> parts =
      absl::StrSplit(flag, absl::MaxSplits('=', 1));
  const auto& [name, text] = parts;
  Value value = {.is_bits = absl::StartsWithIgnoreCase(text, "0x")};
  uint32_t bits = 0;
  if (name.empty() ||
      !(value.is_bits ? absl::SimpleHexAtoi(text, &bits)
                      : absl::SimpleAtod(text, &value.number))) {
    return absl::InvalidArgumentError(absl::StrCat(
        "--param takes NAME=VALUE, where VALUE is a number or 32 bits in hex, "
        "not ",
        Quoted(flag)));
  }
  if (value.is_bits) value.number = bits;
  uint32_t word = 0;
  const bool numbered = absl::SimpleAtoi(name, &word);
  if (int64_t whole = 0; numbered && !value.is_bits) {
    if (!absl::SimpleAtoi(text, &whole) || whole < INT32_MIN ||
        whole > UINT32_MAX) {
      return absl::InvalidArgumentError(
          absl::StrCat("--param ", word,
                       " takes a whole number of 32 bits, not ", Quoted(text)));
    }
    bits = static_cast<uint32_t>(whole);
  }
  if (numbered ? words_.emplace(word, bits).second
               : named_.emplace(name, value).second) {
    return absl::OkStatus();
  }
  return absl::InvalidArgumentError(
      absl::StrCat("--param sets ", Quoted(name), " twice; keep one"));
}

absl::StatusOr<std::optional<Argument>> ScratchpadFlags::Fill(
    const Client& client, const KernelInfo& kernel) const {
  if (named_.empty() && words_.empty()) return std::nullopt;
  if (kernel.scratchpad_bytes == 0) {
    return absl::InvalidArgumentError(absl::StrCat(
        "kernel ", Quoted(kernel.name),
        " has no scratchpad; drop --param, or run the ELF that was built with "
        "parameters"));
  }
  NPUD_ASSIGN_OR_RETURN(const Buffer buffer,
                        client.Allocate(kernel.scratchpad_bytes));
  const absl::Span<uint32_t> words = buffer.span<uint32_t>();
  for (const auto& [word, bits] : words_) {
    if (word >= words.size()) {
      return absl::InvalidArgumentError(
          absl::StrCat("--param names word ", word, ", but the scratchpad has ",
                       Counted(words.size(), "word"), ", counted from 0"));
    }
    words[word] = bits;
  }
  if (named_.empty()) return Scratchpad(buffer);
  const absl::StatusOr<Parameters> names = Parameters::Load(file_, kernel.name);
  if (absl::IsNotFound(names.status())) {
    return absl::NotFoundError(absl::StrCat(
        names.status().message(),
        "; name the design's params.txt with --params, or set words by "
        "number"));
  }
  NPUD_RETURN_IF_ERROR(names.status());
  std::vector<ParameterValue> values;
  values.reserve(named_.size());
  for (const auto& [name, value] : named_)
    values.emplace_back(name, value.number, value.is_bits);
  NPUD_RETURN_IF_ERROR(names->Write(values, words));
  for (const auto& [word, bits] : words_) {
    if (words[word] == bits) continue;
    return absl::InvalidArgumentError(absl::StrCat(
        "--param sets word ", word, " by number and by name; keep one"));
  }
  return Scratchpad(buffer);
}

}  // namespace npud::npuctl
