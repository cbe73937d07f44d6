#include "tools/firmware/firmware.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "tools/firmware/wire.h"

namespace npud::firmware {
namespace {

// As in the driver's aie2_msg_priv.h.
enum Opcode : uint32_t {
  kCreateContext = 0x2,
  kDestroyContext = 0x3,
  kColumnStatus = 0xd,
  kTileInfo = 0xe,
  kArrayVersion = 0xf,
  kSuspend = 0x101,
  kResume = 0x102,
  kAssignPasid = 0x103,
  kMapHeap = 0x106,
  kFirmwareVersion = 0x108,
  kSetConfiguration = 0x10a,
  kAwaitEvent = 0x10c,
  kSetQuantum = 0x113,
  kHealth = 0x114,
  kExtendHeap = 0x115,
  kRevision = 0x117,
};

enum Status : uint32_t {
  kOk = 0,
  kNoContextFree = 0x200'0003,
  kNoSuchContext = 0x200'0004,
  kUnknownCommand = 0x400'0002,
};

std::string Padded(const std::string& reply, size_t size) {
  return reply + std::string(size - reply.size(), 0);
}

std::string TileInfo(const Part& part) {
  using Triple = std::array<uint16_t, 3>;  // For core, memory and shim tiles.
  constexpr uint32_t kColumnStatusBytes = 504;
  constexpr uint32_t kVersion = 1 | 1 << 16;
  constexpr uint16_t kRows = 6;
  return Pack(kOk, kColumnStatusBytes, kVersion, part.columns, kRows,
              /*rows=*/Triple{4, 1, 1}, /*first rows=*/Triple{2, 1, 0},
              /*DMA channels=*/Triple{2, 6, 2}, /*locks=*/Triple{16, 64, 16},
              /*events=*/Triple{4, 6, 4}, uint16_t{0});
}

}  // namespace

Firmware::Firmware(Hardware& hardware, const Iommu& iommu, Controls& controls)
    : hardware_(hardware),
      iommu_(iommu),
      controls_(controls),
      management_(hardware, hardware.part.contexts) {
  controls.silent = 0;
  const Part& part = hardware.part;
  const Ring in = management_.requests();
  const Ring out = management_.replies();
  constexpr uint32_t kMagic = 0x5550'4e5f;
  constexpr uint32_t kGreetingOffset = 0x100;
  const auto put = [&](uint32_t offset, const std::string& bytes) {
    std::memcpy(&hardware.sram[part.alive_offset + offset], bytes.data(),
                bytes.size());
  };
  put(kGreetingOffset,
      Words({in.tail, in.head, in.start, in.size, out.tail, out.head, out.start,
             out.size, kMagic, part.contexts, part.protocol_major,
             part.protocol_minor}));
  put(0, Words({part.sram_address + part.alive_offset + kGreetingOffset}));
}

void Firmware::OnDoorbell(uint32_t mailbox) {
  if (Context* context = Find(mailbox)) {
    while (std::optional<Message> request = context->NextRequest()) {
      partitions_[context->first_column()].waiting.emplace_back(
          context, *std::move(request));
    }
    return;
  }
  while (const std::optional<Message> request = management_.Receive()) {
    if (controls_.silent != 0) continue;
    if (const auto reply = Manage(*request))
      management_.Reply(*request, *reply);
    controls_.contexts_live = contexts_.size();
    controls_.contexts_peak =
        std::max(controls_.contexts_peak, controls_.contexts_live);
  }
}

Context* Firmware::Find(uint32_t id) {
  const auto found = contexts_.find(id);
  return found == contexts_.end() ? nullptr : &found->second;
}

std::optional<std::string> Firmware::Manage(const Message& request) {
  const std::string_view body = request.body;
  switch (request.opcode) {
    case kCreateContext:
      return CreateContext(body);
    case kDestroyContext:
      return DestroyContext(Unpack<uint32_t>(body));
    case kMapHeap:
    case kExtendHeap: {
      Context* context = Find(Unpack<uint32_t>(body));
      if (context == nullptr) return Words({kNoSuchContext});
      context->AddToHeap(Unpack<uint64_t>(body, 4));
      return Words({kOk});
    }
    case kHealth:
      return ReportHealth(body);
    case kTileInfo:
      return TileInfo(hardware_.part);
    case kArrayVersion:
      return Words({kOk, 1 | 1 << 16});
    case kFirmwareVersion:
      return Words({kOk, 0, 0, 0, 0});
    case kRevision:
      return Words({kOk, /*Strix=*/2, 0});
    case kColumnStatus:
      return Words({kOk, /*bytes=*/0});
    case kAwaitEvent:
      return std::nullopt;
    case kSuspend:
    case kResume:
    case kAssignPasid:
    case kSetConfiguration:
    case kSetQuantum:
      return Words({kOk});
    default:
      return Words({kUnknownCommand});
  }
}

std::string Firmware::CreateContext(std::string_view body) {
  constexpr size_t kReplyBytes = 76;
  uint32_t id = 0;
  while (contexts_.contains(id)) ++id;
  if (id == hardware_.part.contexts) {
    ++controls_.creations_refused;
    return Padded(Words({kNoContextFree}), kReplyBytes);
  }
  ++controls_.contexts_created;
  const Mailbox& mailbox =
      contexts_
          .try_emplace(id, hardware_, iommu_, id,
                       /*pasid=*/Unpack<uint16_t>(body, 10),
                       /*first_column=*/Unpack<uint8_t>(body, 4))
          .first->second.mailbox();
  constexpr uint32_t kOnePairOfRings = 1 << 16;
  return Padded(Pack(kOk, id, id | kOnePairOfRings, mailbox.requests(),
                     mailbox.replies()),
                kReplyBytes);
}

std::string Firmware::DestroyContext(uint32_t id) {
  const Context* context = Find(id);
  if (context == nullptr) return Words({kNoSuchContext});
  Partition& partition = partitions_[context->first_column()];
  std::erase_if(partition.waiting,
                [=](const auto& job) { return job.first == context; });
  if (partition.context == context) {
    partition.context = nullptr;
    partition.running.reset();
  }
  contexts_.erase(id);
  return Words({kOk});
}

std::string Firmware::ReportHealth(std::string_view body) {
  constexpr size_t kReplyBytes = 36;
  constexpr uint32_t kReportBytes = 560;
  const auto id = Unpack<uint32_t>(body);
  const Context* context = Find(id);
  // The driver's buffer is aligned, so the report lies within one page.
  char* buffer = iommu_.Translate(0, Unpack<uint64_t>(body, 8), /*write=*/true);
  if (context == nullptr || buffer == nullptr) {
    return Padded(Words({kNoSuchContext}), kReplyBytes);
  }
  // Version 1, with no fatal error, and last of all the place in the chain.
  const std::string report =
      Padded(Words({1, kReportBytes, id}), kReportBytes - 4) +
      Words({context->running_index()});
  report.copy(buffer, report.size());
  return Padded(Words({kOk}), kReplyBytes);
}

Firmware::Clock::time_point Firmware::Advance() {
  Clock::time_point next = Clock::time_point::max();
  for (auto& [column, partition] : partitions_) {
    Advance(partition);
    if (partition.running) next = std::min(next, partition.ends);
  }
  return next;
}

// Data moves at the last moment, which is the hardest case for the host.
void Firmware::Advance(Partition& partition) {
  while (partition.running || !partition.waiting.empty()) {
    if (!partition.running) {
      auto [context, request] = std::move(partition.waiting.front());
      partition.waiting.pop_front();
      if (std::exchange(partition.context, context) != context)
        context->LoseTiles();
      partition.running = context->Start(std::move(request), controls_);
      partition.ends =
          Clock::now() + std::chrono::milliseconds(
                             partition.running->late ? controls_.late_ms : 0);
    }
    if (Clock::now() < partition.ends) return;
    partition.context->Finish(*partition.running);
    if (partition.running->answers()) {
      partition.running.reset();
    } else {
      partition.ends = Clock::time_point::max();
    }
  }
}

}  // namespace npud::firmware
