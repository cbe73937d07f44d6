#include "client/gate/holds.h"

#include <sched.h>
#include <unistd.h>

#include <atomic>
#include <optional>
#include <utility>

#include "client/gate/open_files.h"
#include "client/gate/settings.h"
#include "client/gate/system.h"

namespace npud::gate {
namespace {

// All zeros, so that the table takes no room in the file.
struct Entry {
  uint64_t id;
  int fd;
  uint32_t handle;
  Inode inode;
  void* mark;
  const Ending* set_aside_by;
  bool ended;

  bool held() const { return !ended && set_aside_by == nullptr; }
};

// The process whose thread has the lock. A child of fork finds its parent's id
// here if it finds any, so no fork handler is needed.
constinit std::atomic<pid_t> locked_by;
// The process that the entries belong to.
constinit std::atomic<pid_t> owner;
// Bit (fd % 64) is set for each entry that has not ended.
constinit std::atomic<uint64_t> descriptor_bits;
constinit Entry entries[kMaxHolds] = {};
constinit size_t entry_count = 0;

uint64_t BitOf(unsigned fd) { return uint64_t{1} << (fd % 64); }

// The entries, locked. A child of vfork shares them with its parent, and is
// kept away by MayHold().
class Table {
 public:
  Table() {
    const pid_t self = getpid();
    while (locked_by.exchange(self) == self) sched_yield();
    if (owner.exchange(self) != self) entry_count = 0;
  }
  Table(const Table&) = delete;
  Table& operator=(const Table&) = delete;
  ~Table() {
    uint64_t bits = 0;
    for (Entry& entry : *this) {
      if (entry.ended) Mark::Clear(std::exchange(entry.mark, nullptr));
      bits |= entry.ended ? 0 : BitOf(entry.fd);
    }
    descriptor_bits = bits;
    locked_by = 0;
  }

  Entry* begin() const { return entries; }
  Entry* end() const { return entries + entry_count; }

  void Add(const Entry& entry) {
    if (entry_count < kMaxHolds) entries[entry_count++] = entry;
  }
  void Remove(Entry& entry) { entry = entries[--entry_count]; }

 private:
  // A handler that closed a descriptor would otherwise wait for itself.
  const BlockedSignals blocked_{BlockedSignals::All()};
};

std::optional<uint64_t> TakeEnded() {
  Table table;
  for (Entry& entry : table) {
    if (!entry.ended) continue;
    const uint64_t id = entry.id;
    table.Remove(entry);
    return id;
  }
  return std::nullopt;
}

bool IsAt(const Entry& entry, int fd, uint32_t handle) {
  return entry.held() && entry.handle == handle &&
         (entry.fd == fd || IsSameOpenFile(entry.fd, fd));
}

}  // namespace

bool MayHold(unsigned first, unsigned last) {
  const uint64_t bits = descriptor_bits.load(std::memory_order_acquire);
  return (first == last ? bits & BitOf(first) : bits) != 0 && owner == getpid();
}

void AddHold(const Hold& hold, Mark& claim) {
  Table table;
  // The driver gives a handle out again only once its context is gone.
  for (Entry& entry : table) entry.ended |= IsAt(entry, hold.fd, hold.handle);
  table.Add({.id = hold.id,
             .fd = hold.fd,
             .handle = hold.handle,
             .inode = Inode::Of(hold.fd),
             .mark = claim.Release()});
}

void AddUnreported(uint64_t id) { Table().Add({.id = id, .ended = true}); }

size_t ListHolds(std::span<Hold> holds) {
  size_t count = 0;
  for (const Entry& entry : Table()) {
    if (!entry.held()) continue;
    if (count < holds.size()) holds[count] = {entry.id, entry.fd, entry.handle};
    ++count;
  }
  return count;
}

void EndVanishedHolds() {
  for (Entry& entry : Table()) {
    entry.ended |= entry.held() && Inode::Of(entry.fd) != entry.inode;
  }
}

void ReportEndedHolds(Link& link) {
  while (const std::optional<uint64_t> id = TakeEnded()) {
    if (!link.Tell(Request::Type::kFreed, *id)) return AddUnreported(*id);
  }
}

void Ending::BeforeDestroy(int fd, uint32_t handle) {
  for (Entry& entry : Table()) {
    if (!IsAt(entry, fd, handle)) continue;
    entry.set_aside_by = this;
    any_ = true;
  }
}

void Ending::BeforeClose(unsigned first, unsigned last) {
  const auto closes = [=](unsigned fd) { return first <= fd && fd <= last; };
  for (Entry& entry : Table()) {
    if (!entry.held() || !closes(entry.fd)) continue;
    const int copy = FindDescriptor(
        [&](int fd) { return !closes(fd) && IsSameOpenFile(entry.fd, fd); });
    if (copy >= 0 && Inode::Of(copy) == entry.inode) {
      entry.fd = copy;
    } else {
      entry.set_aside_by = this;
      any_ = true;
    }
  }
}

void Ending::After(bool ended) {
  if (!any_) return;
  for (Entry& entry : Table()) {
    if (entry.set_aside_by != this) continue;
    entry.set_aside_by = nullptr;
    entry.ended = ended;
  }
  Link link(StartupSettings());
  ReportEndedHolds(link);
}

}  // namespace npud::gate
