#ifndef NPUD_DAEMON_DEVICE_WORKER_PROCESS_H_
#define NPUD_DAEMON_DEVICE_WORKER_PROCESS_H_

#include <sys/types.h>

#include <functional>
#include <memory>

#include "absl/status/statusor.h"
#include "common/device/device.h"
#include "common/loop/child.h"
#include "common/loop/event_loop.h"
#include "common/loop/packet_channel.h"
#include "daemon/device/worker.h"
#include "proto/worker.pb.h"

namespace npud::daemon {

// npud's end of a worker. A client's program can reach the worker's memory, so
// its messages are as untrusted as the client's.
class WorkerProcess {
 public:
  struct Handlers {
    // Must not destroy the worker.
    std::function<void(const wire::FromWorker&)> on_message;
    // The last call, after every message. A run may outlive the process.
    Child::ExitHandler on_exit;
  };

  static absl::StatusOr<std::unique_ptr<WorkerProcess>> Start(
      EventLoop& loop, const Device& device);
  // Gives one that may have a run the time to abort it.
  ~WorkerProcess();

  void SetHandlers(Handlers handlers) { handlers_ = std::move(handlers); }

  // For the context socket. A prepare brings its design.
  void SendContextCommand(const wire::ToWorker& command,
                          const Blob* design = nullptr);
  void Attach(Blob& blob) { blob.AttachTo(runs_); }
  void SendRun(const wire::ToWorker& command);

  // Has it abort its runs and exit, and kills it if it does not. This is the
  // only way to cancel a run. on_exit follows.
  void Stop();
  // For one that has no run.
  void Kill();

  // Tells, for as long as it is kept, whether the process's memory still
  // exists.
  std::function<bool()> MemoryWatch() const;

  pid_t pid() const { return child_->pid(); }

  // Keeps `token` until the process is gone.
  void Keep(std::shared_ptr<void> token) { token_ = std::move(token); }

 private:
  explicit WorkerProcess(EventLoop& loop) : loop_(loop) {}

  std::shared_ptr<PacketChannel> Open(UniqueFd socket);
  void OnExit(Exit exit);

  EventLoop& loop_;
  std::shared_ptr<const UniqueFd> lifeline_;
  bool has_run_ = false;
  bool stopping_ = false;
  EventLoop::Handle kill_;
  std::shared_ptr<void> token_;
  Handlers handlers_;
  std::unique_ptr<Child> child_;
  std::shared_ptr<PacketChannel> contexts_;
  std::shared_ptr<PacketChannel> runs_;
};

}  // namespace npud::daemon

#endif  // NPUD_DAEMON_DEVICE_WORKER_PROCESS_H_
