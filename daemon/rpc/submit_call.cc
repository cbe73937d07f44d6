#include "daemon/rpc/submit_call.h"

#include <google/protobuf/io/coded_stream.h>
#include <grpcpp/support/proto_buffer_reader.h>

#include <memory>
#include <optional>
#include <utility>

#include "absl/strings/str_cat.h"
#include "daemon/worker/wire.h"

namespace npud::daemon {
namespace {

constexpr uint64_t kMaxOutboxBytes = 1 << 20;

// The tag of a submission that may never be parsed. Protobuf writes it first.
std::optional<uint64_t> LeadingTag(grpc::ByteBuffer& untrusted) {
  grpc::ProtoBufferReader reader(&untrusted);
  google::protobuf::io::CodedInputStream input(&reader);
  uint64_t tag = 0;
  if (input.ReadTag() != v1::Submission::kTagFieldNumber << 3 ||
      !input.ReadVarint64(&tag))
    return std::nullopt;
  return tag;
}

}  // namespace

void SubmitCall::Serve(CallEnvironment& environment) {
  const auto call = std::make_shared<SubmitCall>(environment);
  call->Await([&](void* tag) {
    auto* queue = environment.queue.get();
    environment.npud.RequestAsyncBidiStreaming(
        RawService<v1::Npud>::IndexOf("Submit"), &call->context_,
        &call->stream_, queue, queue, tag);
  });
}

void SubmitCall::OnStart() {
  environment_.WhenOpen([this, self = shared_from_this()] {
    if (session() == nullptr) {
      read_all_ = true;
      final_status_ = WhyNoSession();
    }
    Pump();
  });
  Serve(environment_);
}

void SubmitCall::OnEnd() {
  finished_ = true;
  if (session() == nullptr) return;
  session()->CloseRings();
  // A copy, because each cancellation erases its job.
  for (const auto& [tag, id] : decltype(unfinished_)(unfinished_))
    session()->Cancel(id);
}

void SubmitCall::Read() {
  reading_ = true;
  const auto done = [this] {
    reading_ = false;
    Pump();
  };
  stream_.Read(&incoming_, Then([this, done](bool ok) {
    read_all_ |= !ok;
    if (!ok) return done();
    const auto tag =
        incoming_.Length() > kSlowBytes ? LeadingTag(incoming_) : std::nullopt;
    Receive<v1::Submission>(incoming_, [this, self = shared_from_this(), done,
                                        tag](auto& submission) {
      read_all_ |= finished_ || session() == nullptr;
      // One that is too large fails alone, and the stream goes on.
      if (tag && !submission.status.ok() && !unfinished_.contains(*tag)) {
        Complete(*tag, submission.status);
      } else if (!read_all_) {
        Handle(submission);
      }
      done();
    });
  }));
}

void SubmitCall::Handle(const Received<v1::Submission>& untrusted) {
  const v1::Submission& submission = *untrusted.message;
  const uint64_t tag = submission.tag();
  const auto known = unfinished_.find(tag);
  final_status_ = untrusted.status;
  if (final_status_.ok() && submission.has_release())
    return session()->Release(submission.release());
  if (final_status_.ok() && submission.has_cancel()) {
    if (known != unfinished_.end()) session()->Cancel(known->second);
    return;
  }
  if (known != unfinished_.end() || !submission.has_job()) {
    final_status_.Update(absl::InvalidArgumentError(
        absl::StrCat("submission ", tag,
                     " has no action or reuses an unfinished job's tag; give "
                     "it both anew")));
  }
  read_all_ = !final_status_.ok();
  if (read_all_) return;
  // A job may end within the call.
  unfinished_[tag] = 0;
  const absl::StatusOr<JobId> id = session()->Submit(
      {untrusted.message, &submission.job()}, untrusted.uploads,
      [this, weak = weak_from_this(), tag](auto answer) {
        if (const auto self = weak.lock()) Complete(tag, std::move(answer));
      },
      [this, weak = weak_from_this()](v1::RingClosed closed) {
        v1::Completion completion;
        *completion.mutable_ring_closed() = std::move(closed);
        if (const auto self = weak.lock()) Send(std::move(completion));
      });
  if (!id.ok()) return Complete(tag, id.status());
  if (unfinished_.contains(tag)) unfinished_[tag] = *id;
}

void SubmitCall::Complete(uint64_t tag, absl::StatusOr<JobAnswer> answer) {
  unfinished_.erase(tag);
  v1::Completion completion;
  completion.set_tag(tag);
  if (!answer.ok()) {
    *completion.mutable_error() = wire::ToProto(answer.status());
    return Send(std::move(completion));
  }
  *completion.mutable_result() = std::move(answer->result);
  Send(std::move(completion), std::move(answer->outputs));
}

void SubmitCall::Send(v1::Completion completion,
                      std::vector<InlineOutput> outputs) {
  if (finished_) return;
  // With an allowance for the message's own memory.
  uint64_t weight = completion.ByteSizeLong() + 256;
  for (const InlineOutput& output : outputs) weight += output.blob->size();
  outbox_bytes_ += weight;
  const auto message = std::make_shared<v1::Completion>(std::move(completion));
  v1::JobResult* result =
      message->has_result() ? message->mutable_result() : nullptr;
  outbox_.push_back(
      {message->tag(), weight, {message, result, std::move(outputs)}});
  Pump();
}

void SubmitCall::Write() {
  writing_ = true;
  const auto done = [this](bool) {
    writing_ = false;
    outbox_bytes_ -= outbox_.front().weight;
    outbox_.pop_front();
    Pump();
  };
  Encode(
      environment_.loop, outbox_.front().outgoing,
      [this, self = shared_from_this(), done](const auto& bytes) {
        if (finished_ || environment_.closed) return;
        if (bytes.ok()) return stream_.Write(*bytes, Then(done));
        v1::Completion failure;
        failure.set_tag(outbox_.front().tag);
        *failure.mutable_error() = wire::ToProto(bytes.status());
        outbox_.front().outgoing = {std::make_shared<v1::Completion>(failure)};
        Write();
      });
}

void SubmitCall::Pump() {
  if (finished_ || environment_.closed) return;
  if (!writing_ && !outbox_.empty()) Write();
  if (!reading_ && !read_all_ && outbox_bytes_ < kMaxOutboxBytes) Read();
  if (read_all_ && unfinished_.empty() && outbox_.empty()) {
    finished_ = true;
    stream_.Finish(ToGrpc(final_status_), Then([](bool) {}));
  }
}

}  // namespace npud::daemon
