// What the gate and `npuctl exec` say to npud: fixed-size packets on the
// SOCK_SEQPACKET socket at $NPUD_SOCKET.gate. Needs only the language.
//
// A claim on a slot or a reservation belongs to the process that connected, and
// is named by an id which that process chose. A connection only carries
// packets: a process opens one when it has something to say, and any of its
// connections may speak of any of its claims. So a program that closes
// descriptors loses nothing, and a restarted npud is reached like the last one.
//
//   kAcquire -> kGranted -> kCreated ... kFreed
//                        -> kRefusedFull or kRefusedColumns, kAcquire -> ...
//                        -> kFreed or kUnexplained
//
// A hang-up withdraws only what still waits for a reply on that connection.

#ifndef NPUD_COMMON_GATE_PROTOCOL_H_
#define NPUD_COMMON_GATE_PROTOCOL_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string_view>

namespace npud::gate {

// Opens every packet of every version. npud answers a version that it does not
// speak with a packet of its own, and hangs up.
inline constexpr uint32_t kVersion = 0x6e67'0001;

// About 30 years, so that no sum with it overflows.
inline constexpr int64_t kLongestTimeoutMs = 1'000'000'000'000;

inline constexpr size_t kCommandBytes = 64;
inline constexpr size_t kLabelBytes = 160;

struct Request {
  enum class Type : uint32_t {
    kHello = 1,  // Answered with kGranted at once.
    // These three wait. Repeating one keeps its place in the queue, and directs
    // the replies to the connection that repeated it.
    kAcquire,  // A slot `count` columns wide, and the turn to create.
    kReserve,  // `count` slots for the command, while this process lives.
    kExclude,  // The whole NPU for the command, while this process lives.
    // The rest have no reply, and are ignored for a context that has ended.
    kCreated,      // Also takes back kEndsAtHangUp.
    kRefusedFull,  // `count` is how many slots the driver seems to have lost.
    kRefusedColumns,
    kFreed,         // Destroyed, or not wanted after all.
    kEndsAtHangUp,  // An exec will close the device and this connection.
    // As kFreed, after the driver failed with the errno `count` though it had
    // room. Later requests wait while npud probes the device.
    kUnexplained,
  };

  uint32_t version = kVersion;
  Type type = Type::kHello;
  uint64_t id = 0;
  int64_t timeout_ms = 0;
  int64_t count = 0;
  // $NPUD_COMMAND and $NPUD_LABEL.
  char command[kCommandBytes] = {};
  char label[kLabelBytes] = {};
};

struct Reply {
  enum class Type : uint32_t {
    kGranted = 1,
    kTurnExpired,  // Others create again, so free the claim and make another.
    kBusy,         // Too much is asked at once; show any `text`, and ask again.
    kNotice,       // Show `text`, and go on waiting.
    kStalled,      // Show `text`, and fail the creation as a full NPU would.
    kFailed,       // Show `text`, and exit with `exit_code`.
  };

  uint32_t version = kVersion;
  Type type = Type::kFailed;
  uint64_t id = 0;
  int32_t exit_code = 0;
  // For kHello: a Generation, and how many slots there are.
  int32_t generation = 0;
  int32_t budget = 0;
  char text[736] = {};
  // With kGranted: the driver's limit on contexts, which not all drivers tell.
  int32_t device_limit = 0;
};

static_assert(sizeof(Request) == 256 && sizeof(Reply) == 768);

// A text field ends at its first zero byte, or else at its end.
template <size_t kSize>
constexpr std::string_view GetText(const char (&field)[kSize]) {
  return {field, std::find(field, field + kSize, '\0')};
}

// Cuts what does not fit, between UTF-8 characters.
template <size_t kSize>
constexpr void SetText(char (&field)[kSize], std::string_view text) {
  size_t size = std::min(text.size(), kSize);
  while (size > 0 && size < text.size() && (text[size] & 0xc0) == 0x80) --size;
  std::fill(std::copy_n(text.data(), size, field), field + kSize, '\0');
}

}  // namespace npud::gate

#endif  // NPUD_COMMON_GATE_PROTOCOL_H_
