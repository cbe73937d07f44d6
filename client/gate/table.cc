#include "client/gate/table.h"

#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstddef>
#include <iterator>
#include <new>
#include <optional>
#include <utility>

#include "client/gate/mark.h"
#include "client/gate/open_files.h"
#include "client/gate/settings.h"

namespace npud::gate {

// Used again, but never unmapped, since a Use looks at it without the lock.
struct Table::Entry : Context {
  Entry* next = nullptr;
  bool taken = false;
};

namespace {

struct Unsent {
  uint32_t type;  // A Request::Type, which has no zero.
  int count;
  uint64_t booking;
};

struct Own {
  pthread_mutex_t lock;
  std::atomic<pid_t> pid;
  std::atomic<size_t> unsent_count;
  // Far more than an NPU has slots. The next npud reads the marks for the rest.
  Unsent unsent[240];
};

constexpr size_t kShortcuts = 1024;

constinit WipedOnFork<Own> own;
constinit Table::Entry* entries = nullptr;
// Bit (N % 64) is set for each context's descriptor, and for its inode.
constinit std::atomic<uint64_t> descriptor_bits;
constinit std::atomic<uint64_t> inode_bits;
// What each search last found.
constinit std::atomic<Context*> shortcuts[2][kShortcuts];

uint64_t BitOf(uint64_t number) { return uint64_t{1} << (number % 64); }

void* NewMemory(size_t size, int sharing) {
  void* memory = mmap(nullptr, size, PROT_READ | PROT_WRITE,
                      sharing | MAP_ANONYMOUS, -1, 0);
  return memory == MAP_FAILED ? nullptr : memory;
}

uint32_t NumberOf(const Context& context, By by) {
  return by == By::kHandle ? context.handle : context.sync;
}

// The parent goes on with its bookings, and with what the gate keeps for it in
// the open file.
void Inherit(Context& context) {
  if (context.out()) context.real = {};
  context.real.booking = 0;
  context.real.mark = nullptr;
  context.state &= ~Context::kClosing;
  context.order.reset();
  context.inherited = context.firm = true;
}

std::optional<Unsent> TakeUnsent() {
  if (own->unsent_count == 0) return std::nullopt;
  const Table table;
  if (own->unsent_count == 0) return std::nullopt;
  return own->unsent[--own->unsent_count];
}

}  // namespace

bool MayHold(unsigned first, unsigned last) {
  const uint64_t bits = descriptor_bits.load(std::memory_order_acquire);
  return (first == last ? bits & BitOf(first) : bits) != 0 &&
         own->pid == getpid();
}

bool MayHaveContexts(int fd) {
  const uint64_t bits = descriptor_bits.load(std::memory_order_acquire);
  return bits != 0 && ((bits & BitOf(fd)) != 0 ||
                       (inode_bits & BitOf(Inode::Of(fd).number)) != 0);
}

Table::Iterator::Iterator(Entry* entry) : entry_(entry) {
  while (entry_ != nullptr && !entry_->taken) entry_ = entry_->next;
}

Context& Table::Iterator::operator*() const { return *entry_; }

Table::Iterator& Table::Iterator::operator++() {
  return *this = Iterator(entry_->next);
}

Table::Table() {
  pthread_mutex_lock(&own->lock);
  if (own->pid != 0) return;
  own->pid = getpid();
  for (Context& context : *this) {
    Inherit(context);
    if (!context.listed()) Remove(context);
  }
}

Table::~Table() {
  uint64_t descriptors = 0;
  uint64_t inodes = 0;
  for (const Context& context : *this) {
    descriptors |= BitOf(context.fd);
    inodes |= BitOf(context.inode.number);
  }
  inode_bits = inodes;
  descriptor_bits = descriptors;
  pthread_mutex_unlock(&own->lock);
}

Table::Iterator Table::begin() const { return Iterator(entries); }

bool Table::HasOwn() const {
  for (const Context& context : *this) {
    if (!context.inherited) return true;
  }
  return false;
}

Context* Table::Add(int fd) {
  Entry* entry = entries;
  while (entry != nullptr && (entry->taken || entry->state != 0))
    entry = entry->next;
  if (entry == nullptr) {
    void* memory = NewMemory(sizeof(Entry), MAP_PRIVATE);
    if (memory == nullptr) return nullptr;
    entries = entry = new (memory) Entry{{}, entries};
  }
  void* shared = entry->borrowed != nullptr
                     ? entry->borrowed
                     : NewMemory(sizeof(*entry->borrowed), MAP_SHARED);
  if (shared == nullptr) return nullptr;
  Entry* const next = entry->next;
  new (entry) Entry{{}, next};
  entry->borrowed = static_cast<std::atomic<uint64_t>*>(shared);
  entry->taken = true;
  entry->state = Context::kOut;
  entry->fd = fd;
  entry->inode = Inode::Of(fd);
  entry->key = NewId();
  return entry;
}

Context* Table::Find(int fd, By by, uint32_t number) const {
  if (by == By::kSync && number == 0) return nullptr;
  for (Context& context : *this) {
    if (context.listed() && NumberOf(context, by) == number &&
        IsIn(context, fd))
      return &context;
  }
  return nullptr;
}

std::optional<int> Table::AnswerForStranger(int fd, uint32_t handle) const {
  for (const Context& context : *this) {
    if (context.listed() && !context.out() && context.real.handle == handle &&
        IsIn(context, fd)) {
      return EINVAL;
    }
  }
  return std::nullopt;
}

void Table::Remove(Context& context) {
  EndBooking(context, /*swapped=*/false);
  context.set_aside_by = nullptr;
  context.state &= Context::kUsers;
  static_cast<Entry&>(context).taken = false;
}

void Table::RemoveVanished() {
  int fd = -1;
  Inode inode;
  for (Context& context : *this) {
    if (!context.listed()) continue;
    if (std::exchange(fd, context.fd) != context.fd) inode = Inode::Of(fd);
    if (inode != context.inode) Remove(context);
  }
}

void Table::EndBooking(Context& context, bool swapped) {
  context.order.reset();
  Mark::Clear(std::exchange(context.real.mark, nullptr));
  Report(Request::Type::kFreed, std::exchange(context.real.booking, 0),
         swapped ? 1 : 0);
}

void Table::Report(Request::Type type, uint64_t booking, int count) {
  if (booking != 0 && own->unsent_count < std::size(own->unsent))
    own->unsent[own->unsent_count++] = {static_cast<uint32_t>(type), count,
                                        booking};
}

bool IsIn(const Context& context, int fd) {
  return context.fd == fd || IsSameOpenFile(context.fd, fd);
}

void SendReports(Link& link) {
  while (const std::optional<Unsent> report = TakeUnsent()) {
    const auto type = static_cast<Request::Type>(report->type);
    if (!link.Tell(type, report->booking, report->count))
      return Table().Report(type, report->booking, report->count);
  }
}

void SendReports() {
  Link link(StartupSettings());
  SendReports(link);
}

void Use::Drop() {
  if (context_ != nullptr) --std::exchange(context_, nullptr)->state;
}

void Use::Renew() {
  std::atomic<Context*>& shortcut =
      shortcuts[static_cast<int>(by_)][(number_ + 331U * fd_) % kShortcuts];
  Context* guess = shortcut.load(std::memory_order_acquire);
  // A child must first note what it has inherited.
  if (guess != nullptr && own->pid != 0) {
    // One that seems out may be in the middle of a swap, which has the lock.
    uint32_t state = guess->state.load(std::memory_order_relaxed);
    while ((state & (Context::kListed | Context::kOut)) == Context::kListed) {
      if (!guess->state.compare_exchange_weak(state, state + 1)) continue;
      context_ = guess;
      if (guess->fd == fd_ && NumberOf(*guess, by_) == number_) return;
      Drop();
      break;
    }
  }
  const Table table;
  context_ = table.Find(fd_, by_, number_);
  if (context_ == nullptr) return;
  ++context_->state;
  shortcut = context_;
}

}  // namespace npud::gate
