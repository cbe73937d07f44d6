#include "daemon/worker/chain.h"

#include <algorithm>
#include <utility>

namespace npud::worker {
namespace {

// The driver copies each payload into one page, after a header of up to this
// size.
constexpr uint32_t kChainBytes = 4096;
constexpr uint32_t kSlotHeaderBytes = 52;
constexpr uint32_t kLonePayloadBytes = 76;

}  // namespace

Run::Run(xrt::run handle, std::function<void()> bind)
    : handle(std::move(handle)), bind(std::move(bind)) {
  const ert_packet* packet = this->handle.get_ert_packet();
  opcode = packet->opcode;
  // The count includes the word that selects a compute unit.
  payload_bytes = 4 * (packet->count - 1);
}

bool Run::needs_chain() const {
  return opcode == ERT_START_CU && payload_bytes > kLonePayloadBytes;
}

bool Chain::Add(const Run& run) {
  const uint32_t bytes = bytes_ + kSlotHeaderBytes + run.payload_bytes;
  const auto is_same = [&](const Run* other) {
    return other->handle.get_handle() == run.handle.get_handle();
  };
  if (!runs_.empty() &&
      (runs_.size() == kChainLength || bytes > kChainBytes ||
       run.begins_chain || run.opcode != runs_.front()->opcode ||
       (run.bind && std::ranges::any_of(runs_, is_same)))) {
    return false;
  }
  runs_.push_back(&run);
  bytes_ = bytes;
  return true;
}

}  // namespace npud::worker
