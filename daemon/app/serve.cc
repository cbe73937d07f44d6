#include "daemon/app/serve.h"

#include <malloc.h>
#include <spdlog/spdlog.h>
#include <sys/epoll.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <iostream>
#include <memory>
#include <optional>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "common/base/exit_code.h"
#include "common/base/status_macros.h"
#include "common/base/text.h"
#include "common/os/errors.h"
#include "daemon/app/daemon.h"
#include "daemon/app/notifier.h"
#include "daemon/app/process.h"
#include "daemon/app/recovery_unit.h"
#include "daemon/app/refusal.h"
#include "daemon/device/device_lock.h"
#include "daemon/rpc/sockets.h"
#include "daemon/telemetry/log.h"

namespace npud::daemon {
namespace {

// Not logged, because the user must see it at any log level.
Exit Fail(const absl::Status& cause, int code) {
  if (FlushLog())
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
  return ErrnoError(errno, "cannot make a private folder; set TMPDIR");
}

// A wrapped command's output should stay its own.
std::string LogLevelOf(const Options& options) {
  if (!options.log_level.empty()) return options.log_level;
  return options.command.empty() ? "info" : "warning";
}

bool Reloads(const Configuration& configuration) {
  return !configuration.file().empty() &&
         configuration.options().command.empty();
}

// Decides when the daemon stops, and with what result.
class Supervisor {
 public:
  Supervisor(EventLoop& loop, const Process& process,
             Configuration& configuration, const Options& options)
      : loop_(loop),
        process_(process),
        configuration_(configuration),
        options_(options) {}

  absl::StatusOr<Exit> Run(const Device& device) {
    absl::Status status;
    loop_.Call([&] { status = Start(device); });
    if (status.ok()) {
      status = daemon_->CheckPeerNames();
      if (status.ok()) loop_.Run();
      daemon_->Shutdown();
    }
    loop_.Call([this] {
      signals_ = {};
      command_ = nullptr;
      notifier_.reset();
      daemon_ = nullptr;
    });
    NPUD_RETURN_IF_ERROR(status);
    if (!opened_.ok()) RefuseClients(opened_);
    return exit_;
  }

 private:
  absl::Status Start(const Device& device) {
    NPUD_ASSIGN_OR_RETURN(signals_, loop_.Watch(process_.signal_fd(), EPOLLIN,
                                                [this] { OnSignal(); }));
    NPUD_ASSIGN_OR_RETURN(
        daemon_, Daemon::Create(loop_, options_, device,
                                [this](const auto& s) { OnStart(s); }));
    // With a command, any $NOTIFY_SOCKET is meant for that.
    if (options_.command.empty()) {
      notifier_.emplace(loop_, [this] {
        return Notifier::Vitals{daemon_->StatusLine(),
                                daemon_->core_wake_time()};
      });
    }
    return absl::OkStatus();
  }

  void OnStart(const absl::Status& status) {
    opened_ = status;
    if (!status.ok()) return Stop(Fail(status, kExitSickDevice));
    if (stopping_) return;
    if (notifier_) return notifier_->Ready();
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
    if (signal->number == SIGHUP && Reloads(configuration_)) return Reload();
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

  void Reload() {
    const auto changes = configuration_.Reload();
    if (!changes.ok()) {
      for (const auto line : absl::StrSplit(changes.status().message(), '\n')) {
        spdlog::error("{}", std::string(line));
      }
      spdlog::error("not reloaded; the old settings stay");
      return notifier_->SetRemark("the last reload failed");
    }
    SetLogLevel(LogLevelOf(configuration_.options()));
    daemon_->Reconfigure(configuration_.options());
    std::string remark;
    if (!changes->need_restart.empty()) {
      remark =
          "restart npud to apply " + absl::StrJoin(changes->need_restart, ", ");
      spdlog::warn("{}", remark);
    }
    spdlog::info("reloaded {}: applied {}", Printable(configuration_.file()),
                 changes->applied.empty()
                     ? "nothing"
                     : absl::StrJoin(changes->applied, ", "));
    notifier_->SetRemark(remark);
  }

  void Stop(Exit exit) {
    if (std::exchange(stopping_, true)) return;
    exit_ = exit;
    if (notifier_) notifier_->Stopping();
    daemon_->Stop([this] { loop_.Stop(); });
  }

  EventLoop& loop_;
  const Process& process_;
  Configuration& configuration_;
  // As they were at the start.
  const Options& options_;
  std::unique_ptr<Daemon> daemon_;
  std::optional<Notifier> notifier_;
  std::unique_ptr<Child> command_;
  EventLoop::Handle signals_;
  absl::Status opened_;
  bool stopping_ = false;
  Exit exit_;
};

// Leaves the sockets and the recovery command to systemd, where it has them.
absl::Status DeferToUnits(Options& options) {
  NPUD_ASSIGN_OR_RETURN(const std::string path, ActivatedSocketPath());
  if (!path.empty()) {
    if (options.socket_group ||
        (!options.socket.empty() && options.socket != path)) {
      spdlog::warn(
          "npud.socket overrides the settings socket and socket-group");
    }
    options.socket = path;
  }
  if (!options.recovery_command.empty() && !options.recovery_socket.empty()) {
    NPUD_ASSIGN_OR_RETURN(options.recovery_command,
                          RecoveryRequestCommand(options.recovery_socket));
  }
  return absl::OkStatus();
}

absl::StatusOr<Exit> ServeOrFail(Configuration& configuration) {
  NPUD_ASSIGN_OR_RETURN(const Process process,
                        Process::Prepare(Reloads(configuration)));
  Options options = configuration.options();
  NPUD_RETURN_IF_ERROR(DeferToUnits(options));
  options.limits.descriptors = process.descriptor_limit();
  NPUD_ASSIGN_OR_RETURN(const Device device, FindDevice(options.device));
  NPUD_ASSIGN_OR_RETURN(const UniqueFd lock, LockDevice(device));

  std::string folder;
  const absl::Cleanup remove_folder = [&folder] {
    std::error_code ignored;
    if (!folder.empty()) std::filesystem::remove_all(folder, ignored);
  };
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
  return Supervisor(*loop, process, configuration, options).Run(device);
}

}  // namespace

Exit Serve(Configuration& configuration) {
  // Each thread's own arena would take 64 MiB of a limited address space.
  mallopt(M_ARENA_MAX, 2);
  StartLog();
  SetLogLevel(LogLevelOf(configuration.options()));
  const absl::StatusOr<Exit> exit = ServeOrFail(configuration);
  FlushLog();
  if (exit.ok()) return *exit;
  const Exit failure = Fail(exit.status(), kExitRefused);
  RefuseClients(exit.status());
  return failure;
}

}  // namespace npud::daemon
