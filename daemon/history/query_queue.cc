#include "daemon/history/query_queue.h"

#include <sys/epoll.h>
#include <sys/eventfd.h>

#include <cerrno>
#include <new>
#include <utility>

#include "absl/strings/str_cat.h"
#include "common/base/status_macros.h"
#include "common/os/background.h"
#include "common/os/errors.h"
#include "common/os/unique_fd.h"

namespace npud::daemon {

// What a thread shares with the loop.
struct QueryQueue::Signals {
  // An eventfd, which the thread writes last.
  UniqueFd ended;
  std::atomic<bool> cancelled = false;
  std::atomic<bool> returned = false;
};

struct QueryQueue::Ticket {
  explicit Ticket(Task task) : task(std::move(task)) {}
  ~Ticket() {
    if (signals != nullptr) signals->cancelled = true;
  }

  Task task;
  // Null while it waits.
  std::shared_ptr<Signals> signals;
};

QueryQueue::~QueryQueue() {
  for (Running& running : running_) running.signals->cancelled = true;
}

std::shared_ptr<void> QueryQueue::Add(const UserId& user, Task task) {
  // A user is known here for as long as it has a turn or a running task.
  const auto [it, is_new] = waiting_.try_emplace(user);
  std::erase_if(it->second, [](const auto& t) { return t.expired(); });
  if (it->second.size() == kMaxWaitingOfAUser) {
    task.done(absl::ResourceExhaustedError(
        absl::StrCat("this user has ", kMaxWaitingOfAUser,
                     " queries of the history waiting; let them finish")));
    return nullptr;
  }
  auto ticket = std::make_shared<Ticket>(std::move(task));
  it->second.push_back(ticket);
  if (is_new) turns_.push_back(user);
  Advance();
  return ticket;
}

void QueryQueue::Advance() {
  while (running_.size() < kMaxRunning && !turns_.empty()) {
    const UserId user = turns_.front();
    auto& tickets = waiting_[user];
    if (tickets.empty()) {
      waiting_.erase(user);
      turns_.pop_front();
      continue;
    }
    const std::shared_ptr<Ticket> ticket = tickets.front().lock();
    tickets.pop_front();
    if (ticket == nullptr) continue;
    const absl::Status status = Start(user, ticket);
    status.ok() ? turns_.pop_front() : ticket->task.done(status);
  }
}

absl::Status QueryQueue::Start(const UserId& user,
                               const std::shared_ptr<Ticket>& ticket) {
  const auto signals = ticket->signals = std::make_shared<Signals>();
  signals->ended = UniqueFd(eventfd(0, EFD_CLOEXEC));
  if (!signals->ended.valid())
    return ErrnoError(errno, "npud cannot read its history");
  std::list<Running> started;
  const auto it = started.insert(started.end(), {user, ticket, signals});
  NPUD_ASSIGN_OR_RETURN(
      it->watch, loop_.Watch(signals->ended.get(), EPOLLIN, [this, it] {
        End(it, it->signals->returned
                    ? absl::OkStatus()
                    : absl::ResourceExhaustedError(
                          "npud lacks the memory for that; ask for less"));
      }));
  it->limit = loop_.After(kTimeLimit, [this, it] {
    End(it,
        absl::AbortedError(absl::StrCat(
            "reading the history took over ", absl::FormatDuration(kTimeLimit),
            "; ask for less, or check the disk of npud's history file")));
  });
  if (!StartThread([signals, read = ticket->task.prepare()] {
        try {
          read(signals->cancelled);
          signals->returned = true;
        } catch (const std::bad_alloc&) {
          signals->returned = false;
        }
        eventfd_write(signals->ended.get(), 1);
      })) {
    return absl::ResourceExhaustedError(
        "npud cannot start a thread to read its history; try again");
  }
  running_.splice(running_.end(), started);
  return absl::OkStatus();
}

void QueryQueue::End(std::list<Running>::iterator running,
                     const absl::Status& status) {
  const std::shared_ptr<Ticket> ticket = running->ticket.lock();
  running->signals->cancelled = true;
  turns_.push_back(running->user);
  running_.erase(running);
  if (ticket != nullptr) ticket->task.done(status);
  Advance();
}

}  // namespace npud::daemon
