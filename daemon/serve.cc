#include "daemon/serve.h"

#include <spdlog/spdlog.h>
#include <sys/epoll.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <iostream>
#include <memory>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "common/base/exit_code.h"
#include "common/base/status_macros.h"
#include "common/base/text.h"
#include "daemon/daemon.h"
#include "daemon/device/device_lock.h"
#include "daemon/process.h"

namespace npud {
namespace {

// Not logged, because the user must see it at any log level.
Exit Fail(const absl::Status& cause, int code) {
  std::cerr << "npud: " << Printable(std::string(cause.message())) << "\n";
  return {.code = absl::IsPermissionDenied(cause) && code != kExitCannotExecute
                      ? kExitNoPermission
                      : code};
}

absl::StatusOr<std::string> MakePrivateFolder() {
  // A socket's path is limited to 107 bytes, which a CI job's TMPDIR can pass.
  const char* base = std::getenv("TMPDIR");
  const bool usable = base != nullptr && *base == '/' &&
                      std::string_view(base).size() < 64 &&
                      access(base, W_OK) == 0;
  std::string path = std::string(usable ? base : "/tmp") + "/npud-XXXXXX";
  if (mkdtemp(path.data()) != nullptr) return path;
  return absl::ErrnoToStatus(errno, "cannot make a private folder; set TMPDIR");
}

// Decides when the daemon stops, and with what result.
class Supervisor {
 public:
  Supervisor(EventLoop& loop, const Process& process, const Options& options)
      : loop_(loop), process_(process), options_(options) {}

  absl::StatusOr<Exit> Run(const Device& device) {
    absl::Status status;
    loop_.Call([&] { status = Start(device); });
    if (status.ok()) {
      loop_.Run();
      daemon_->Shutdown();
    }
    loop_.Call([this] {
      signals_ = {};
      command_ = nullptr;
      daemon_ = nullptr;
    });
    NPUD_RETURN_IF_ERROR(status);
    return exit_;
  }

 private:
  absl::Status Start(const Device& device) {
    NPUD_ASSIGN_OR_RETURN(signals_, loop_.Watch(process_.signal_fd(), EPOLLIN,
                                                [this] { OnSignal(); }));
    NPUD_ASSIGN_OR_RETURN(
        daemon_, Daemon::Create(loop_, options_, device,
                                [this](const auto& s) { OnStart(s); }));
    return absl::OkStatus();
  }

  void OnStart(const absl::Status& status) {
    if (!status.ok()) return Stop(Fail(status, kExitSickDevice));
    if (options_.command.empty() || stopping_) return;
    const auto pid = process_.Spawn(options_.command, options_.socket);
    auto child = pid.ok()
                     ? Child::Adopt(loop_, *pid, [this](Exit e) { Stop(e); })
                     : pid.status();
    if (!child.ok()) {
      return Stop(Fail(child.status(), absl::IsNotFound(child.status())
                                           ? kExitNoSuchCommand
                                           : kExitCannotExecute));
    }
    command_ = *std::move(child);
  }

  void OnSignal() {
    const auto signal = process_.ReadSignal();
    if (!signal) return;
    if (stopping_) return loop_.Stop();
    if (command_ != nullptr) {
      if (!signal->from_terminal) command_->Signal(signal->number);
    } else if (!options_.command.empty()) {
      Stop({.signal = signal->number});
    } else if (signal->number != SIGUSR1 && signal->number != SIGUSR2) {
      spdlog::info("stopping once running jobs have finished");
      Stop({});
    }
  }

  void Stop(Exit exit) {
    if (std::exchange(stopping_, true)) return;
    exit_ = exit;
    daemon_->Drain([this] { loop_.Stop(); });
  }

  EventLoop& loop_;
  const Process& process_;
  const Options& options_;
  std::unique_ptr<Daemon> daemon_;
  std::unique_ptr<Child> command_;
  EventLoop::Handle signals_;
  bool stopping_ = false;
  Exit exit_;
};

absl::StatusOr<Exit> ServeOrFail(Options& options) {
  NPUD_ASSIGN_OR_RETURN(const Process process, Process::Prepare());
  options.limits.descriptors = process.descriptor_limit();
  NPUD_ASSIGN_OR_RETURN(const Device device, FindDevice(options.device));
  NPUD_ASSIGN_OR_RETURN(const UniqueFd lock, LockDevice(device));

  std::string folder;
  const absl::Cleanup remove_folder = [&folder] { rmdir(folder.c_str()); };
  if (options.socket.empty() && !options.command.empty()) {
    NPUD_ASSIGN_OR_RETURN(folder, MakePrivateFolder());
    options.socket = folder + "/npud.sock";
  }
  if (options.socket.empty()) options.socket = DaemonSocketPath();
  // The command may change its working directory.
  std::error_code error;
  if (auto path = std::filesystem::absolute(options.socket, error); !error) {
    options.socket = path;
  }
  NPUD_ASSIGN_OR_RETURN(const auto loop, EventLoop::Create());
  return Supervisor(*loop, process, options).Run(device);
}

}  // namespace

Exit Serve(Options options) {
  const absl::StatusOr<Exit> exit = ServeOrFail(options);
  return exit.ok() ? *exit : Fail(exit.status(), kExitRefused);
}

}  // namespace npud
