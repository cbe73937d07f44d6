#include "tools/firmware/context.h"

#include <algorithm>
#include <functional>

#include "tools/firmware/wire.h"
#include "tools/npusim/array/dma.h"

namespace npud::firmware {
namespace {

using End = sim::Course::End;
using Form = sim::Order::Form;

// As in the driver's aie2_msg_priv.h. Newer protocols use only the last two.
enum Opcode : uint32_t {
  kRunRaw = 0x0c,
  kRunElf = 0x10,
  kRunRawChain = 0x12,
  kRunElfChain = 0x13,
  kConfigureUnits = 0x11,
  kRunChain = 0x18,
};

constexpr uint32_t kDmaError = 0x100'0009;
constexpr uint64_t kHeapPiece = uint64_t{64} << 20;
// Enough for a test design to name its function. Real PDIs are never run.
constexpr uint64_t kPdiBytes = 64;

bool Strikes(uint32_t& countdown) {
  if (countdown == 0) return false;
  --countdown;
  return true;
}

// Takes one command off the front of a chain's slots.
sim::Order TakeSlot(uint32_t opcode, std::string_view& slots) {
  const auto word = [&](size_t offset) {
    return Unpack<uint32_t>(slots, offset);
  };
  // Each layout ends in the unit and the number of argument words.
  const size_t header = opcode == kRunRawChain   ? 8
                        : opcode == kRunElfChain ? 24
                                                 : 52;
  sim::Order order = {.unit = word(header - 8)};
  if (opcode == kRunElfChain) {
    order = {Form::kElf, order.unit, {}, Unpack<uint64_t>(slots), word(8)};
  } else if (opcode == kRunChain && word(0) != 1) {
    order = {word(0) == 4 ? Form::kFullElf : Form::kElf,
             order.unit,
             {},
             Unpack<uint64_t>(slots, 4),
             word(28)};
  }
  const size_t bytes = size_t{4} * word(header - 4);
  slots.remove_prefix(std::min(header, slots.size()));
  order.arguments = slots.substr(0, bytes);
  slots.remove_prefix(order.arguments.size());
  return order;
}

}  // namespace

Context::Context(Hardware& hardware, const Iommu& iommu, uint32_t id,
                 uint32_t pasid, uint32_t first_column)
    : generation_(hardware.part.generation),
      iommu_(iommu),
      pasid_(pasid),
      first_column_(first_column),
      mailbox_(hardware, id),
      tiles_(generation_) {}

char* Context::Translate(uint64_t address, bool write) const {
  return iommu_.Translate(pasid_, address, write);
}

std::string_view Context::Heap(uint64_t address, uint64_t most) const {
  std::string& bytes = fetched_.emplace_back();
  while (bytes.size() < most) {
    const uint64_t offset = address + bytes.size() - sim::kHeapAddress;
    if (offset / kHeapPiece >= heap_.size()) break;
    const char* page = Translate(
        heap_[offset / kHeapPiece] + offset % kHeapPiece, /*write=*/false);
    if (page == nullptr) break;
    bytes.append(page, std::min(most - bytes.size(),
                                sim::kPageSize - offset % sim::kPageSize));
  }
  return bytes;
}

std::string_view Context::Pdi(uint64_t address) const {
  return Heap(address, kPdiBytes);
}

std::optional<Message> Context::NextRequest() {
  while (std::optional<Message> request = mailbox_.Receive()) {
    const std::string& body = request->body;
    switch (request->opcode) {
      case kRunRaw:
      case kRunElf:
      case kRunRawChain:
      case kRunElfChain:
      case kRunChain:
        return request;
      case kConfigureUnits:
        units_.resize(
            std::min<size_t>(Unpack<uint32_t>(body), body.size() / 4));
        for (size_t i = 0; i < units_.size(); ++i) {
          const uint64_t block = Unpack<uint32_t>(body, 4 + 4 * i) & 0x1'ffff;
          units_[i] = sim::ReadDesign(Pdi(block << 15));
        }
        [[fallthrough]];
      default:
        mailbox_.Reply(*request, Words({0}));
    }
  }
  return std::nullopt;
}

std::vector<sim::Order> Context::ReadOrders(const Message& request) const {
  std::string_view body = request.body;
  if (request.opcode == kRunRaw) {
    return {{Form::kRaw, Unpack<uint32_t>(body), body.substr(4)}};
  }
  if (request.opcode == kRunElf) {
    return {{Form::kElf,
             Unpack<uint32_t>(body, 16),
             {},
             Unpack<uint64_t>(body),
             Unpack<uint32_t>(body, 8)}};
  }
  struct Chain {
    uint64_t address;
    uint32_t bytes, count;
  };
  const auto chain = Unpack<Chain>(body, request.opcode == kRunChain ? 8 : 0);
  std::string_view slots = Heap(chain.address, chain.bytes);
  std::vector<sim::Order> orders(std::min(chain.count, chain.bytes));
  for (sim::Order& order : orders) order = TakeSlot(request.opcode, slots);
  return orders;
}

Job Context::Start(Message request, Controls& controls) {
  fetched_.clear();
  Job job = {std::move(request)};
  for (const sim::Order& order : ReadOrders(job.request)) {
    running_index_ = job.commands.size();
    sim::Command command = sim::Decode(order, generation_, units_, *this);
    sim::Course course = tiles_.Start(command);
    if (Strikes(controls.failing_runs)) {
      course.end = End::kFails;
    } else if (Strikes(controls.hanging_runs)) {
      course.end = End::kHangs;
    }
    ++controls.runs;
    job.commands.emplace_back(std::move(command), course);
    if (course.end != End::kCompletes) break;
  }
  job.late = Strikes(controls.late_runs);
  return job;
}

void Context::Finish(const Job& job) {
  const sim::Translator translate = std::bind_front(&Context::Translate, this);
  uint32_t index = 0;
  uint32_t status = 0;
  for (const auto& [command, course] : job.commands) {
    const bool faulted =
        sim::RunDma(command, course, tile_memory_, translate).faulted;
    if (faulted || course.end == End::kFails) {
      status = kDmaError;
      break;
    }
    ++index;
  }
  if (!job.answers()) return;
  const bool chain =
      job.request.opcode != kRunRaw && job.request.opcode != kRunElf;
  mailbox_.Reply(job.request,
                 chain ? Words({status, index, status}) : Words({status}));
}

}  // namespace npud::firmware
