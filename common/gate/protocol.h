// What the gate and `npuctl exec` say to npud: fixed-size packets on the
// SOCK_SEQPACKET socket at $NPUD_SOCKET.gate. Needs only the language.
//
// A booking of a slot or a reservation belongs to the process that connected,
// and is named by an id which that process chose. A connection only carries
// packets: a process opens one when it has something to say, and any of its
// connections may speak of any of its bookings. So a program that closes
// descriptors loses nothing, and a restarted npud is reached like the last one.
//
//   kAcquire -> kGranted -> kCreated ... kFreed
//                        -> kRefusedFull or kRefusedColumns, kAcquire -> ...
//                        -> kFreed or kUnexplained
//
// A hang-up withdraws only what still waits for a reply on that connection.
//
// A booking is for one real context. The gate ends it when it swaps that
// context out, and makes another to bring it back. When npud wants a slot or a
// report, it rings the process's bell (marks.h), and the gate's helper thread
// answers:
//
//   kUsed, kUnused or kFirm for each booking, kPoll -> any kSwapOut, kGranted
//   for each kSwapOut, at once or when its runs have ended: kFreed, kKept,
//   kFirm
//
// A poll is answered with kEnd instead if the process is to exit. A keeper,
// which `npuctl exec` leaves beside a command so that npud can have it ended,
// stays connected:
//
//   kWatch -> any kNotice, and perhaps kEnd
//
// An npud from before swapping ignores all from kTerms on, and its gate sends
// none of that. So npud sends the replies from kCall on only to a peer that
// has.

#ifndef NPUD_COMMON_GATE_PROTOCOL_H_
#define NPUD_COMMON_GATE_PROTOCOL_H_

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

namespace npud::gate {

// Opens every packet of every version. npud answers a version that it does not
// speak with a packet of its own, and hangs up.
inline constexpr uint32_t kVersion = 0x6e67'0001;

// About 30 years, so that no sum with it overflows.
inline constexpr int64_t kLongestTimeoutMs = 1'000'000'000'000;

// As for a job.
inline constexpr int32_t kHighestPriority = 2;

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
    // Destroyed, or not wanted after all. `count` is 1 if it is swapped out.
    kFreed,
    kEndsAtHangUp,  // An exec will close the device and this connection.
    // As kFreed, after the driver failed with the errno `count` though it had
    // room. Later requests wait while npud probes the device.
    kUnexplained,
    kTerms,  // The packet is a Terms.
    kHere,   // Answers kCall.
    // The context has been idle for `count` ms, and has or has not run.
    kUsed,
    kUnused,
    kKept,  // It is in use, and so was not swapped out.
    kFirm,  // It will never be swapped out.
    kPoll,
    // Waits for the turn alone, to submit on the context of the booking
    // `count`.
    kTurn,
    kSubmitted,  // Ends that turn, as a hang-up does.
    // The gate repeats a call that failed with the errno `count`. `id` is 0 for
    // an open, and 1 for a query.
    kRetried,
    kUsage,  // The packet is a Usage.
    kWatch,  // The sender is the keeper of the scope `id`.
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

// One `npuctl exec` that has a reservation or --max-hold, with all that it
// starts.
struct Scope {
  uint64_t id = 0;          // Random, and 0 for none.
  int64_t max_hold_ms = 0;  // 0 for no limit.
};

inline constexpr size_t kMostScopes = 8;

// Goes ahead of each request that waits, on the same connection. It promises to
// answer kCall, and says how the gate would treat the context.
struct Terms {
  uint32_t version = kVersion;
  Request::Type type = Request::Type::kTerms;
  uint64_t id = 0;  // No booking's.
  // How long the process must be idle before another may have the whole device.
  int64_t idle_after_ms = 0;
  // Negative if the process has no helper thread, which makes the context firm.
  int32_t bell = -1;
  // How many contexts the process is using, this one included.
  int32_t working_set = 1;
  // 1 if the context was swapped out.
  int32_t returning = 0;
  // 1 if the context is to be firm even so.
  int32_t firm = 0;
  int32_t priority = 0;
  // 1 if it is npuctl's own check of the machine, whose wait harms nobody.
  int32_t probe = 0;
  // With kExclude: the power mode to set, or -1.
  int64_t power_mode = -1;
  // Those that the process is in, the innermost first.
  std::array<Scope, kMostScopes> scopes = {};
  // The host name, if the label is only a default. It names a container.
  char host[64] = {};
  char unused[8] = {};
};

// What the process has done since its last Usage.
struct Usage {
  uint32_t version = kVersion;
  Request::Type type = Request::Type::kUsage;
  uint64_t id = 0;  // No booking's.
  uint64_t submissions = 0;
  uint64_t hung_runs = 0;  // Those that the driver's watchdog ended.
  uint64_t device_ns = 0;
  char unused[216] = {};
};

// When a wait is worth a kNotice. Programs that take turns wait all the time.
constexpr int64_t NoticeAfterMs(const Terms& terms) {
  return terms.returning != 0 ? 30'000 : 2'000;
}

struct Reply {
  enum class Type : uint32_t {
    kGranted = 1,
    kTurnExpired,  // Others create again, so free the booking and make another.
    kBusy,         // Too much is asked at once; show any `text`, and ask again.
    kNotice,       // Show `text`, and go on waiting.
    kStalled,      // Show `text`, and fail the creation as a full NPU would.
    kFailed,       // Show `text`, and exit with `exit_code`.
    // Sent each second of a wait, and before the grant that ends one.
    kCall,
    kSwapOwn,  // Swap out a context of your choice, and go on waiting.
    kSwapOut,  // See swap_order.h.
    kEnd,      // Show any `text`, and end with `exit_code`.
  };

  // The bits of `traits`.
  static constexpr uint32_t kSwaps = 1;     // npud knows of Terms.
  static constexpr uint32_t kTogether = 2;  // Swap all contexts or none.
  // For kHello: npud knows of scopes and power modes.
  static constexpr uint32_t kScopes = 4;

  uint32_t version = kVersion;
  Type type = Type::kFailed;
  uint64_t id = 0;
  int32_t exit_code = 0;
  // For kHello: a Generation, and how many slots there are. `text` is then the
  // command that the peer is part of if it names none.
  int32_t generation = 0;
  int32_t budget = 0;
  char text[728] = {};
  int32_t if_idle_ms = 0;  // With kSwapOut.
  // With kGranted. The limit on contexts is the driver's, which not all tell.
  uint32_t traits = 0;
  int32_t device_limit = 0;
};

static_assert(sizeof(Request) == 256 && sizeof(Terms) == 256 &&
              sizeof(Usage) == 256 && sizeof(Reply) == 768);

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
