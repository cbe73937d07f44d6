#include "daemon/gate/booking.h"

#include <algorithm>
#include <limits>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "common/base/exit_code.h"
#include "common/base/text.h"
#include "common/base/waits.h"
#include "common/os/process.h"
#include "daemon/gate/obstacle.h"

namespace npud::daemon {
namespace {

constexpr absl::Duration kTimeToAnswer = absl::Milliseconds(250);
// A stopped waiter should not keep others behind it for long either.
constexpr absl::Duration kCallPeriod = absl::Seconds(1);

}  // namespace

Owner OwnerOf(const gate::Request& untrusted, const Peer& peer) {
  return {.uid = peer.uid,
          .pid = peer.pid,
          .label = Printable(gate::GetText(untrusted.label)),
          .container = peer.container};
}

int CountOf(const gate::Request& untrusted) {
  return static_cast<int>(
      std::clamp<int64_t>(untrusted.count, 1, std::numeric_limits<int>::max()));
}

core::Request WithTerms(core::Request request, const gate::Terms& untrusted) {
  request.priority = std::clamp(untrusted.priority, -gate::kHighestPriority,
                                gate::kHighestPriority);
  request.probe = untrusted.probe != 0;
  return request;
}

std::shared_ptr<const core::TenantId> TenantOf(Arbiter& arbiter,
                                               const gate::Request& untrusted,
                                               const Peer& peer) {
  const std::string_view token = gate::GetText(untrusted.command);
  return token.empty()
             ? std::make_shared<const core::TenantId>(arbiter.NewTenant())
             : arbiter.JoinCommand(peer.uid, token);
}

Booking::Booking(const GateEnvironment& environment, GateConnection* connection,
                 const gate::Request& untrusted)
    : environment_(environment),
      asked_(untrusted),
      deadline_(environment.loop.Now() +
                absl::Milliseconds(std::clamp<int64_t>(
                    untrusted.timeout_ms, 0, gate::kLongestTimeoutMs))) {
  if (connection == nullptr) return;
  Redirect(*connection);
  answers_calls_ = connection->terms().has_value();
  notice_ = environment.loop.After(
      absl::Milliseconds(
          gate::NoticeAfterMs(connection->terms().value_or(gate::Terms()))),
      [this] { SendNotice(); });
}

core::SlotId Booking::Restore(Holder& holder, core::Request request,
                              bool creating) {
  const auto [ticket, slot] = holder.Restore(std::move(request), creating);
  holder_ = &holder;
  ticket_ = ticket;
  return slot;
}

void Booking::Submit(Holder& holder, core::Request request) {
  request.deadline = deadline_;
  offer_ = nullptr;
  holder_ = &holder;
  request_ = std::move(request);
  ticket_ = holder.Request(request_);
  WaitsAgain();
}

void Booking::Resubmit(Holder& holder, core::Request request) {
  Submit(holder, std::move(request));
  CallLater();
}

void Booking::WaitsAgain() {
  waiting_ = true;
  OnHere();
}

void Booking::Offer(std::function<void()> grant) {
  offer_ = std::move(grant);
  answers_calls_ && !speaking_ ? Call() : OnHere();
}

void Booking::OnHere() {
  if (!waiting_) return;
  speaking_ = false;
  called_ = false;
  holder_->SetStopped(false);
  roll_call_ = {};
  if (offer_) {
    waiting_ = false;
    // It may destroy this booking.
    std::exchange(offer_, nullptr)();
  } else if (answers_calls_) {
    speaking_ = true;
    // By then, the core has decided what follows from this message.
    roll_call_ = environment_.loop.Soon([this] { CallLater(); });
  }
}

void Booking::CallLater() {
  speaking_ = false;
  if (answers_calls_)
    roll_call_ = environment_.loop.After(kCallPeriod, [this] { Call(); });
}

void Booking::Call() {
  if (!std::exchange(called_, true)) Send(gate::Reply::Type::kCall);
  roll_call_ = environment_.loop.After(kTimeToAnswer, [this] { OnSilence(); });
}

void Booking::OnSilence() {
  if (std::exchange(offer_, nullptr)) holder_->TakeBack(ticket_, request_);
  holder_->SetStopped(true);
  // The end of another of the holder's bookings lifts the mark.
  CallLater();
}

void Booking::Redirect(GateConnection& connection) {
  connection_ = connection.weak_from_this();
}

bool Booking::RepliesTo(const GateConnection& connection) const {
  return connection_.lock().get() == &connection;
}

bool Booking::Send(gate::Reply::Type type, std::string_view text,
                   int exit_code) {
  const core::Scheduler& core = environment_.arbiter.scheduler();
  const int limit = environment_.device_limit;
  gate::Reply reply = {
      .type = type,
      .id = id(),
      .exit_code = exit_code,
      .traits = gate::Reply::kSwaps |
                (core.policy().partitions ? gate::Reply::kTogether : 0),
      .device_limit = limit > 0 ? limit : core.budget()};
  // To an older gate, it would be the end of a long text.
  if (type != gate::Reply::Type::kGranted) reply.traits = 0;
  gate::SetText(reply.text, text);
  return Send(reply);
}

bool Booking::Send(const gate::Reply& reply) {
  const auto connection = connection_.lock();
  return connection != nullptr && connection->Send(reply);
}

void Booking::SendDenial(core::Denial denial) {
  const Arbiter& arbiter = environment_.arbiter;
  if (denial == core::Denial::kCancelled) {
    Send(gate::Reply::Type::kFailed,
         "cancelled by `npuctl cancel` while it waited for the NPU",
         kExitJobFailed);
    return;
  }
  if (denial == core::Denial::kSick) {
    Send(gate::Reply::Type::kFailed,
         absl::StrCat("the NPU is sick: ", arbiter.watcher().Diagnosis()),
         kExitSickDevice);
    return;
  }
  if (IsStopped(holder_->owner().pid)) {
    Send(gate::Reply::Type::kFailed,
         "gave up waiting for the NPU while this program was stopped; continue "
         "it sooner, or pass a longer `npuctl exec --timeout`",
         kExitQueueDeadline);
    return;
  }
  Send(gate::Reply::Type::kFailed,
       absl::StrCat("gave up waiting for the NPU; ", DescribeObstacle(arbiter),
                    "; continue or end a holder, or pass a longer `npuctl exec "
                    "--timeout`"),
       kExitQueueDeadline);
}

void Booking::SendNotice() {
  const Arbiter& arbiter = environment_.arbiter;
  const auto& queue = arbiter.scheduler().queue();
  const auto waiter = std::ranges::find(
      queue, ticket_, [](const core::Waiter& w) { return w.request.ticket; });
  if (waiter == queue.end()) return;
  Send(gate::Reply::Type::kNotice,
       absl::StrCat("waiting for ",
                    WaitInWords(waiter->waits_for(), waiter->request.exclusive),
                    ", at position ", std::distance(queue.begin(), waiter) + 1,
                    " of ", queue.size(), " in the queue; ",
                    DescribeObstacle(arbiter)));
}

}  // namespace npud::daemon
