#include "common/formats/parameter_file.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <optional>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "common/base/status_macros.h"
#include "common/base/text.h"
#include "common/formats/message.h"
#include "common/formats/narrow_text.h"
#include "common/os/file.h"

namespace npud::formats {
namespace {

using Parameter = ParameterFile::Parameter;

// An instruction has one byte for the word's number.
constexpr uint32_t kMaxWords = 256;
constexpr uint32_t kMaxLines = 1024;  // Of one list.

template <typename T>
bool ToNumber(std::string_view text, T& number) {
  return absl::SimpleAtoi(ForAbsl(text), &number);
}

std::optional<uint32_t> ShiftOf(std::string_view kind) {
  if (kind == "addr") return 0;
  if (kind == "core") return 2;
  if (kind == "repeat") return 16;
  return std::nullopt;
}

// The number that ends the type's name, as in "i8" and "bf16".
uint32_t WidthOf(std::string_view type) {
  uint32_t width = 0;
  ToNumber(type.substr(type.find_last_not_of("0123456789") + 1), width);
  return width > 0 && width < 32 ? width : 32;
}

absl::StatusOr<uint32_t> IntegerBits(double number, uint32_t width) {
  const double most = std::ldexp(1, static_cast<int>(width)) - 1;
  const double least = -(most + 1) / 2;
  if (number == std::floor(number) && number >= least && number <= most) {
    return static_cast<uint32_t>(static_cast<int64_t>(number));
  }
  return Refuse("give a whole number from ", static_cast<int64_t>(least),
                " to ", static_cast<int64_t>(most));
}

absl::StatusOr<uint32_t> BitsOf(double number, bool is_bits,
                                const std::string& type) {
  if (is_bits || type.find('f') == std::string::npos) {
    return IntegerBits(number, WidthOf(type));
  }
  if (type != "f32" && type != "bf16") {
    return Refuse("npud cannot convert to that type, so give the value's bits");
  }
  if (std::isfinite(number) &&
      std::abs(number) > std::numeric_limits<float>::max()) {
    return Refuse("give a number that fits that type");
  }
  const auto bits = std::bit_cast<uint32_t>(static_cast<float>(number));
  if (type == "f32") return bits;
  // To the nearest, and to even from a tie.
  return (std::isnan(number) ? bits : bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
}

absl::StatusOr<uint32_t> Encode(const Parameter& parameter, double number,
                                bool is_bits) {
  NPUD_ASSIGN_OR_RETURN(const uint32_t bits,
                        BitsOf(number, is_bits, parameter.type));
  if (const auto value = static_cast<int32_t>(bits);
      value < parameter.least || value > parameter.most) {
    return Refuse("give one from ", parameter.least, " to ", parameter.most,
                  ", which keeps its transfers within their buffers");
  }
  if (static_cast<int32_t>(bits) % parameter.multiple != 0) {
    return Refuse("give a multiple of ", parameter.multiple);
  }
  const uint32_t most = UINT32_MAX >> parameter.shift;
  if (WidthOf(parameter.type) + parameter.shift > 32 && bits > most) {
    return Refuse("only ", 32 - parameter.shift,
                  " of its bits reach the NPU, so give one from 0 to ", most);
  }
  return bits << parameter.shift;
}

}  // namespace

absl::StatusOr<ParameterFile> ParameterFile::Parse(std::string_view untrusted,
                                                   std::string_view kernel) {
  ParameterFile file;
  uint32_t lists = 0;
  uint32_t left = 0;
  const auto add = [&](Fields fields) {
    if (left > 0) {
      --left;
      return lists == 1   ? file.AddParameter(fields)
             : lists == 2 ? file.AddJointLimit(fields)
             : lists == 3 ? file.AddKernel(fields, kernel)
                          : file.AddMultiple(fields);
    }
    if (++lists > 4) return Refuse("the end should be there");
    // The count of words may follow that of the parameters.
    return fields.size() <= (lists == 1 ? 2 : 1) && ToNumber(fields[0], left) &&
                   left <= kMaxLines
               ? absl::OkStatus()
               : Refuse("a count should be there");
  };
  const std::string text = absl::StrReplaceAll(NarrowText(untrusted),
                                               {{"\r\n", "\n"}, {"\r", "\n"}});
  size_t number = 0;
  for (const absl::string_view line : absl::StrSplit(text, '\n')) {
    ++number;
    std::vector<std::string_view> fields;
    for (const absl::string_view field :
         absl::StrSplit(line, absl::ByAnyChar(" \t"), absl::SkipEmpty())) {
      fields.emplace_back(field.data(), field.size());
    }
    if (fields.empty()) continue;
    if (const absl::Status status = add(fields); !status.ok()) {
      return Refuse("line ", number, " is ", Quoted(std::string(line)),
                    ", but ", status.message());
    }
  }
  if (lists == 0) return Refuse("it is empty");
  if (left > 0) return Refuse("it ends ", Counted(left, "line"), " early");
  std::set<uint32_t> taken;
  for (size_t i = 0; i < file.parameters_.size(); ++i) {
    std::optional<uint32_t>& word = file.parameters_[i].word;
    if (file.read_ && !file.read_->contains(i)) word.reset();
    if (word && !taken.insert(*word).second) {
      return Refuse("several parameters share word ", *word,
                    ", so name the kernel that they are for");
    }
  }
  return file;
}

absl::StatusOr<ParameterFile> ParameterFile::Read(
    const std::filesystem::path& path, std::string_view kernel) {
  constexpr uint64_t kMaxBytes = 1 << 20;
  const absl::StatusOr<std::string> text = ReadFile(path, kMaxBytes);
  if (absl::IsNotFound(text.status())) return text.status();
  if (!text.ok()) return Refuse(text.status().message());
  absl::StatusOr<ParameterFile> file = Parse(*text, kernel);
  if (file.ok()) return file;
  return Refuse(
      "cannot read the parameters in ", Quoted(path.native()), ": ",
      file.status().message(),
      "; use the file that `aiecc --get-scratchpad-parameters` writes");
}

absl::Status ParameterFile::AddParameter(Fields fields) {
  Parameter parameter;
  const auto read_limit = [](std::string_view text, int64_t& limit) {
    return text == "-" || ToNumber(text, limit);
  };
  if ((fields.size() != 4 && fields.size() != 6) ||
      (fields[1] != "-" && (!ToNumber(fields[1], parameter.word.emplace()) ||
                            parameter.word >= kMaxWords)) ||
      (fields.size() == 6 && !(read_limit(fields[4], parameter.least) &&
                               read_limit(fields[5], parameter.most)))) {
    return Refuse("NAME WORD TYPE KIND [MIN MAX] should be there");
  }
  const std::optional<uint32_t> shift = ShiftOf(fields[3]);
  if (!shift) return Refuse("the kinds are addr, core and repeat");
  if (Find(fields[0]).ok()) return Refuse("that name is taken");
  parameter.name = fields[0];
  parameter.type = fields[2];
  parameter.kind = fields[3];
  parameter.shift = *shift;
  parameters_.push_back(std::move(parameter));
  return absl::OkStatus();
}

absl::Status ParameterFile::AddJointLimit(Fields fields) {
  JointLimit limit;
  if (fields.size() != 4 || !ToNumber(fields[2], limit.step) ||
      !ToNumber(fields[3], limit.most)) {
    return Refuse("LENGTH OFFSET STEP MAX should be there");
  }
  NPUD_ASSIGN_OR_RETURN(limit.length, Find(fields[0]));
  NPUD_ASSIGN_OR_RETURN(limit.offset, Find(fields[1]));
  joint_limits_.push_back(limit);
  return absl::OkStatus();
}

absl::Status ParameterFile::AddKernel(Fields fields, std::string_view kernel) {
  if (size_t count = 0; fields.size() < 2 || !ToNumber(fields[1], count) ||
                        count != fields.size() - 2) {
    return Refuse("KERNEL COUNT NAME... should be there");
  }
  if (kernel.empty()) return absl::OkStatus();
  if (!read_) read_.emplace();
  if (fields[0] != kernel) return absl::OkStatus();
  for (const std::string_view name : fields.subspan(2)) {
    NPUD_ASSIGN_OR_RETURN(const size_t index, Find(name));
    read_->insert(index);
  }
  return absl::OkStatus();
}

absl::Status ParameterFile::AddMultiple(Fields fields) {
  int32_t multiple = 0;
  if (fields.size() != 2 || !ToNumber(fields[1], multiple) || multiple < 1) {
    return Refuse("NAME MULTIPLE should be there");
  }
  NPUD_ASSIGN_OR_RETURN(const size_t index, Find(fields[0]));
  parameters_[index].multiple = multiple;
  return absl::OkStatus();
}

absl::StatusOr<size_t> ParameterFile::Find(std::string_view name) const {
  const auto found = std::ranges::find(parameters_, name, &Parameter::name);
  if (found != parameters_.end()) return found - parameters_.begin();
  const auto add_name = [](std::string* out, const Parameter& parameter) {
    *out += Quoted(parameter.name);
  };
  return Refuse("there is no parameter ", Quoted(name), "; there are: ",
                parameters_.empty()
                    ? "none"
                    : absl::StrJoin(parameters_, ", ", add_name));
}

absl::Status ParameterFile::CheckSize(size_t words) const {
  for (const Parameter& parameter : parameters_) {
    if (!parameter.word || parameter.word < words) continue;
    return Refuse("parameter ", Quoted(parameter.name), " is word ",
                  *parameter.word, ", but the scratchpad has ",
                  Counted(words, "word"),
                  "; use the params.txt that was built with this design");
  }
  return absl::OkStatus();
}

absl::Status ParameterFile::Set(std::string_view name, double number,
                                bool is_bits,
                                std::span<uint32_t> scratchpad) const {
  NPUD_ASSIGN_OR_RETURN(const size_t index, Find(name));
  const Parameter* parameter = &parameters_[index];
  if (!parameter->word) {
    return Refuse("the kernel does not read parameter ", Quoted(name),
                  "; leave it out");
  }
  const absl::StatusOr<uint32_t> word = Encode(*parameter, number, is_bits);
  if (!word.ok()) {
    return Refuse("parameter ", Quoted(name), " of type ",
                  Printable(parameter->type), " cannot be ",
                  absl::StrFormat("%.10g", number), "; ",
                  word.status().message());
  }
  scratchpad[*parameter->word] = *word;
  return absl::OkStatus();
}

absl::Status ParameterFile::CheckTogether(
    std::span<const uint32_t> scratchpad) const {
  const auto value = [&](const Parameter& parameter) -> int64_t {
    return static_cast<int32_t>(scratchpad[parameter.word.value_or(0)] >>
                                parameter.shift);
  };
  for (const JointLimit& limit : joint_limits_) {
    const Parameter& length = parameters_[limit.length];
    const Parameter& offset = parameters_[limit.offset];
    if (!length.word || !offset.word ||
        value(offset) + limit.step * value(length) <= limit.most)
      continue;
    return Refuse(Quoted(offset.name), " (", value(offset), ") plus ",
                  limit.step, " times ", Quoted(length.name), " (",
                  value(length), ") passes ", limit.most,
                  ", so a transfer would leave its buffer; lower one of them");
  }
  return absl::OkStatus();
}

}  // namespace npud::formats
