#include "daemon/rpc/submit_call.h"

#include <memory>
#include <utility>

#include "absl/strings/str_cat.h"
#include "daemon/worker/wire.h"

namespace npud::daemon {
namespace {

constexpr uint64_t kMaxOutboxBytes = 1 << 20;

// With an allowance for the message's own memory.
uint64_t Weight(const v1::Completion& completion) {
  return completion.ByteSizeLong() + 256;
}

}  // namespace

void SubmitCall::Serve(CallEnvironment& environment) {
  const auto call = std::make_shared<SubmitCall>(environment);
  call->Await([&](void* tag) {
    auto* queue = environment.queue.get();
    environment.service.RequestSubmit(&call->context_, &call->stream_, queue,
                                      queue, tag);
  });
}

void SubmitCall::OnStart() {
  environment_.loop.Call([this] {
    Identify();
    environment_.WhenOpen([this, self = shared_from_this()] {
      if (session() == nullptr) {
        read_all_ = true;
        verdict_ = WhyNoSession();
      }
      Pump();
    });
    Serve(environment_);
  });
}

void SubmitCall::OnEnd() {
  finished_ = true;
  if (session() == nullptr) return;
  session()->CloseRings();
  // A copy, because each cancellation erases its job.
  for (const auto& [tag, id] : decltype(unfinished_)(unfinished_)) {
    session()->Cancel(id);
  }
}

void SubmitCall::OnRead(bool ok) {
  Uploads uploads;
  if (ok && incoming_.has_job())
    uploads = TakeUploads(*incoming_.mutable_job());
  environment_.loop.Call([&] {
    reading_ = false;
    if (ok && !finished_ && session() != nullptr) {
      Handle(*session(), uploads);
    } else {
      read_all_ = true;
    }
    // Stored artifacts may be dropped only under the lock.
    uploads = {};
    Pump();
  });
}

void SubmitCall::Handle(Session& session, const Uploads& uploads) {
  const uint64_t tag = incoming_.tag();
  const auto known = unfinished_.find(tag);
  if (incoming_.has_release()) return session.Release(incoming_.release());
  if (incoming_.has_cancel()) {
    if (known != unfinished_.end()) session.Cancel(known->second);
    return;
  }
  if (known != unfinished_.end() || !incoming_.has_job()) {
    read_all_ = true;
    verdict_ = absl::InvalidArgumentError(absl::StrCat(
        "submission ", tag,
        " has no action or reuses an unfinished job's tag; give it both anew"));
    return;
  }
  const auto id = session.Submit(
      incoming_.job(), uploads,
      [this, weak = weak_from_this(), tag](auto result) {
        const auto self = weak.lock();
        if (self == nullptr) return;
        unfinished_.erase(tag);
        Complete(tag, std::move(result));
      },
      [this, weak = weak_from_this()](v1::RingClosed closed) {
        const auto self = weak.lock();
        if (self == nullptr) return;
        v1::Completion completion;
        *completion.mutable_ring_closed() = std::move(closed);
        Send(std::move(completion));
      });
  if (!id.ok()) return Complete(tag, id.status());
  unfinished_[tag] = *id;
}

void SubmitCall::Complete(uint64_t tag, absl::StatusOr<v1::JobResult> result) {
  v1::Completion completion;
  completion.set_tag(tag);
  if (result.ok()) {
    *completion.mutable_result() = *std::move(result);
  } else {
    *completion.mutable_error() = wire::ToProto(result.status());
  }
  Send(std::move(completion));
}

void SubmitCall::Send(v1::Completion completion) {
  if (finished_) return;
  outbox_bytes_ += Weight(completion);
  Quota::Charge charge = session() == nullptr
                             ? nullptr
                             : session()->ChargeOutputs(completion.result());
  outbox_.push_back({std::move(completion), std::move(charge)});
  Pump();
}

void SubmitCall::Pump() {
  if (finished_ || environment_.closed) return;
  if (!writing_ && !outbox_.empty()) {
    writing_ = true;
    stream_.Write(outbox_.front().completion, Then([this](bool) {
                    environment_.loop.Call([this] {
                      writing_ = false;
                      outbox_bytes_ -= Weight(outbox_.front().completion);
                      outbox_.pop_front();
                      Pump();
                    });
                  }));
  }
  if (!reading_ && !read_all_ && outbox_bytes_ < kMaxOutboxBytes) {
    reading_ = true;
    stream_.Read(&incoming_, Then([this](bool ok) { OnRead(ok); }));
  }
  if (read_all_ && unfinished_.empty() && outbox_.empty()) {
    finished_ = true;
    stream_.Finish(ToGrpc(verdict_), Then([](bool) {}));
  }
}

}  // namespace npud::daemon
