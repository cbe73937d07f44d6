#include "tools/npusim/array/dma.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "xxhash.h"

namespace npud::sim {
namespace {

// A host function needs its operands whole. Past this, only linear ones are.
constexpr uint64_t kMostStagedBytes = uint64_t{1} << 30;

class Replay {
 public:
  Replay(const Command& command, const Course& course,
         const Translator& translate)
      : command_(command), course_(course), translate_(translate) {}

  DmaResult Run(std::vector<uint32_t>& state) {
    if (!RunFunction(state)) WriteFingerprint(ReadFingerprint());
    return result_;
  }

 private:
  // How many bytes from the transfer's start are safe without a closer look.
  uint64_t Inside(const Transfer& transfer) const {
    const Window& window = transfer.window;
    if (window.size == 0) return 0;
    const uint64_t bytes =
        std::min(window.size, formats::Extent(transfer.shim));
    const bool gone =
        window.user_pointer &&
        translate_(window.address + bytes - 1, transfer.writes()) == nullptr;
    return gone ? 0 : bytes;
  }

  // The transfer's words, if they are one aligned run within its buffer.
  uint32_t* Linear(const Transfer& transfer) const {
    if (transfer.window.address % 4 != 0) return nullptr;
    bool whole = false;
    formats::ForEachRun(transfer.shim, [&](uint64_t offset, uint64_t bytes) {
      whole = offset == 0 && bytes == transfer.bytes();
      return false;
    });
    return whole && Inside(transfer) == transfer.bytes()
               ? reinterpret_cast<uint32_t*>(transfer.window.data)
               : nullptr;
  }

  bool hangs() const { return course_.end == Course::End::kHangs; }

  // Calls `touch` with each piece of memory that the transfer moves, in order.
  template <typename Touch>
  void Walk(const Transfer& transfer, Touch touch) {
    const uint64_t inside = Inside(transfer);
    result_.strays += inside < formats::Extent(transfer.shim);
    // A descriptor that was never bound points at no host memory at all.
    if (inside == 0 && !transfer.shim.buffer &&
        transfer.shim.address < formats::kHostAddressShift) {
      return;
    }
    uint64_t left = transfer.bytes();
    if (hangs() && transfer.writes()) left /= 4;
    formats::ForEachRun(transfer.shim, [&](uint64_t offset, uint64_t bytes) {
      const uint64_t end = offset + std::min(bytes, left);
      left -= end - offset;
      if (offset < inside) {
        touch(transfer.window.data + offset, std::min(end, inside) - offset);
        offset = inside;
      }
      while (offset < end) {
        const uint64_t address = transfer.window.address + offset;
        char* host = translate_(address, transfer.writes());
        if (host == nullptr) {
          result_.faulted = true;
          return false;
        }
        bytes = std::min(end - offset, kPageSize - address % kPageSize);
        touch(host, bytes);
        offset += bytes;
      }
      return left > 0;
    });
  }

  // Each read is one input, and the only write is the output.
  bool RunFunction(std::vector<uint32_t>& state) {
    if (course_.design.function == Function::kNone) return false;
    std::vector<uint64_t> lengths;
    const Transfer* write = nullptr;
    for (const Transfer& transfer : command_.transfers) {
      if (!transfer.writes()) {
        lengths.push_back(transfer.bytes() / 4);
      } else if (std::exchange(write, &transfer) != nullptr) {
        return false;
      }
    }
    if (write == nullptr ||
        !Accepts(course_.design, lengths, write->bytes() / 4)) {
      return false;
    }
    const uint64_t words = lengths.front();
    std::vector<std::vector<uint32_t>> staged;
    std::vector<Words> inputs;
    uint32_t* output = nullptr;
    std::vector<uint32_t*> linear;
    linear.reserve(command_.transfers.size());
    for (const Transfer& transfer : command_.transfers) {
      linear.push_back(hangs() ? nullptr : Linear(transfer));
    }
    if (std::ranges::count(linear, nullptr) * 4 * words > kMostStagedBytes) {
      return false;
    }
    char* staged_output = nullptr;
    for (size_t i = 0; i < linear.size(); ++i) {
      const Transfer& transfer = command_.transfers[i];
      uint32_t* data =
          linear[i] ? linear[i] : staged.emplace_back(words).data();
      char* next = linear[i] ? nullptr : reinterpret_cast<char*>(data);
      if (transfer.writes()) {
        output = data;
        staged_output = next;
        continue;
      }
      inputs.emplace_back(data, words);
      if (next == nullptr) continue;
      Walk(transfer, [&](const char* host, uint64_t bytes) {
        next = std::copy_n(host, bytes, next);
      });
    }
    Compute(course_.design, inputs, {output, words}, state);
    if (staged_output != nullptr) {
      Walk(*write, [&](char* host, uint64_t bytes) {
        std::memcpy(host, staged_output, bytes);
        staged_output += bytes;
      });
    }
    return true;
  }

  uint64_t ReadFingerprint() {
    XXH3_state_t hash;
    XXH3_INITSTATE(&hash);
    XXH3_64bits_reset_withSeed(&hash, course_.digest);
    for (const Transfer& transfer : command_.transfers) {
      if (transfer.writes()) continue;
      Walk(transfer, [&](const char* host, uint64_t bytes) {
        XXH3_64bits_update(&hash, host, bytes);
      });
    }
    return XXH3_64bits_digest(&hash);
  }

  // Writes one pseudo-random sequence across all the written ranges.
  void WriteFingerprint(uint64_t seed) {
    const auto next = [&seed] {
      seed += 0x9e37'79b9'7f4a'7c15;
      const uint64_t mixed = (seed ^ seed >> 31) * 0xbf58'476d'1ce4'e5b9;
      return mixed ^ mixed >> 29;
    };
    for (const Transfer& transfer : command_.transfers) {
      if (!transfer.writes()) continue;
      Walk(transfer, [&](char* host, uint64_t bytes) {
        for (; bytes >= 8; bytes -= 8, host += 8) {
          const uint64_t value = next();
          std::memcpy(host, &value, 8);
        }
        const uint64_t value = next();
        std::memcpy(host, &value, bytes);
      });
    }
  }

  const Command& command_;
  const Course& course_;
  const Translator& translate_;
  DmaResult result_;
};

}  // namespace

DmaResult RunDma(const Command& command, const Course& course,
                 std::vector<uint32_t>& state, const Translator& translate) {
  if (course.afresh) state.clear();
  if (course.end == Course::End::kFails || course.end == Course::End::kStalls)
    return {};
  return Replay(command, course, translate).Run(state);
}

}  // namespace npud::sim
