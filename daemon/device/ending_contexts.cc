#include "daemon/device/ending_contexts.h"

#include <poll.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <utility>

#include "common/os/unique_fd.h"

namespace npud::daemon {
namespace {

constexpr absl::Duration kPollInterval = absl::Milliseconds(20);
constexpr absl::Duration kOverduePollInterval = absl::Seconds(1);
// For the driver to destroy the contexts after the last run. Those that are
// left then are kept by a child that has the descriptor, and are outsiders.
constexpr absl::Duration kTimeToLetGo = absl::Seconds(1);

bool IsDead(pid_t pid) {
  const UniqueFd pidfd(static_cast<int>(syscall(SYS_pidfd_open, pid, 0)));
  if (!pidfd.valid()) return errno == ESRCH;
  pollfd exited = {.fd = pidfd.get(), .events = POLLIN};
  return poll(&exited, 1, 0) > 0;
}

}  // namespace

std::shared_ptr<void> EndingContexts::Add(Arbiter::Death death,
                                          std::function<void()> done,
                                          absl::Time now) {
  std::erase_if(entries_, [](const auto& entry) { return entry.expired(); });
  auto entry = std::make_shared<Entry>(
      Entry{std::move(death), std::move(done), now, now});
  entries_.push_back(entry);
  return entry;
}

std::vector<std::shared_ptr<EndingContexts::Entry>> EndingContexts::Entries()
    const {
  std::vector<std::shared_ptr<Entry>> entries;
  for (const auto& weak : entries_) {
    if (auto entry = weak.lock(); entry && entry->done)
      entries.push_back(std::move(entry));
  }
  return entries;
}

absl::Time EndingContexts::Due(bool even_overdue) const {
  absl::Time due = absl::InfiniteFuture();
  for (const std::shared_ptr<Entry>& entry : Entries()) {
    if (!IsOverdue(*entry)) return observed_ + kPollInterval;
    if (even_overdue) due = observed_ + kOverduePollInterval;
  }
  return due;
}

void EndingContexts::Observe(const wire::Inspection& inspection,
                             absl::Time asked, absl::Time now) {
  observed_ = now;
  for (const auto& listed : inspection.listed()) {
    if (same_pids_ && listed.running() && !IsKnown(listed.pid()) &&
        IsDead(listed.pid())) {
      Adopt(listed.pid(), inspection, asked);
    }
  }
  const auto& slots = arbiter_.scheduler().ledger().slots;
  const bool any_extra =
      inspection.contexts() >
      std::ranges::count(slots, core::Slot::State::kLive,
                         [](const auto& entry) { return entry.second.state; });
  const bool complete = same_pids_ && std::cmp_equal(inspection.listed_size(),
                                                     inspection.contexts());
  const bool blind = !inspection.failure().empty() && !inspection.device_gone();
  for (const std::shared_ptr<Entry>& entry : Entries()) {
    const bool recent = now < entry->died + patience_;
    if (entry->died > asked || (blind && recent)) continue;
    bool listed = false;
    entry->running = false;
    for (const auto& context : inspection.listed()) {
      if (!same_pids_ || context.pid() != entry->death.pid) continue;
      listed = true;
      entry->running |= context.running();
    }
    // The list may hide it. A user can feign the memory, so that counts only
    // where the list cannot settle it, and never for long enough to condemn.
    const bool has_memory = entry->death.has_memory();
    const bool certain = has_memory && entry->death.trusted;
    entry->running |=
        any_extra && (certain || (has_memory && !complete && recent));
    if (entry->running) entry->last_running = now;
    if (entry->running || certain ||
        ((listed || has_memory) && now < entry->last_running + kTimeToLetGo))
      continue;
    std::exchange(entry->done, nullptr)();
  }
}

bool EndingContexts::running() const {
  return std::ranges::any_of(Entries(), &Entry::running);
}

bool EndingContexts::IsOverdue(const Entry& entry) const {
  return entry.running && entry.last_running >= entry.died + patience_;
}

std::optional<pid_t> EndingContexts::Overdue() const {
  for (const std::shared_ptr<Entry>& entry : Entries()) {
    if (IsOverdue(*entry)) return entry->death.pid;
  }
  return std::nullopt;
}

bool EndingContexts::IsKnown(pid_t pid) const {
  return std::ranges::any_of(
             Entries(),
             [=](const auto& entry) { return entry->death.pid == pid; }) ||
         std::ranges::any_of(
             arbiter_.scheduler().ledger().slots, [&](const auto& entry) {
               return arbiter_.FindHolder(entry.second.holder)->process() ==
                      pid;
             });
}

void EndingContexts::Adopt(pid_t pid, const wire::Inspection& inspection,
                           absl::Time died) {
  UnknownProcess& unknown = unknown_[pid];
  unknown.holder = std::make_unique<Holder>(
      arbiter_,
      Owner{
          .uid = geteuid(), .pid = pid, .label = "(a process that has ended)"},
      [](const core::Decision&) {});
  const core::TenantId tenant = arbiter_.NewTenant();
  for (const auto& listed : inspection.listed()) {
    if (listed.pid() != pid) continue;
    const core::Request request = {
        .tenant = tenant,
        .kind = core::Kind::kGated,
        .columns = static_cast<int>(listed.columns())};
    unknown.holder->Ending(unknown.holder->Restore(request).second);
  }
  unknown.wait = Add(
      {pid, [] { return false; }}, [this, pid] { unknown_.erase(pid); }, died);
}

}  // namespace npud::daemon
