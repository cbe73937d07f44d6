// This process's contexts. Everything here is safe in any thread and in a
// signal handler. A child of fork is charged for none of its parent's, and
// MayHold() keeps the closes and the exec of a child of vfork away from them.

#ifndef NPUD_CLIENT_GATE_TABLE_H_
#define NPUD_CLIENT_GATE_TABLE_H_

#include <cstdint>
#include <optional>

#include "client/gate/context.h"
#include "client/gate/link.h"
#include "client/gate/system.h"
#include "common/gate/protocol.h"

namespace npud::gate {

// Whether a descriptor in [first, last] may have contexts of this process's. If
// it has none at all, this is one load from memory.
bool MayHold(unsigned first = 0, unsigned last = ~0U);

// Whether `fd` may be, or be a copy of, a descriptor with contexts.
bool MayHaveContexts(int fd);

// Which of the program's two numbers names a context.
enum class By { kHandle, kSync };

// The table, locked. Its holder must not allocate: a signal handler may wait
// for it in a thread that has the allocator's lock.
class Table {
 public:
  struct Entry;

  class Iterator {
   public:
    explicit Iterator(Entry* entry);
    Context& operator*() const;
    Iterator& operator++();
    bool operator==(const Iterator&) const = default;

   private:
    Entry* entry_;
  };

  Table();
  Table(const Table&) = delete;
  Table& operator=(const Table&) = delete;
  ~Table();

  // Contexts may be removed on the way.
  Iterator begin() const;
  Iterator end() const { return Iterator(nullptr); }
  bool HasOwn() const;

  // Returns one that is out and not listed, or null for want of memory.
  Context* Add(int fd);
  Context* Find(int fd, By by, uint32_t number) const;
  // For a call with a handle that names no context here: EINVAL if the driver
  // would take it for a real one of the gate's, or else nothing.
  std::optional<int> AnswerForStranger(int fd, uint32_t handle) const;
  // Ends its booking too.
  void Remove(Context& context);
  // Removes those whose descriptor was closed by a call that the gate does not
  // see.
  void RemoveVanished();

  void EndBooking(Context& context, bool swapped);
  // Keeps a report for SendReports().
  void Report(Request::Type type, uint64_t booking, int count = 0);

 private:
  // A handler that closed a descriptor would otherwise wait for itself.
  const BlockedSignals blocked_{BlockedSignals::All()};
};

// Whether the context belongs to the open file of `fd`.
bool IsIn(const Context& context, int fd);

// Tells npud what the table has kept for it, or keeps that for the next call.
void SendReports(Link& link);
void SendReports();

// A call's hold on a context: it is not swapped out meanwhile, though it may be
// out already. As a rule, this takes no lock and no system call.
class Use {
 public:
  Use(int fd, By by, uint32_t number) : fd_(fd), by_(by), number_(number) {
    Renew();
  }
  Use(const Use&) = delete;
  Use& operator=(const Use&) = delete;
  ~Use() { Drop(); }

  void Drop();
  // After Drop().
  void Renew();

  // False if the program has no such context.
  explicit operator bool() const { return context_ != nullptr; }
  Context& operator*() const { return *context_; }
  Context* operator->() const { return context_; }
  int fd() const { return fd_; }

 private:
  const int fd_;
  const By by_;
  const uint32_t number_;
  Context* context_ = nullptr;
};

}  // namespace npud::gate

#endif  // NPUD_CLIENT_GATE_TABLE_H_
