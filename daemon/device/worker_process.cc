#include "daemon/device/worker_process.h"

#include <fcntl.h>
#include <sys/socket.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <optional>
#include <string>
#include <utility>

#include "common/base/status_macros.h"
#include "common/loop/child.h"
#include "common/loop/packet_channel.h"
#include "common/os/errors.h"
#include "common/os/shared_memory.h"
#include "common/os/spawn.h"
#include "daemon/worker/wire.h"

namespace npud::daemon {
namespace {

// The driver gives a run two seconds before it aborts it.
constexpr absl::Duration kTimeToStop = absl::Seconds(3);

class WorkerProcess : public Worker {
 public:
  explicit WorkerProcess(EventLoop& loop) : loop_(loop) {}

  ~WorkerProcess() override {
    if (!has_run_) return;
    WorkerProcess::Stop();
    child_->AwaitExit(kTimeToStop);
  }

  absl::Status Start(const Device& device) {
    NPUD_ASSIGN_OR_RETURN(const UniqueFd contexts, Open(contexts_));
    NPUD_ASSIGN_OR_RETURN(const UniqueFd runs, Open(runs_));
    NPUD_ASSIGN_OR_RETURN(*lifeline_, CreateSharedMemory(sizeof(wire::Claim)));
    NPUD_ASSIGN_OR_RETURN(*claim_,
                          Mapping::Create(lifeline_->get(), sizeof(wire::Claim),
                                          Mapping::Access::kReadWrite));
    const UniqueFd lent = Lend(lifeline_->get());
    if (!lent.valid()) return ErrnoError(errno, "cannot start a worker");
    // It inherits npud's blocked signals, so a Ctrl-C or a SIGTERM for the
    // whole service reaches only npud, which lets running work finish.
    const SpawnOptions options = {
        // This names the running program even after an upgrade has replaced it.
        .program = "/proc/self/exe",
        // npud's own descriptors fill the low numbers, so none is overwritten.
        .descriptors = {{STDIN_FILENO, SpawnOptions::kNull},
                        {STDOUT_FILENO, SpawnOptions::kNull},
                        {wire::kContextSocket, contexts.get()},
                        {wire::kRunSocket, runs.get()},
                        {wire::kLifeline, lent.get()}},
        .close_others = true,
        // XRT would read an xrt.ini in the working directory.
        .directory = "/"};
    NPUD_ASSIGN_OR_RETURN(const pid_t pid,
                          Spawn({wire::kWorkerName, device.pci_address,
                                 std::to_string(device.context_limit)},
                                options));
    NPUD_ASSIGN_OR_RETURN(
        child_, Child::Adopt(loop_, pid, [this](Exit exit) { OnExit(exit); }));
    return absl::OkStatus();
  }

  void Send(const wire::ToWorker& command, const Blob* blob) override {
    const bool runs = command.has_run() || command.has_route();
    has_run_ |= runs;
    (runs || command.has_attach() || command.has_detach() ? runs_ : contexts_)
        ->Send(command.SerializeAsString(), blob ? blob->fd() : nullptr);
  }

  void Stop() override {
    if (std::exchange(stopping_, true)) return;
    contexts_->EndSending();
    child_->Signal(SIGCONT);
    kill_ = loop_.After(kTimeToStop, [this] { Kill(); });
  }

  void Kill() override { child_->Signal(SIGKILL); }

  std::function<bool()> MemoryWatch() const override {
    return [lifeline = lifeline_] { return IsLent(lifeline->get()); };
  }

  std::shared_ptr<wire::Claim> claim() const override {
    return {claim_, reinterpret_cast<wire::Claim*>(claim_->bytes().data())};
  }

  pid_t pid() const override { return child_->pid(); }

 private:
  // Returns the worker's end.
  absl::StatusOr<UniqueFd> Open(std::optional<PacketChannel>& channel) {
    std::array<int, 2> fds;
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, fds.data()) !=
        0) {
      return ErrnoError(errno, "cannot create a worker's socket");
    }
    fcntl(fds[0], F_SETFL, O_NONBLOCK);
    const auto on_packet = [this](Packet& packet) {
      wire::FromWorker message;
      message.ParseFromString(packet.bytes) ? Deliver(message) : Stop();
    };
    channel.emplace(
        loop_, UniqueFd(fds[0]),
        PacketChannel::Options{.max_packet_bytes = wire::kMaxPacketBytes,
                               .on_packet = on_packet,
                               .on_close = [this] { Stop(); }});
    return UniqueFd(fds[1]);
  }

  void OnExit(Exit exit) {
    // A run that it has reported on is not lost.
    contexts_->Finish();
    runs_->Finish();
    DeliverExit(exit);
  }

  EventLoop& loop_;
  const std::shared_ptr<UniqueFd> lifeline_ = std::make_shared<UniqueFd>();
  const std::shared_ptr<Mapping> claim_ = std::make_shared<Mapping>();
  bool has_run_ = false;
  bool stopping_ = false;
  EventLoop::Handle kill_;
  std::unique_ptr<Child> child_;
  std::optional<PacketChannel> contexts_;
  std::optional<PacketChannel> runs_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Worker>> StartWorkerProcess(
    EventLoop& loop, const Device& device) {
  auto worker = std::make_unique<WorkerProcess>(loop);
  NPUD_RETURN_IF_ERROR(worker->Start(device));
  return worker;
}

}  // namespace npud::daemon
