#include "daemon/device/worker_process.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/socket.h>

#include <array>
#include <cerrno>
#include <csignal>

#include "common/base/status_macros.h"
#include "common/os/shared_memory.h"
#include "daemon/worker/wire.h"

namespace npud::daemon {
namespace {

// The driver gives a run two seconds before it aborts it.
constexpr absl::Duration kTimeToStop = absl::Seconds(3);

struct SocketPair {
  UniqueFd ours;
  UniqueFd theirs;
};

absl::StatusOr<SocketPair> MakeSocketPair() {
  std::array<int, 2> fds;
  if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, fds.data()) != 0) {
    return absl::ErrnoToStatus(errno, "cannot create a worker's socket");
  }
  fcntl(fds[0], F_SETFL, O_NONBLOCK);
  return SocketPair{UniqueFd(fds[0]), UniqueFd(fds[1])};
}

absl::StatusOr<pid_t> Spawn(const Device& device, int contexts, int runs,
                            int lifeline) {
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  // npud's own descriptors fill the low numbers, so none is overwritten.
  posix_spawn_file_actions_adddup2(&actions, contexts, wire::kContextSocket);
  posix_spawn_file_actions_adddup2(&actions, runs, wire::kRunSocket);
  posix_spawn_file_actions_adddup2(&actions, lifeline, wire::kLifeline);
  posix_spawn_file_actions_addclosefrom_np(&actions, wire::kLifeline + 1);
  posix_spawn_file_actions_addopen(&actions, 0, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_addopen(&actions, 1, "/dev/null", O_WRONLY, 0);
  // XRT would read an xrt.ini in the working directory.
  posix_spawn_file_actions_addchdir_np(&actions, "/");

  // It inherits npud's blocked signals, so a Ctrl-C or a SIGTERM for the whole
  // service reaches only npud, which lets running work finish.
  std::string name = wire::kWorkerName;
  std::string address = device.pci_address;
  std::string limit = std::to_string(device.context_limit);
  std::array<char*, 4> arguments = {name.data(), address.data(), limit.data(),
                                    nullptr};
  pid_t pid = 0;
  // This path names the running program even after an upgrade replaced its
  // file.
  const int error = posix_spawn(&pid, "/proc/self/exe", &actions, nullptr,
                                arguments.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) return absl::ErrnoToStatus(error, "cannot start a worker");
  return pid;
}

}  // namespace

absl::StatusOr<std::unique_ptr<WorkerProcess>> WorkerProcess::Start(
    EventLoop& loop, const Device& device) {
  NPUD_ASSIGN_OR_RETURN(SocketPair contexts, MakeSocketPair());
  NPUD_ASSIGN_OR_RETURN(SocketPair runs, MakeSocketPair());
  NPUD_ASSIGN_OR_RETURN(UniqueFd lifeline, CreateSharedMemory(1));
  const UniqueFd lent = Lend(lifeline.get());
  if (!lent.valid()) return absl::ErrnoToStatus(errno, "cannot start a worker");
  NPUD_ASSIGN_OR_RETURN(const pid_t pid, Spawn(device, contexts.theirs.get(),
                                               runs.theirs.get(), lent.get()));
  std::unique_ptr<WorkerProcess> worker(new WorkerProcess(loop));
  worker->lifeline_ = std::make_shared<UniqueFd>(std::move(lifeline));
  NPUD_ASSIGN_OR_RETURN(
      worker->child_, Child::Adopt(loop, pid, [self = worker.get()](Exit exit) {
        self->OnExit(exit);
      }));
  worker->contexts_ = worker->Open(std::move(contexts.ours));
  worker->runs_ = worker->Open(std::move(runs.ours));
  return worker;
}

WorkerProcess::~WorkerProcess() {
  if (!has_run_) return;
  Stop();
  child_->AwaitExit(kTimeToStop);
}

std::shared_ptr<PacketChannel> WorkerProcess::Open(UniqueFd socket) {
  const auto on_packet = [this](Packet packet) {
    wire::FromWorker message;
    if (!message.ParseFromString(packet.bytes)) return Stop();
    // A copy, because the handler may hand the worker on.
    const auto on_message = handlers_.on_message;
    on_message(message);
  };
  return std::make_shared<PacketChannel>(
      loop_, std::move(socket), wire::kMaxPacketBytes,
      PacketChannel::Handlers{on_packet, [this](const auto&) { Stop(); }});
}

void WorkerProcess::SendContextCommand(const wire::ToWorker& command,
                                       const Blob* design) {
  contexts_->Send(command.SerializeAsString(),
                  design == nullptr ? nullptr : design->fd());
}

void WorkerProcess::SendRun(const wire::ToWorker& command) {
  has_run_ = true;
  runs_->Send(command.SerializeAsString());
}

void WorkerProcess::Stop() {
  if (std::exchange(stopping_, true)) return;
  contexts_->EndSending();
  child_->Signal(SIGCONT);
  kill_ = loop_.After(kTimeToStop, [this] { Kill(); });
}

std::function<bool()> WorkerProcess::MemoryWatch() const {
  return [lifeline = lifeline_] { return IsLent(lifeline->get()); };
}

void WorkerProcess::Kill() { child_->Signal(SIGKILL); }

void WorkerProcess::OnExit(Exit exit) {
  // A run's claim must be seen, or the run could be sent again. A peer that
  // dies with packets unread makes one read fail before the rest arrive.
  for (PacketChannel* channel : {contexts_.get(), runs_.get()}) {
    while (channel->ReceiveOne() || channel->ReceiveOne()) {
    }
  }
  token_ = nullptr;
  const Child::ExitHandler on_exit = handlers_.on_exit;
  on_exit(exit);
}

}  // namespace npud::daemon
