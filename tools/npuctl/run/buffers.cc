#include "tools/npuctl/run/buffers.h"

#include <algorithm>
#include <cstring>
#include <set>

#include "absl/strings/str_cat.h"
#include "common/base/status_macros.h"
#include "common/base/text.h"
#include "npud/trace.h"
#include "tools/npuctl/run/npy.h"

namespace npud::npuctl {
namespace {

using absl::StrCat;
using client::OutputFile;

template <typename... Pieces>
absl::Status Refuse(const Pieces&... pieces) {
  return absl::InvalidArgumentError(StrCat(pieces...));
}

BufferUse UseOf(const KernelInfo& kernel, size_t index) {
  const auto use = std::ranges::find(kernel.buffers, index, &BufferUse::index);
  return use == kernel.buffers.end() ? BufferUse() : *use;
}

// `reach` is how far the instructions go, or 0 if that is not known.
absl::StatusOr<uint64_t> SettleSize(size_t index, const BufferPlan& plan,
                                    const ArrayFile* input,
                                    const ArrayFile* expected, uint64_t reach) {
  uint64_t size = reach;
  if (expected != nullptr) size = std::max(size, expected->data().size());
  if (plan.dtype != nullptr && plan.shape) {
    size = ArrayType{plan.dtype, *plan.shape}.bytes();
  }
  if (input != nullptr) size = input->data().size();
  size = plan.size.value_or(size);
  if (size == 0) {
    return Refuse("the instructions do not show how large buffer ", index,
                  " is; check its number, or give --size ", index, "=BYTES");
  }
  if (input != nullptr && input->data().size() > size) {
    return Refuse(Quoted(plan.input), " holds ", input->data().size(),
                  " bytes, but --size gives buffer ", index, " only ", size,
                  "; raise or drop --size");
  }
  if (expected != nullptr && expected->data().size() != size) {
    return Refuse(Quoted(plan.expected), " holds ", expected->data().size(),
                  " bytes, but buffer ", index, " has ", size,
                  "; --expect needs the whole buffer");
  }
  return size;
}

bool WritesNpy(const BufferPlan& plan, const ArrayFile* input) {
  return plan.output.ends_with(".npy") ||
         (input != nullptr && plan.output == plan.input && input->type());
}

}  // namespace

absl::StatusOr<RunBuffers> RunBuffers::Open(const RunPlan& plan) {
  RunBuffers buffers;
  buffers.trace_ = plan.trace;
  buffers.tolerance_ = plan.tolerance;
  buffers.preflight_ = plan.kernel.preflight;
  // Outputs first, so that a FIFO's reader is released if an input is refused.
  for (const auto& [index, buffer] : plan.buffers) {
    Entry& entry = buffers.entries_[index];
    entry.plan = buffer;
    if (buffer.output.empty()) continue;
    NPUD_ASSIGN_OR_RETURN(entry.output, OutputFile::Open(buffer.output));
  }
  if (plan.trace) {
    NPUD_ASSIGN_OR_RETURN(buffers.trace_file_,
                          OutputFile::Open(plan.trace->file));
  }
  NPUD_RETURN_IF_ERROR(buffers.CheckOutputsDiffer());
  for (auto& [index, entry] : buffers.entries_) {
    if (!entry.plan.input.empty()) {
      NPUD_ASSIGN_OR_RETURN(entry.input, ArrayFile::Read(entry.plan.input));
    }
    if (!entry.plan.expected.empty()) {
      NPUD_ASSIGN_OR_RETURN(entry.expected,
                            ArrayFile::Read(entry.plan.expected));
    }
  }
  return buffers;
}

bool RunBuffers::writes_stdout() const {
  return std::ranges::any_of(Outputs(), &OutputFile::is_stdout);
}

absl::Status RunBuffers::Allocate(const Client& client,
                                  const KernelInfo& kernel) {
  if (trace_) NPUD_RETURN_IF_ERROR(PlaceTrace(kernel));
  for (auto& [index, entry] : entries_) {
    const BufferUse use = UseOf(kernel, index);
    const uint64_t tail = trace_ && trace_->index == index ? *trace_->size : 0;
    NPUD_ASSIGN_OR_RETURN(
        entry.size,
        SettleSize(index, entry.plan, entry.input.get(), entry.expected.get(),
                   use.bytes - std::min(use.bytes, tail)));
    NPUD_RETURN_IF_ERROR(SettleType(index, entry));
    // With a warning, the instructions may do more than was seen. Without
    // preflight there are no warnings to go by.
    entry.only_read = use.access == Access::kRead && tail == 0 && preflight_ &&
                      kernel.warnings.empty();
    NPUD_ASSIGN_OR_RETURN(
        entry.buffer,
        client.Allocate(std::min<uint64_t>(entry.size, INT64_MAX) + tail));
  }
  if (trace_ && !entries_.contains(*trace_->index)) {
    NPUD_ASSIGN_OR_RETURN(entries_[*trace_->index].buffer,
                          client.Allocate(*trace_->size));
  }
  return absl::OkStatus();
}

std::vector<Argument> RunBuffers::Fill() {
  std::vector<Argument> arguments;
  for (const auto& [index, entry] : entries_) {
    arguments.resize(index);
    if (filled_ && entry.only_read) {
      arguments.push_back(Unchanged(entry.buffer));
      continue;
    }
    const std::string_view start = entry.input ? entry.input->data() : "";
    std::memcpy(entry.buffer.data(), start.data(), start.size());
    if (filled_) {
      std::memset(entry.buffer.data() + start.size(), 0,
                  entry.buffer.size() - start.size());
    }
    arguments.emplace_back(entry.buffer);
  }
  filled_ = true;
  return arguments;
}

absl::StatusOr<std::vector<size_t>> RunBuffers::Check() const {
  std::vector<size_t> matched;
  for (const auto& [index, entry] : entries_) {
    if (!entry.expected) continue;
    const absl::Status status =
        Compare(entry.data(), entry.expected->data(), entry.type,
                tolerance_.value_or(Tolerance()));
    if (!status.ok()) {
      return absl::AbortedError(StrCat("buffer ", index, " does not match ",
                                       Quoted(entry.plan.expected), ": ",
                                       status.message()));
    }
    matched.push_back(index);
  }
  return matched;
}

absl::StatusOr<std::vector<RunReport::Output>> RunBuffers::Save() {
  struct Pending {
    OutputFile* file;
    std::string text;  // A header, or a whole trace.
    std::string_view data;
  };
  std::vector<Pending> pending;
  std::vector<RunReport::Output> saved;
  for (const auto& [index, entry] : entries_) {
    if (!entry.output) continue;
    const bool npy = WritesNpy(entry.plan, entry.input.get());
    pending.push_back(
        {entry.output.get(), npy ? NpyHeader(entry.type) : "", entry.data()});
    saved.push_back({index, entry.plan.output, entry.size, npy ? "npy" : "raw",
                     npy ? std::optional(entry.type) : std::nullopt});
  }
  if (trace_) {
    const Entry& entry = entries_.at(*trace_->index);
    NPUD_ASSIGN_OR_RETURN(const Buffer trace,
                          entry.buffer.SubBuffer(entry.size, *trace_->size));
    pending.push_back({trace_file_.get(), FormatTrace(trace)});
    saved.push_back({*trace_->index, trace_->file, trace.size(), "trace"});
  }
  // What a stream was sent cannot be taken back, so streams go last.
  std::ranges::stable_partition(
      pending, [](const Pending& item) { return !item.file->is_stream(); });
  for (const Pending& item : pending) {
    NPUD_RETURN_IF_ERROR(item.file->Write({item.text, item.data}));
  }
  for (const Pending& item : pending) NPUD_RETURN_IF_ERROR(item.file->Commit());
  return saved;
}

absl::Status RunBuffers::CheckOutputsDiffer() const {
  std::set<std::filesystem::path> targets;
  for (const OutputFile* file : Outputs()) {
    if (!file->is_stream() && !targets.insert(file->target()).second) {
      return Refuse("two outputs go to ", Quoted(file->target().native()),
                    "; give each its own file");
    }
  }
  return absl::OkStatus();
}

std::vector<OutputFile*> RunBuffers::Outputs() const {
  std::vector<OutputFile*> files;
  for (const auto& [index, entry] : entries_) {
    if (entry.output) files.push_back(entry.output.get());
  }
  if (trace_file_) files.push_back(trace_file_.get());
  return files;
}

absl::Status RunBuffers::PlaceTrace(const KernelInfo& kernel) {
  if (!trace_->index) {
    for (const BufferUse& use : kernel.buffers) {
      if (use.access != Access::kRead && !entries_.contains(use.index)) {
        trace_->index = use.index;
      }
    }
  }
  if (!trace_->index) {
    return Refuse(
        "--trace: the instructions are not seen to write a buffer that no "
        "other flag names; compile the design with tracing, or give "
        "--trace-buffer and --trace-size");
  }
  if (trace_->size) return absl::OkStatus();
  trace_->size = UseOf(kernel, *trace_->index).bytes;
  if (trace_->size == 0 || entries_.contains(*trace_->index)) {
    return Refuse("the instructions do not show how much of buffer ",
                  *trace_->index, " is trace; give --trace-size BYTES");
  }
  return absl::OkStatus();
}

absl::Status RunBuffers::SettleType(size_t index, Entry& entry) const {
  std::optional<ArrayType> known;
  if (entry.input) known = entry.input->type();
  if (entry.expected && entry.expected->type()) known = entry.expected->type();
  // A guess may label a file, but must not decide whether a check passes.
  if (!known && !entry.expected) known = TypeOfInputs(entry.size);
  ArrayType& type = entry.type;
  type.dtype = entry.plan.dtype;
  if (type.dtype == nullptr && known) type.dtype = known->dtype;
  if (type.dtype == nullptr) {
    if (entry.expected && tolerance_) {
      return Refuse("a tolerance needs the type of the raw file ",
                    Quoted(entry.plan.expected), "; give --dtype ", index,
                    "=TYPE");
    }
    type.dtype = FindDtype("uint8");
  }
  type.shape = {entry.size / type.dtype->size};
  if (known && ArrayType{type.dtype, known->shape}.bytes() == entry.size) {
    type.shape = known->shape;
  }
  type.shape = entry.plan.shape.value_or(type.shape);
  const bool matters = entry.expected || entry.plan.dtype != nullptr ||
                       entry.plan.shape ||
                       WritesNpy(entry.plan, entry.input.get());
  if (!matters || type.bytes() == entry.size) return absl::OkStatus();
  return Refuse("buffer ", index, " has ", entry.size, " bytes, but ",
                Describe(type), " takes ", type.bytes(),
                "; correct its --dtype, --shape or --size");
}

// The type of the .npy inputs that have `size` bytes, if they agree.
std::optional<ArrayType> RunBuffers::TypeOfInputs(uint64_t size) const {
  std::optional<ArrayType> common;
  for (const auto& [index, entry] : entries_) {
    if (!entry.input || !entry.input->type()) continue;
    if (entry.input->data().size() != size) continue;
    if (common && common != entry.input->type()) return std::nullopt;
    common = entry.input->type();
  }
  return common;
}

}  // namespace npud::npuctl
