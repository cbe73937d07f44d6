#include "client/gate/tally.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <bit>
#include <charconv>
#include <iterator>
#include <optional>
#include <span>
#include <string_view>
#include <utility>

#include "client/gate/next.h"
#include "client/gate/settings.h"
#include "client/gate/system.h"
#include "client/gate/table.h"
#include "common/amdxdna/abi.h"
#include "common/amdxdna/query.h"

namespace npud::gate {
namespace {

// No watchdog is this quick, so faster runs need no look.
constexpr int64_t kSlowRunNs = 20 * kNsPerMs;
constexpr int kLongestDeliveryMs = 250;

// The driver's count for one open file, as last read.
struct OpenFile {
  uint64_t client;
  uint64_t busy_ns;
};

// Needs the table's lock.
struct Totals {
  uint64_t submissions;
  uint64_t hung_runs;
  uint64_t device_ns;
  OpenFile files[64];
};

constinit WipedOnFork<Totals> totals;

uint64_t PacketEntry(uint64_t number, uint32_t packet) {
  return number << 32 | packet;
}

bool HasTimedOut(int fd, uint32_t packet) {
  amdxdna::GetBoInfo info = {.handle = packet};
  if (CallDriver(fd, amdxdna::kIoctlGetBoInfo, &info) != 0) return false;
  // Through the kernel, since the program may have unmapped it.
  uint32_t header = 0;
  const iovec to = {&header, sizeof(header)};
  const iovec from = {reinterpret_cast<void*>(info.vaddr), sizeof(header)};
  if (process_vm_readv(getpid(), &to, 1, &from, 1, 0) <= 0) return false;
  const uint32_t state = header & amdxdna::kPacketStateMask;
  // The first driver leaves the packet as it was.
  return state == amdxdna::kPacketTimedOut ||
         (state == amdxdna::kPacketNew &&
          !amdxdna::HasVersion(*next_ioctl, fd, 1));
}

// The number on the line of `text` whose key begins so.
std::optional<uint64_t> ValueOf(std::string_view text, std::string_view key) {
  const size_t start =
      text.find_first_not_of(":\t ", text.find(':', text.find(key)));
  if (start == std::string_view::npos) return std::nullopt;
  uint64_t value = 0;
  std::from_chars(text.begin() + start, text.end(), value);
  return value;
}

// Only newer drivers give the time, and each names its engine differently.
std::optional<OpenFile> ReadFileInfo(int fd) {
  char path[32] = "/proc/self/fdinfo/";
  std::to_chars(path + std::string_view(path).size(), std::end(path), fd);
  const int info = (*next_open)(path, O_RDONLY | O_CLOEXEC);
  if (info < 0) return std::nullopt;
  char bytes[1024];
  const ssize_t size = read(info, bytes, sizeof(bytes));
  CloseOwn(info);
  const std::string_view text(bytes, std::max<ssize_t>(size, 0));
  const std::optional<uint64_t> busy_ns = ValueOf(text, "\ndrm-engine-");
  if (!busy_ns) return std::nullopt;
  return OpenFile{ValueOf(text, "\ndrm-client-id").value_or(0), *busy_ns};
}

void AddDeviceTime(const OpenFile& now) {
  const Table table;
  OpenFile& last = totals->files[now.client % std::size(totals->files)];
  if (last.client != now.client) last = {now.client, 0};
  if (now.busy_ns > last.busy_ns)
    totals->device_ns += now.busy_ns - std::exchange(last.busy_ns, now.busy_ns);
}

bool Send(Link& link) {
  Usage usage;
  {
    const Table table;
    usage.submissions = std::exchange(totals->submissions, 0);
    usage.hung_runs = std::exchange(totals->hung_runs, 0);
    usage.device_ns = std::exchange(totals->device_ns, 0);
  }
  return (usage.submissions | usage.hung_runs | usage.device_ns) != 0 &&
         link.Open() == 0 && link.Send(std::bit_cast<Request>(usage));
}

}  // namespace

void NoteSubmit(Context& context, uint64_t number, uint32_t packet) {
  context.packets[number % std::size(context.packets)].store(
      PacketEntry(number, packet), std::memory_order_relaxed);
}

void NoteEnd(int fd, Context& context, uint64_t number) {
  const int64_t now = MonotonicNs();
  context.used_ns.store(now, std::memory_order_relaxed);
  if (now - context.submitted_ns < kSlowRunNs) return;
  std::atomic<uint64_t>& place =
      context.packets[number % std::size(context.packets)];
  uint64_t entry = place;
  const auto packet = static_cast<uint32_t>(entry);
  if (packet == 0 || entry != PacketEntry(number, packet) ||
      !place.compare_exchange_strong(entry, 0) || !HasTimedOut(fd, packet)) {
    return;
  }
  {
    const Table table;
    ++totals->hung_runs;
  }
  // Many programs abort next.
  Tally();
  DeliverTally();
}

void Tally() {
  int fds[16];
  size_t count = 0;
  for (Context& context : Table()) {
    const uint64_t commands = context.base + context.submitted;
    if (!context.listed() || context.inherited || commands == 0) continue;
    totals->submissions += commands - std::exchange(context.tallied, commands);
    if (count < std::size(fds) && std::count(fds, fds + count, context.fd) == 0)
      fds[count++] = context.fd;
  }
  for (const int fd : std::span(fds, count)) {
    if (const std::optional<OpenFile> file = ReadFileInfo(fd))
      AddDeviceTime(*file);
  }
}

void SendTally(Link& link) { Send(link); }

void DeliverTally() {
  Link link(StartupSettings());
  if (!Send(link) || !link.Send({.type = Request::Type::kHello})) return;
  pollfd answer = {.fd = link.fd(), .events = POLLIN};
  poll(&answer, 1, kLongestDeliveryMs);
}

}  // namespace npud::gate
