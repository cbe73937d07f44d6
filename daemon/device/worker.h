#ifndef NPUD_DAEMON_DEVICE_WORKER_H_
#define NPUD_DAEMON_DEVICE_WORKER_H_

#include <cstdint>
#include <memory>
#include <vector>

#include "common/os/unique_fd.h"
#include "common/loop/packet_channel.h"

namespace npud::daemon {

// A memfd that npud keeps, so that any later worker can map it again: a buffer,
// a design or instructions. Workers that were given it drop it when it goes.
// Until it is first attached, it needs no lock.
class Blob {
 public:
  Blob(UniqueFd fd, uint64_t size, bool writable);
  Blob(const Blob&) = delete;
  Blob& operator=(const Blob&) = delete;
  ~Blob();

  // Sends it on a worker's run socket, unless that has been done.
  void AttachTo(const std::shared_ptr<PacketChannel>& worker);

  // Never 0, and never reused.
  uint64_t id() const { return id_; }
  uint64_t size() const { return size_; }
  const std::shared_ptr<const UniqueFd>& fd() const { return fd_; }

 private:
  const uint64_t id_;
  const std::shared_ptr<const UniqueFd> fd_;
  const uint64_t size_;
  const bool writable_;
  std::vector<std::weak_ptr<PacketChannel>> workers_;
};

}  // namespace npud::daemon

#endif  // NPUD_DAEMON_DEVICE_WORKER_H_
