#include "daemon/device/worker_pool.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "daemon/worker/wire.h"

namespace npud::daemon {
namespace {

// The waits double from 50 ms, so these tries span about six seconds.
constexpr int kTriesUntilSick = 8;
constexpr absl::Duration kFirstRetry = absl::Milliseconds(50);
// An open waits for others' calls, the slowest of which gives up after 5 s.
constexpr absl::Duration kOpenTimeout = absl::Seconds(15);

}  // namespace

WorkerPool::WorkerPool(EventLoop& loop, Launcher launch, int spares,
                       StartHandler on_start)
    : loop_(loop),
      launch_(std::move(launch)),
      spares_(spares),
      on_start_(std::move(on_start)) {
  RebalanceSoon();
}

WorkerPool::Order WorkerPool::Acquire(Delivery delivery) {
  Order order = std::make_shared<const Delivery>(std::move(delivery));
  orders_.push_back(order);
  RebalanceSoon();
  return order;
}

void WorkerPool::Retire(std::unique_ptr<Worker> worker) {
  worker->Kill();
  Keep(std::move(worker)).phase = Member::Phase::kRetired;
}

void WorkerPool::SetOpen(bool open) {
  const bool changed = std::exchange(open_, open) != open;
  if (open && changed) RebalanceSoon();
  if (!open && (changed || orders_.empty())) ReplaceSpares();
}

void WorkerPool::ReplaceSpares() {
  for (auto& [pid, member] : members_) {
    member.phase = Member::Phase::kRetired;
    member.timeout = {};
    member.process->Kill();
  }
  next_try_ = absl::InfinitePast();
  RebalanceSoon();
}

void WorkerPool::RebalanceSoon() {
  rebalance_ = loop_.Soon([this] { Rebalance(); });
}

int WorkerPool::Count(Member::Phase phase) const {
  return static_cast<int>(std::ranges::count_if(
      members_,
      [=](const auto& entry) { return entry.second.phase == phase; }));
}

void WorkerPool::Rebalance() {
  std::erase_if(orders_, [](const auto& order) { return order.expired(); });
  const auto spare =
      std::ranges::find(members_, Member::Phase::kSpare,
                        [](const auto& entry) { return entry.second.phase; });
  if (!orders_.empty() && spare != members_.end()) {
    const Order order = orders_.front().lock();
    orders_.pop_front();
    RebalanceSoon();
    return (*order)(std::move(members_.extract(spare).mapped().process));
  }
  // While opens fail, one probe at a time finds out when they work again.
  const bool healthy = !on_start_ && failures_ == 0;
  const int opening = Count(Member::Phase::kOpening);
  const int missing = (open_ ? spares_ : 0) + static_cast<int>(orders_.size()) -
                      Count(Member::Phase::kSpare);
  const int wanted = on_start_ ? 1 : healthy ? missing : std::min(missing, 1);
  if (opening >= wanted) return;
  // A timer, so that commands for running workers go out before the spawn.
  rebalance_ = loop_.At(next_try_, [this] {
    RebalanceSoon();
    StartOne();
  });
}

void WorkerPool::StartOne() {
  auto worker = launch_();
  if (!worker.ok()) return OnFailure(worker.status(), /*permanent=*/false);
  ++started_;
  (*worker)->Keep(census_);
  Member& member = Keep(*std::move(worker));
  member.timeout =
      loop_.After(kOpenTimeout, [this, &member] { OnTimeout(member); });
}

WorkerPool::Member& WorkerPool::Keep(std::unique_ptr<Worker> worker) {
  const pid_t pid = worker->pid();
  Member& member = members_[pid];
  member.process = std::move(worker);
  const auto on_message = [this, &member](const wire::FromWorker& message) {
    if (member.phase == Member::Phase::kOpening && message.has_opened()) {
      OnOpened(member, message.opened());
    }
  };
  const auto on_exit = [this, pid](Exit exit) {
    if (members_.extract(pid).mapped().phase == Member::Phase::kOpening) {
      OnFailure(absl::InternalError("cannot open the NPU: the worker " +
                                    exit.Describe() +
                                    "; check that `xrt-smi examine` works"),
                /*permanent=*/false);
    }
    RebalanceSoon();
    if (on_exit_) on_exit_();
  };
  member.process->SetHandlers({on_message, on_exit});
  return member;
}

void WorkerPool::OnOpened(Member& member, const wire::Opened& report) {
  RebalanceSoon();
  member.timeout = {};
  if (report.has_error()) {
    member.phase = Member::Phase::kRetired;
    return OnFailure(wire::FromProto(report.error()), report.permanent());
  }
  if (failures_ > 0) spdlog::info("the NPU opens again");
  member.phase = Member::Phase::kSpare;
  diagnosis_ = absl::OkStatus();
  failures_ = 0;
  if (on_start_) std::exchange(on_start_, nullptr)(report);
}

// It may be stuck where no signal ends it, so nothing waits for its exit.
void WorkerPool::OnTimeout(Member& member) {
  member.phase = Member::Phase::kRetired;
  member.process->Kill();
  const std::string cause =
      absl::StrCat("cannot open the NPU: the driver has not answered in ",
                   absl::FormatDuration(kOpenTimeout),
                   "; look for amdxdna in dmesg, and reload it or reboot");
  if (on_hang_) on_hang_(cause);
  OnFailure(absl::InternalError(cause), /*permanent=*/true);
  RebalanceSoon();
}

void WorkerPool::OnFailure(const absl::Status& cause, bool permanent) {
  diagnosis_ = cause;
  const absl::Duration delay =
      kFirstRetry * (1 << std::min(failures_++, kTriesUntilSick - 2));
  next_try_ = loop_.Now() + delay;
  const std::string text(cause.message());
  if (failures_ < kTriesUntilSick && !permanent) {
    return spdlog::warn("{}; trying again in {}", text,
                        absl::FormatDuration(delay));
  }

  if (on_start_) return std::exchange(on_start_, nullptr)(cause);

  for (const auto& weak : std::exchange(orders_, {})) {
    if (const Order order = weak.lock()) {
      (*order)(absl::InternalError(text));
    }
  }
}

}  // namespace npud::daemon
