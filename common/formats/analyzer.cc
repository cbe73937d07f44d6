#include "common/formats/analyzer.h"

#include <algorithm>
#include <map>
#include <string>

#include "common/formats/artifact_limits.h"
#include "common/formats/message.h"
#include "common/formats/shim_dma.h"

namespace npud::formats {
namespace {

absl::Status Damage(std::string_view kind, std::string_view detail) {
  return Refuse("the instructions are ", kind, ": ", detail,
                "; build or copy them again");
}

uint64_t SaturatingAdd(uint64_t a, uint64_t b) {
  return a + std::min(b, UINT64_MAX - a);
}

std::optional<Generation> GenerationOf(uint8_t device) {
  if (device == 3) return Generation::kNpu1;
  if (device == 4 || device == 8 || device == 9) return Generation::kNpu2;
  return std::nullopt;
}

enum class Form { kRawTransaction, kElf, kSequence };

class Summary {
 public:
  Summary(Form form, const ElfBindings& bindings)
      : form_(form), bindings_(bindings) {}

  void Add(ShimTransfer transfer) {
    writes_ |= transfer.direction == Direction::kWrite;
    if (transfer.written_at && transfer.geometry.length == 0 &&
        !transfer.updated)
      return;
    if (const auto* relocation = RelocationFor(transfer)) {
      if (!relocation->buffer) {
        reaches_other_memory_ = true;
        return;
      }
      transfer.buffer = relocation->buffer;
      transfer.offset = SaturatingAdd(relocation->offset, transfer.address);
    }
    if ((!transfer.buffer || !transfer.written_at) && unseen_++ == 0) {
      first_unseen_ = transfer;
    }
    if (transfer.buffer >= kMaxBuffers) {
      impossible_buffer_ = transfer.buffer;
    } else if (transfer.buffer) {
      Record(transfer);
    }
  }

  Analysis Finish(const WalkResult& walk) const {
    Analysis analysis = {
        .operations = walk.operations,
        .loads_pdi = walk.loads_pdi,
        .scratchpad_bytes = bindings_.scratchpad_bytes,
        .certain = form_ != Form::kSequence || !walk.updates_registers};
    for (const auto& [index, use] : uses_) analysis.buffers.push_back(use);
    if (walk.end == WalkResult::End::kDamaged) {
      analysis.damage = Damage("damaged", walk.detail);
    } else if (impossible_buffer_) {
      analysis.damage =
          Damage("damaged", Cat("a patch names buffer ", *impossible_buffer_,
                                ", and a kernel has at most ", kMaxBuffers));
    } else {
      analysis.warnings = BlindSpots(walk);
    }
    analysis.complete = analysis.damage.ok() && analysis.warnings.empty();
    for (const BufferUse& use : analysis.buffers) {
      if (use.shift_fault == ShiftFault::kNone) continue;
      analysis.warnings.push_back(DescribeShiftFault(use));
      break;  // One cause explains them all.
    }
    return analysis;
  }

 private:
  const ElfBindings::Relocation* RelocationFor(
      const ShimTransfer& transfer) const {
    if (!transfer.address_written_at) return nullptr;
    const auto found = bindings_.relocations.find(*transfer.address_written_at);
    return found == bindings_.relocations.end() ? nullptr : &found->second;
  }

  void Record(const ShimTransfer& transfer) {
    const auto index = static_cast<uint32_t>(*transfer.buffer);
    const Access access =
        transfer.direction == Direction::kRead ? Access::kRead : Access::kWrite;
    BufferUse& use =
        uses_.try_emplace(index, BufferUse{index, access}).first->second;
    if (use.access != access) use.access = Access::kReadWrite;
    if (!transfer.written_at || transfer.updated) return;
    if (index >= kBuffersShiftedByFirmware) NoteShift(transfer, use);
    const uint64_t offset = form_ == Form::kRawTransaction
                                ? BufferOffset(transfer)
                                : transfer.offset;
    use.bytes = std::max(use.bytes, SaturatingAdd(offset, Extent(transfer)));
  }

  // REQUIRES: `use.bytes` does not count `transfer` yet.
  void NoteShift(const ShimTransfer& transfer, BufferUse& use) const {
    if (transfer.offset < kHostAddressShift) {
      use.shift_fault = form_ == Form::kRawTransaction ? ShiftFault::kMissing
                                                       : ShiftFault::kNone;
    } else if (form_ == Form::kElf && use.bytes == 0) {
      use.shift_fault = ShiftFault::kDoubled;
    }
  }

  std::vector<std::string> BlindSpots(const WalkResult& walk) const {
    std::vector<std::string> spots;
    const auto add = [&spots](const auto&... cause) {
      spots.push_back(
          Cat("cannot tell all that the instructions do to their "
              "buffers: ",
              cause...));
    };
    if (walk.end == WalkResult::End::kUnknownOperation) {
      add(walk.detail, " is unknown, and nothing after it could be read");
    }
    if (walk.skipped_opcode) {
      add("opcode ", *walk.skipped_opcode, " is unknown and was skipped");
    }
    if (unseen_ > 0) {
      add(unseen_, unseen_ == 1 ? " transfer starts" : " transfers start",
          " from a descriptor that they never write or never patch (first: "
          "descriptor ",
          first_unseen_.descriptor, " of column ", first_unseen_.column, ")");
    }
    if (walk.patches_elsewhere) add("a patch names no shim descriptor");
    if (walk.updates_registers) add("they change registers at run time");
    if (walk.reads_scratchpad && bindings_.scratchpad_bytes == 0) {
      add("they read a scratchpad, which XRT can fill only for an ELF");
    }
    if (bindings_.has_control_packets) {
      add("the ELF has control packets, which can address any buffer");
    } else if (reaches_other_memory_) {
      add("a relocation names something other than a buffer's number");
    } else if (!writes_ && walk.end == WalkResult::End::kComplete) {
      add("they are seen to write none, so control packets or the design "
          "itself may address more");
    }
    return spots;
  }

  const Form form_;
  const ElfBindings& bindings_;
  std::map<uint32_t, BufferUse> uses_;
  bool writes_ = false;
  bool reaches_other_memory_ = false;
  uint64_t unseen_ = 0;
  ShimTransfer first_unseen_;
  std::optional<uint64_t> impossible_buffer_;
};

Analysis Summarize(Form form, std::string_view stream,
                   const ElfBindings& bindings = {}) {
  const auto walk = form == Form::kSequence ? WalkSequence : WalkTransaction;
  Summary summary(form, bindings);
  return summary.Finish(walk(stream, [&summary](const ShimTransfer& transfer) {
    summary.Add(transfer);
  }));
}

}  // namespace

Analysis AnalyzeTransaction(std::string_view stream, const ElfBindings* elf) {
  Analysis analysis = elf == nullptr ? Summarize(Form::kRawTransaction, stream)
                                     : Summarize(Form::kElf, stream, *elf);
  const std::optional<TransactionHeader> header = ReadTransactionHeader(stream);
  if (!header) return analysis;

  analysis.generation = GenerationOf(header->device);
  analysis.columns = header->columns;
  if (!analysis.generation) {
    analysis.warnings.push_back(Cat("the instructions are for device type ",
                                    header->device,
                                    ", which is neither npu1 nor npu2"));
  }
  if (header->bytes == 0) {
    analysis.damage = Damage("truncated", "they end inside their header");
  } else if (header->bytes != stream.size()) {
    analysis.damage =
        Damage(header->bytes > stream.size() ? "truncated" : "damaged",
               Cat("their header states ", header->bytes,
                   " bytes, but there are ", stream.size()));
  }
  analysis.complete &= analysis.damage.ok();
  return analysis;
}

Analysis AnalyzeSequence(std::string_view stream) {
  return Summarize(Form::kSequence, stream);
}

}  // namespace npud::formats
