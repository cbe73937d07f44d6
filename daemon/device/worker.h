// A worker as the rest of npud sees it, and the memory that it is given.

#ifndef NPUD_DAEMON_DEVICE_WORKER_H_
#define NPUD_DAEMON_DEVICE_WORKER_H_

#include <sys/types.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <utility>
#include <vector>

#include "common/loop/child.h"
#include "common/os/unique_fd.h"
#include "daemon/worker/wire.h"
#include "proto/worker.pb.h"

namespace npud::daemon {

class Worker;

// A memfd that npud keeps, so that any later worker can map it again: a buffer,
// a design or instructions. Workers that were given it drop it when it goes.
// Until it is first attached, it needs no lock.
class Blob : public std::enable_shared_from_this<Blob> {
 public:
  Blob(UniqueFd fd, uint64_t size, bool writable);
  Blob(const Blob&) = delete;
  Blob& operator=(const Blob&) = delete;
  ~Blob();

  // Never 0, and never reused.
  uint64_t id() const { return id_; }
  uint64_t size() const { return size_; }
  bool writable() const { return writable_; }
  // A copy needs no lock.
  const std::shared_ptr<const UniqueFd>& fd() const { return fd_; }

 private:
  friend Worker;

  const uint64_t id_;
  const std::shared_ptr<const UniqueFd> fd_;
  const uint64_t size_;
  const bool writable_;
  std::vector<std::weak_ptr<Worker*>> workers_;
};

// A client's program can reach a worker's memory, so its messages are as
// untrusted as the client's. proto/worker.proto has the protocol.
class Worker {
 public:
  struct Handlers {
    // Must not destroy the worker.
    std::function<void(const wire::FromWorker&)> on_message;
    // The last call, after every message. A run may outlive the process.
    Child::ExitHandler on_exit;
  };

  Worker() = default;
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;
  virtual ~Worker() = default;

  void SetHandlers(Handlers handlers) { handlers_ = std::move(handlers); }

  // Keeps `token` until the process is gone.
  void Keep(std::shared_ptr<void> token) { token_ = std::move(token); }

  // Sends the blob, unless that has been done.
  void Attach(Blob& blob);

  // A prepare brings its design as `blob`. Calls no handler.
  virtual void Send(const wire::ToWorker& command, const Blob* blob) = 0;

  // Has it abort its runs and exit, and kills it if it does not. This is the
  // only way to cancel a run. on_exit follows.
  virtual void Stop() = 0;
  // For one that has no run.
  virtual void Kill() = 0;

  // Tells, for as long as it is kept, whether the process's memory still
  // exists.
  virtual std::function<bool()> MemoryWatch() const = 0;

  // The worker can write anything there.
  virtual std::shared_ptr<wire::Claim> claim() const = 0;

  virtual pid_t pid() const = 0;

 protected:
  void Deliver(const wire::FromWorker& message) const;
  void DeliverExit(Exit exit);

 private:
  const std::shared_ptr<Worker*> self_ = std::make_shared<Worker*>(this);
  std::shared_ptr<void> token_;
  Handlers handlers_;
};

}  // namespace npud::daemon

#endif  // NPUD_DAEMON_DEVICE_WORKER_H_
