#include "client/cpp/reconnector.h"

#include <algorithm>

#include "absl/time/clock.h"
#include "common/base/status_macros.h"
#include "common/os/stopping_file.h"

namespace npud::client {
namespace {

constexpr absl::Duration kFirstPause = absl::Milliseconds(5);
constexpr absl::Duration kLongestPause = absl::Milliseconds(200);
// A call that itself brings npud down must not do so for ever.
constexpr int kMaxCalls = 10;

}  // namespace

absl::Status Reconnector::Connect() {
  const Locked lock(mutex_);
  return Dial();
}

void Reconnector::Close() {
  const Locked lock(mutex_);
  closed_ = true;
  changed_.notify_all();
  if (greeting_) greeting_->Shutdown();
  if (link_) link_->Shutdown();
}

std::shared_ptr<Link> Reconnector::latest() const {
  const Locked lock(mutex_);
  return link_;
}

absl::Status Reconnector::Call(
    absl::FunctionRef<absl::Status(const std::shared_ptr<Link>&)> call) {
  for (int calls = 1;; ++calls) {
    NPUD_ASSIGN_OR_RETURN(const std::shared_ptr<Link> link, LiveLink());
    absl::Status status = call(link);
    if (calls == kMaxCalls || !IsRestart(*link, status)) return status;
  }
}

bool Reconnector::IsRestart(const Link& link, const absl::Status& error) const {
  if (error.ok() || timeout_ == absl::ZeroDuration()) return false;
  const Channel& channel = link.channel();
  if (!absl::IsUnavailable(error) ||
      (IsSilence(error) && !MayBeStopping(options_.socket))) {
    return channel.AwaitHangUp(absl::ZeroDuration());
  }
  while (!channel.AwaitHangUp(timeout_)) {
    if (!MayBeStopping(options_.socket)) return false;
  }
  return true;
}

absl::StatusOr<std::shared_ptr<Link>> Reconnector::LiveLink() {
  const Locked lock(mutex_);
  for (absl::Duration pause = kFirstPause;;
       pause = std::min(2 * pause, kLongestPause)) {
    while (greeting_ != nullptr) mutex_.Wait(changed_);
    if (closed_) return ClosedError();
    if (!link_->channel().AwaitHangUp(absl::ZeroDuration())) return link_;
    if (timeout_ == absl::ZeroDuration()) {
      return LostDaemonError(options_.socket, "it hung up");
    }
    if (!missed_since_) missed_since_ = absl::Now();
    const absl::Time end = *missed_since_ + timeout_;
    absl::Status status = Dial();
    if (closed_) return ClosedError();
    if (status.ok()) return link_;
    // Other refusals may pass, while a new npud sets its socket up.
    if (absl::IsUnimplemented(status) || absl::Now() >= end) return status;
    mutex_.Wait(changed_, std::chrono::steady_clock::now() +
                              absl::ToChronoNanoseconds(
                                  std::min(pause, end - absl::Now())));
  }
}

absl::Status Reconnector::Dial() {
  const absl::Duration patience = absl::FromChrono(options_.answer_timeout);
  while (true) {
    absl::Status status = Greet(patience);
    if (closed_ || !IsSilence(status) || timeout_ == absl::ZeroDuration() ||
        StoppingFileAge(options_.socket) > patience + kStaleStoppingFile) {
      return status;
    }
  }
}

absl::Status Reconnector::Greet(absl::Duration patience) {
  NPUD_ASSIGN_OR_RETURN(greeting_, Channel::Open(options_.socket, patience));
  const std::shared_ptr<Channel> channel = greeting_;
  const uint64_t epoch = link_ ? link_->epoch() + 1 : 1;
  mutex_.Unlock();
  absl::StatusOr<std::shared_ptr<Link>> link =
      Link::Open(channel, options_, epoch);
  mutex_.Lock();
  changed_.notify_all();
  greeting_ = nullptr;
  NPUD_ASSIGN_OR_RETURN(link_, std::move(link));
  missed_since_.reset();
  return absl::OkStatus();
}

}  // namespace npud::client
