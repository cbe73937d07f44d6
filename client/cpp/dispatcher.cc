#include "client/cpp/dispatcher.h"

#include <algorithm>
#include <system_error>
#include <utility>
#include <vector>

#include "client/cpp/job_stream.h"
#include "client/cpp/messages.h"
#include "client/cpp/reconnector.h"
#include "common/base/status_macros.h"
#include "common/os/errors.h"

namespace npud::client {
namespace {

constexpr Clock::time_point kAtOnce;
// How often the timer looks at a ring that has jobs waiting behind it. Were it
// to sleep on the bell, the worker would have to wake it after every run.
constexpr auto kRingTick = std::chrono::milliseconds(2);
// For a worker to abort its run and exit, where that cannot be seen.
constexpr auto kWorkerExitTime = std::chrono::seconds(3);
// What gRPC's window and the socket take without npud reading, with a margin,
// and what the kernel charges for a write beside its bytes.
constexpr size_t kSureRoom = 48 << 10;
constexpr size_t kWriteOverhead = 512;

}  // namespace

absl::Status Dispatcher::Start() {
  try {
    reader_ = std::thread(&Dispatcher::RunReader, this);
    writer_ = std::thread(&Dispatcher::RunWriter, this);
    timer_ = std::thread(&Dispatcher::RunTimer, this);
  } catch (const std::system_error& error) {
    return ThreadError(error);
  }
  return absl::OkStatus();
}

void Dispatcher::Close() {
  {
    const Locked lock(mutex_);
    closed_ = true;
    wake_reader_.notify_one();
    wake_writer_.notify_one();
    wake_timer_.notify_one();
  }
  reconnector_.Close();
  for (std::thread* thread : {&reader_, &writer_, &timer_}) {
    if (thread->joinable()) thread->join();
  }
  const Locked lock(mutex_);
  Update();
  while (unfinished_ != 0) mutex_.Wait(wake_callers_);
}

void Dispatcher::Prepare() {
  const Locked lock(mutex_);
  prepare_ = stream_ == nullptr;
  wake_reader_.notify_one();
}

void Dispatcher::SendReleases() {
  const Locked lock(mutex_);
  releases_ = true;
  wake_writer_.notify_one();
}

void Dispatcher::Submit(PendingJob& job) {
  const Locked lock(mutex_);
  ++unfinished_;
  router_.Add(job);
  if (!writing_ && router_.NextForStream() == &job) {
    const std::optional<size_t> ring = router_.RingToAsk(job);
    // Attaching a ring waits for npud, which is left to the writer.
    if (!ring || stream_->link().has_ring(*ring)) Send(job, ring);
  }
  Update();
}

void Dispatcher::Cancel(PendingJob& job) {
  const Locked lock(mutex_);
  router_.Cancel(job);
  if (!writing_ && !WriteMayBlock(0)) SendCancels();
  Update();
}

void Dispatcher::Await(const PendingJob& job, Clock::time_point deadline) {
  const Locked lock(mutex_);
  WaitUntil(job.done, deadline);
}

absl::Status Dispatcher::AwaitAll() {
  const Locked lock(mutex_);
  const auto barrier = barriers_.emplace(barriers_.end(), router_.last_tag(),
                                         unfinished_, unfinished_ == 0);
  absl::Status status;
  while (status.ok()) {
    WaitUntil(barrier->passed, Clock::now() + kPingInterval);
    if (barrier->passed) break;
    const Unlocked unlocked(mutex_);
    const std::shared_ptr<Link> link = reconnector_.latest();
    const absl::Status ping = link->channel().Ping();
    if (IsSilence(ping) && !reconnector_.IsRestart(*link, ping)) status = ping;
  }
  barriers_.erase(barrier);
  return status;
}

void Dispatcher::RunReader() {
  const Locked lock(mutex_);
  while (!closed_) {
    if (!prepare_ && !router_.holding()) {
      mutex_.Wait(wake_reader_);
      continue;
    }
    std::shared_ptr<JobStream> stream;
    absl::Status status;
    {
      const Unlocked unlocked(mutex_);
      status = reconnector_.Call([&](const std::shared_ptr<Link>& link) {
        NPUD_ASSIGN_OR_RETURN(stream, JobStream::Open(link));
        return absl::OkStatus();
      });
      if (status.ok()) Serve(stream);
    }
    prepare_ = false;
    if (!status.ok() && !closed_) router_.FailHeld(status);
    Update();
  }
}

void Dispatcher::Serve(const std::shared_ptr<JobStream>& stream) {
  {
    const Locked lock(mutex_);
    stream_ = stream;
    router_.OnConnected(stream->link().epoch());
    Update();
  }
  for (v1::Completion completion; stream->Read(completion);) {
    const Locked lock(mutex_);
    if (completion.has_ring_closed()) {
      router_.OnRingClosed(FromProto(completion.ring_closed()));
    } else if (completion.has_result()) {
      router_.OnOutcome(completion.tag(), FromProto(completion.result()),
                        PlacementOf(completion.result()));
    } else if (completion.has_error()) {
      router_.OnOutcome(completion.tag(), ToStatus(completion.error()));
    }
    Update();
  }
  absl::Status cause = stream->Finish();
  const Locked lock(mutex_);
  stream_ = nullptr;
  const std::vector<PendingJob*> started = router_.OnDisconnected();
  AwaitBuffers(started);
  if (closed_) cause = ClosedError();
  for (PendingJob* job : started)
    router_.Lose(*job, std::string(cause.message()));
}

// The next npud must not run later jobs beside these either. After Close there
// is none, and it is left to whoever waits for a job.
void Dispatcher::AwaitBuffers(const std::vector<PendingJob*>& jobs) {
  const Clock::time_point surely_gone = Clock::now() + kWorkerExitTime;
  for (PendingJob* job : jobs) {
    const bool visible = NoteLent(*job);
    while (!closed_ && (!AwaitLent(*job, kAtOnce) ||
                        (!visible && Clock::now() < surely_gone))) {
      mutex_.Wait(wake_reader_, Clock::now() + std::chrono::milliseconds(1));
    }
    if (!closed_) job->lent.clear();
  }
}

void Dispatcher::RunWriter() {
  const Locked lock(mutex_);
  while (!closed_) {
    if (!WriterHasWork()) {
      mutex_.Wait(wake_writer_);
      continue;
    }
    if (!writing_) SendCancels();
    if (PendingJob* job = router_.NextForStream(); job != nullptr && !writing_)
      Send(*job, router_.RingToAsk(*job));
    // What follows may block, so the timer must know of the job by then.
    Update();
    if (const auto unwritten = std::exchange(unwritten_, std::nullopt)) {
      {
        const Unlocked unlocked(mutex_);
        unwritten->stream->Write(unwritten->submission);
      }
      writing_ = false;
    }
    if (std::exchange(releases_, false)) {
      const Unlocked unlocked(mutex_);
      reconnector_.latest()->SendReleases();
    }
    Update();
  }
}

void Dispatcher::RunTimer() {
  const Locked lock(mutex_);
  while (!closed_) {
    // Nobody need wake it while it is awake.
    timer_wakes_ = kAtOnce;
    router_.Expire(Clock::now());
    Update();
    timer_wakes_ = NextTick();
    if (!closed_) mutex_.Wait(wake_timer_, timer_wakes_);
  }
}

void Dispatcher::WaitUntil(const std::atomic<bool>& flag,
                           Clock::time_point deadline) {
  for (Update(); !flag; Update()) {
    const Clock::time_point start = Clock::now();
    if (start >= deadline) return;
    if (!router_.ring().open() || !router_.ring().busy()) {
      mutex_.Wait(wake_callers_, deadline);
      continue;
    }
    const RingQueue::Watch watch = router_.ring().watch();
    const std::shared_ptr<Shape> shape = router_.ring().oldest().shape;
    const ring::Spin spin = shape->pace.Next();
    {
      const Unlocked unlocked(mutex_);
      watch.Wait([&] { return flag.load(); }, spin, deadline - start);
    }
    shape->pace.Record(Clock::now() - start);
  }
}

void Dispatcher::Send(PendingJob& job, std::optional<size_t> ring_to_ask) {
  const std::shared_ptr<JobStream> stream = stream_;
  Link& link = stream->link();
  if (router_.all_answered()) unread_bytes_ = 0;
  router_.Take(job);
  writing_ = true;
  v1::Submission submission;
  v1::Job& message = *submission.mutable_job();
  AttachedRing ring;
  absl::Status status;
  bool restart = false;
  {
    const Unlocked unlocked(mutex_);
    status = EncodeJob(job, link, message);
    restart = reconnector_.IsRestart(link, status);
    if (ring_to_ask && status.ok())
      ring = link.AttachRing(*ring_to_ask, job.give_up).value_or(ring);
  }
  if (restart) {
    router_.PutBack(job);
  } else if (job.give_up != kNever && Clock::now() >= job.give_up) {
    router_.GiveUp(job);
  } else if (!status.ok()) {
    router_.Refuse(job, status);
  } else if (router_.Sent(job, link.epoch(), stream->marks(), ring)) {
    submission.set_tag(job.tag);
    if (ring.ring != nullptr) {
      message.set_ring(ring.buffer);
      v1::LastingRoute& lasting = *message.mutable_lasting_route();
      if (const Placement* earlier = router_.EarlierRoute(job)) {
        lasting.set_table(earlier->route_table);
        lasting.set_route(earlier->route);
      }
    }
    if (!job.mark.empty()) {
      message.mutable_start_mark()->set_buffer(job.mark.buffer());
      message.mutable_start_mark()->set_offset(job.mark.offset());
      message.mutable_start_mark()->set_bar_offset(job.mark.bar_offset());
    }
    const size_t bytes = submission.ByteSizeLong() + kWriteOverhead;
    // Its caller could not return from a blocked write at the deadline.
    const bool leave = job.deadline != kNever && WriteMayBlock(bytes);
    unread_bytes_ += bytes;
    if (leave) {
      unwritten_ = Unwritten{stream, std::move(submission)};
      return;
    }
    // From here on, the job may end at any moment.
    const Unlocked unlocked(mutex_);
    stream->Write(submission);
  }
  writing_ = false;
}

void Dispatcher::SendCancels() {
  if (router_.cancels().empty()) return;
  const std::vector<uint64_t> tags = std::exchange(router_.cancels(), {});
  const std::shared_ptr<JobStream> stream = stream_;
  unread_bytes_ += tags.size() * kWriteOverhead;
  const Unlocked unlocked(mutex_);
  v1::Submission submission;
  submission.set_cancel(true);
  for (const uint64_t tag : tags) {
    submission.set_tag(tag);
    stream->Write(submission);
  }
}

void Dispatcher::Update() {
  router_.Advance();
  if (closed_ && router_.holding()) {
    router_.FailHeld(absl::AbortedError(ClosedError().message()));
  }
  if (!router_.ended().empty()) Publish();
  if (stream_ == nullptr && router_.holding()) wake_reader_.notify_one();
  if (WriterHasWork()) wake_writer_.notify_one();
  if (const Clock::time_point due = NextTick(); due < timer_wakes_) {
    timer_wakes_ = due;
    wake_timer_.notify_one();
  }
}

void Dispatcher::Publish() {
  std::vector<PendingJob*> owners;
  for (PendingJob* job : router_.ended()) {
    job->self ? owners.push_back(job) : MarkDone(*job);
  }
  router_.ended().clear();
  if (!owners.empty()) {
    Ending& ending = endings_.emplace_back(Ending{std::move(owners)});
    {
      // First, so that whoever has waited then holds the last references.
      // Dropping one may call npud.
      const Unlocked unlocked(mutex_);
      for (PendingJob* job : ending.jobs) job->owned.clear();
    }
    ending.dropped = true;
  }
  // Another thread may still be at earlier jobs, which must be done first.
  for (; !endings_.empty() && endings_.front().dropped; endings_.pop_front()) {
    for (PendingJob* job : endings_.front().jobs) MarkDone(*job);
  }
  wake_callers_.notify_all();
  router_.ring().Nudge();
}

void Dispatcher::MarkDone(PendingJob& job) {
  --unfinished_;
  for (Barrier& barrier : barriers_) {
    if (job.tag <= barrier.last_tag) barrier.passed = --barrier.remaining == 0;
  }
  const std::shared_ptr<PendingJob> self = std::move(job.self);
  job.done = true;
}

bool Dispatcher::WriteMayBlock(size_t bytes) {
  return unread_bytes_ + bytes > kSureRoom ||
         (stream_ != nullptr && stream_->link().loading());
}

bool Dispatcher::WriterHasWork() {
  if (releases_ || unwritten_) return true;
  return !writing_ &&
         (!router_.cancels().empty() || router_.NextForStream() != nullptr);
}

Clock::time_point Dispatcher::NextTick() {
  const RingQueue& ring = router_.ring();
  // Callers do not watch a closing ring, and npud may never report its end.
  if (!ring.busy() || (!router_.holding() && !ring.closing()))
    return router_.next_expiry();
  return std::min(router_.next_expiry(), Clock::now() + kRingTick);
}

}  // namespace npud::client
