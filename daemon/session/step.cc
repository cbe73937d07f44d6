#include "daemon/session/step.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "absl/strings/str_cat.h"
#include "common/base/lost_state.h"
#include "common/base/status_macros.h"
#include "common/base/text.h"
#include "daemon/session/quotas.h"

namespace npud::daemon {
namespace {

using formats::Role;
using Buffer = wire::Binding::Buffer;

// Beyond this many, flushing the whole argument is as good.
constexpr int kMaxDirtyRanges = 64;
constexpr uint64_t kCacheLine = 64;

bool Fits(uint64_t offset, uint64_t size, uint64_t total) {
  return offset <= total && size <= total - offset;
}

bool IsScratchpad(const v1::Argument& argument) {
  return argument.access() == v1::ACCESS_SCRATCHPAD;
}

absl::Status AddDirtyRanges(const v1::Argument::Dirty& untrusted,
                            Buffer& buffer) {
  v1::Argument::Dirty& dirty = *buffer.mutable_dirty();
  for (const v1::Range& range : untrusted.ranges()) {
    if (!Fits(range.offset(), range.size(), buffer.size())) {
      return absl::InvalidArgumentError(absl::StrCat(
          "a dirty range of ", range.size(), " bytes at ", range.offset(),
          " passes its ", buffer.size(), " bytes; count from its own start"));
    }
    if (range.size() == 0 || dirty.ranges().size() > kMaxDirtyRanges) continue;
    v1::Range& copy = *dirty.add_ranges();
    copy.set_offset(range.offset());
    copy.set_size(range.size());
  }
  if (dirty.ranges().size() > kMaxDirtyRanges) buffer.clear_dirty();
  return absl::OkStatus();
}

wire::Step Bind(const Kernel& kernel,
                const std::vector<std::optional<Buffer>>& buffers) {
  const formats::Instructions* instructions = InstructionsOf(kernel);
  const bool elf = instructions != nullptr &&
                   instructions->form == formats::InstructionForm::kElf;
  formats::Convention convention;
  if (instructions != nullptr) {
    convention =
        formats::DefaultConvention(*kernel.signature, instructions->form);
  }
  const uint64_t opcode = kernel.opcode.value_or(convention.opcode);

  wire::Step step;
  step.set_kernel(kernel.signature->name);
  if (elf) step.set_module(kernel.instructions->blob->id());
  for (const formats::Argument& argument : kernel.signature->arguments) {
    wire::Binding& binding = *step.add_bindings();
    binding.set_index(argument.index);
    binding.set_scalar(0);
    if (argument.role == Role::kBuffer) {
      if (argument.buffer >= buffers.size() || !buffers[argument.buffer])
        continue;
      *binding.mutable_buffer() = *buffers[argument.buffer];
      if (!argument.is_pointer) {
        binding.set_address_shift(formats::AddressShift(opcode));
      }
    } else if (argument.role == Role::kOpcode) {
      binding.set_scalar(opcode);
    } else if (instructions == nullptr || elf) {
      continue;
    } else if (argument.role == Role::kInstructionCount) {
      binding.set_scalar(formats::InstructionCount(
          *instructions, kernel.count_unit.value_or(convention.count_unit)));
    } else {
      binding.set_instructions(kernel.instructions->blob->id());
      if (!argument.is_pointer) binding.set_address_shift(0);
    }
  }
  return step;
}

}  // namespace

absl::Status StepBinder::Add(const v1::Step& untrusted, const Kernel& kernel,
                             bool preflight) {
  const formats::Kernel& signature = *kernel.signature;
  const formats::Instructions* instructions = InstructionsOf(kernel);
  const formats::Analysis* analysis =
      formats::AnalysisOf(signature, instructions);
  // Not even a job without preflight can run on no instructions.
  if (analysis == nullptr) return formats::PreflightRun(signature, nullptr, {});

  size_t count = 0;
  for (const v1::Argument& argument : untrusted.arguments()) {
    if (IsScratchpad(argument)) continue;
    count = std::max(count, size_t{argument.index()} + 1);
  }
  NPUD_RETURN_IF_ERROR(formats::CheckBufferCount(signature, count));
  std::vector<std::optional<Buffer>> buffers(count);
  std::vector<std::optional<uint64_t>> sizes(count);
  for (const v1::Argument& argument : untrusted.arguments()) {
    if (IsScratchpad(argument)) continue;
    const uint32_t index = argument.index();
    absl::StatusOr<Buffer> buffer =
        buffers[index] ? absl::InvalidArgumentError("given twice; give it once")
                       : Resolve(argument, analysis);
    if (!buffer.ok()) {
      return {buffer.status().code(),
              absl::StrCat("buffer ", index, ": ", buffer.status().message())};
    }
    sizes[index] = buffer->size();
    buffers[index] = *std::move(buffer);
  }
  NPUD_RETURN_IF_ERROR(
      preflight ? formats::PreflightRun(signature, instructions, sizes)
                : formats::CheckBanks(signature, instructions, sizes));
  NPUD_ASSIGN_OR_RETURN(
      const std::optional<Buffer> scratchpad,
      ResolveScratchpad(untrusted, signature, analysis->scratchpad_bytes));
  if (kernel.instructions)
    job_.legs.back().blobs.push_back(kernel.instructions->blob);
  wire::Step& step = *job_.legs.back().run.add_steps() = Bind(kernel, buffers);
  if (scratchpad) *step.mutable_scratchpad() = *scratchpad;
  const bool full_elf =
      kernel.design->design->form == formats::DesignForm::kFullElf;
  step.set_loads_pdi((full_elf || step.module() != 0) &&
                     (analysis->loads_pdi || !analysis->complete));
  // Each kernel of an xclbin has a configuration, which the firmware loads for
  // it.
  if (!full_elf || step.loads_pdi()) {
    const std::string name =
        absl::StrCat(signature.name, "/", step.loads_pdi() ? step.module() : 0);
    std::string& all = job_.legs.back().configuration;
    all = BothConfigurations(all, name);
  }
  return absl::OkStatus();
}

absl::StatusOr<std::optional<Buffer>> StepBinder::ResolveScratchpad(
    const v1::Step& untrusted, const formats::Kernel& kernel, uint32_t bytes) {
  const auto given = std::ranges::find_if(untrusted.arguments(), IsScratchpad);
  if (given == untrusted.arguments().end()) {
    if (bytes == 0) return std::nullopt;
    unset_scratchpad_ = kernel.name;
    return Buffer();
  }
  if (bytes == 0) {
    return absl::InvalidArgumentError(absl::StrCat(
        "kernel ", Quoted(kernel.name),
        " has no scratchpad; pass none, or load the ELF that was built with "
        "parameters"));
  }
  if (std::ranges::count_if(untrusted.arguments(), IsScratchpad) > 1) {
    return absl::InvalidArgumentError(
        "the scratchpad is given twice; give it once");
  }
  const absl::StatusOr<Buffer> buffer = ResolveMemory(*given, nullptr);
  if (!buffer.ok()) {
    return absl::Status(
        buffer.status().code(),
        absl::StrCat("the scratchpad: ", buffer.status().message()));
  }
  if (buffer->size() == bytes) return *buffer;
  return absl::InvalidArgumentError(
      absl::StrCat("the scratchpad of kernel ", Quoted(kernel.name), " has ",
                   bytes, " bytes, but ", buffer->size(),
                   " were given; pass one 32-bit word for each of its ",
                   bytes / 4, " values"));
}

absl::StatusOr<Buffer> StepBinder::ResolveMemory(
    const v1::Argument& untrusted, const formats::BufferUse* use) {
  if (!untrusted.has_shared() && !untrusted.has_inline_buffer()) {
    return absl::InvalidArgumentError(
        "it has no memory; set `shared` or `inline_buffer`");
  }
  return untrusted.has_shared() ? ResolveShared(untrusted.shared())
                                : ResolveInline(untrusted.inline_buffer(), use);
}

absl::StatusOr<Buffer> StepBinder::Resolve(const v1::Argument& untrusted,
                                           const formats::Analysis* analysis) {
  const formats::BufferUse* use = analysis->Find(untrusted.index());
  NPUD_ASSIGN_OR_RETURN(Buffer buffer, ResolveMemory(untrusted, use));
  // A direction that the stream contradicts would lose the result, so the
  // flush is then kept.
  buffer.set_read_only(
      untrusted.access() == v1::ACCESS_READ &&
      (use == nullptr || use->access == formats::Access::kRead));
  buffer.set_written(
      (use != nullptr && use->access != formats::Access::kRead) ||
      (untrusted.access() == v1::ACCESS_UNKNOWN
           ? !analysis->complete
           : untrusted.access() != v1::ACCESS_READ));
  if (untrusted.has_inline_buffer() && buffer.written()) {
    const Leg& leg = job_.legs.back();
    outputs_.push_back(
        {static_cast<uint32_t>(leg.run.first_step() + leg.run.steps().size()),
         untrusted.index(), leg.blobs.back()});
  }
  const uint64_t end = buffer.offset() + buffer.size();
  if (use != nullptr && use->access != formats::Access::kRead &&
      (buffer.offset() % kCacheLine != 0 ||
       (end % kCacheLine != 0 &&
        end < job_.legs.back().blobs.back()->size()))) {
    shares_cache_line_ = untrusted.index();
  }
  if (untrusted.has_shared() && untrusted.has_dirty()) {
    NPUD_RETURN_IF_ERROR(AddDirtyRanges(untrusted.dirty(), buffer));
  }
  return buffer;
}

absl::StatusOr<Buffer> StepBinder::ResolveShared(
    const v1::Argument::Shared& untrusted) {
  std::shared_ptr<Blob> blob = buffers_.Find(untrusted.buffer());
  if (blob == nullptr) {
    return absl::NotFoundError(
        absl::StrCat("this connection has no buffer with id ",
                     untrusted.buffer(), "; attach it first"));
  }
  const uint64_t offset = untrusted.offset();
  if (offset >= blob->size() || !Fits(offset, untrusted.size(), blob->size())) {
    return absl::InvalidArgumentError(
        absl::StrCat(untrusted.size(), " bytes at offset ", offset,
                     " do not lie within its ", blob->size(),
                     " bytes; choose a range that does"));
  }
  if (offset % 4 != 0) {
    return absl::InvalidArgumentError(absl::StrCat(
        "the NPU cannot address offset ", offset, "; use a multiple of 4"));
  }
  Buffer buffer;
  buffer.set_blob(blob->id());
  buffer.set_offset(offset);
  buffer.set_size(untrusted.size() == 0 ? blob->size() - offset
                                        : untrusted.size());
  job_.legs.back().blobs.push_back(std::move(blob));
  return buffer;
}

absl::StatusOr<Buffer> StepBinder::ResolveInline(
    const v1::Argument::Inline& given, const formats::BufferUse* use) {
  uint64_t size = given.size() != 0 ? given.size() : given.data().size();
  if (size == 0 && use != nullptr) size = use->bytes;
  if (size == 0) {
    return absl::InvalidArgumentError(
        "the instructions do not show its size; give its data or a size");
  }
  if (size < given.data().size()) {
    return absl::InvalidArgumentError(absl::StrCat(
        "its data has ", given.data().size(), " bytes, more than its size of ",
        size, "; raise the size or leave it out"));
  }
  if (!Fits(inline_bytes_, size, kMaxInlineBytes)) {
    return absl::ResourceExhaustedError(
        absl::StrCat("a job's inline buffers may total ",
                     FormatBytes(kMaxInlineBytes), "; attach shared memory"));
  }
  inline_bytes_ += size;
  NPUD_ASSIGN_OR_RETURN(auto blob, buffers_.MakeInline(size));
  if (!given.data().empty()) inputs_.push_back({given.data(), blob->fd()});
  Buffer buffer;
  buffer.set_blob(blob->id());
  buffer.set_size(size);
  job_.legs.back().blobs.push_back(std::move(blob));
  return buffer;
}

}  // namespace npud::daemon
