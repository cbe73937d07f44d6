// A client's connection to one npud process, and the ids that this npud has
// given to its kernels and buffers. After a restart there is a new Link, to
// which each of those is introduced again when a job first needs it.

#ifndef NPUD_CLIENT_CPP_LINK_H_
#define NPUD_CLIENT_CPP_LINK_H_

#include <array>
#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <set>
#include <string>

#include "absl/status/statusor.h"
#include "client/cpp/buffers.h"
#include "client/cpp/channel.h"
#include "client/cpp/objects.h"
#include "client/cpp/pending_job.h"
#include "client/cpp/start_mark.h"
#include "common/os/lock.h"
#include "common/ring/ring.h"
#include "npud/client.h"

namespace npud::client {

// Thread-safe. Methods that return a status may wait for npud.
class Link {
 public:
  // Says Hello on `channel`, and checks that the versions go together.
  static absl::StatusOr<std::shared_ptr<Link>> Open(
      std::shared_ptr<Channel> channel, const ClientOptions& options,
      uint64_t epoch);

  Link(std::shared_ptr<Channel> channel, const v1::HelloResponse& hello,
       const ClientOptions& options, uint64_t epoch);

  uint64_t epoch() const { return epoch_; }
  const DeviceInfo& device() const { return device_; }
  Channel& channel() const { return *channel_; }
  bool has_scratchpads() const { return api_level_ >= 5; }
  void Shutdown();
  // Whether files may be on their way to npud, and so hold up other writes.
  bool loading() const { return unanswered_loads_ != 0; }

  // Introduce something that is new.
  absl::StatusOr<KernelInfo> Load(const Handle& handle);
  absl::Status Attach(uint64_t serial, int memfd);

  // Introduce it unless this npud knows it. One thread at a time may ask for
  // buffers.
  absl::StatusOr<uint64_t> IdOf(const Handle& handle);
  absl::StatusOr<uint64_t> IdOf(const Buffer& buffer);

  // Notes that npud is being sent these instructions, and returns whether it
  // was lately, and so is likely to have them.
  bool NoteSent(const Artifact& instructions);

  // SendReleases tells npud of all that was forgotten before it.
  void Forget(const Handle& handle);
  void Forget(const Memory& memory);
  void SendReleases();

  absl::StatusOr<std::shared_ptr<StartMarks>> AttachMarks();
  // Always the same ring for one index. One thread at a time may ask for rings
  // or about them.
  absl::StatusOr<AttachedRing> AttachRing(size_t index,
                                          Clock::time_point give_up);
  bool has_ring(size_t index) const { return rings_.at(index).ring != nullptr; }

 private:
  // The id, or 0 if this npud has given none.
  uint64_t Find(uint64_t serial);

  const std::shared_ptr<Channel> channel_;
  const uint64_t epoch_;
  const DeviceInfo device_;
  const uint32_t api_level_;
  std::atomic<int> unanswered_loads_ = 0;
  BufferSocket buffers_;
  std::array<AttachedRing, ring::kMaxRings> rings_;

  Mutex release_mutex_ ABSL_ACQUIRED_BEFORE(mutex_);
  Mutex mutex_;
  std::map<uint64_t, uint64_t> ids_ ABSL_GUARDED_BY(mutex_);
  v1::ReleaseRequest forgotten_ ABSL_GUARDED_BY(mutex_);
  std::set<std::string> sent_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace npud::client

#endif  // NPUD_CLIENT_CPP_LINK_H_
