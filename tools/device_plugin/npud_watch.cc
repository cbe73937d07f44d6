#include "tools/device_plugin/npud_watch.h"

#include <sys/socket.h>

#include <utility>

#include "absl/strings/str_cat.h"
#include "common/base/status_macros.h"
#include "common/base/text.h"
#include "common/os/stopping_file.h"
#include "common/os/unix_socket.h"
#include "common/rpc/channel.h"

namespace npud::device_plugin {
namespace {

constexpr std::chrono::seconds kPatience(3);
// Each connection has systemd start npud. If that keeps failing, more than 20
// starts in a minute would make systemd close npud's sockets.
constexpr std::chrono::seconds kAfterRefusal(6);

absl::Status FaultOf(const v1::Device& device) {
  // A check is short, and work that arrives meanwhile waits for it.
  if (device.state() == "ready" || device.state() == "checking") {
    return absl::OkStatus();
  }
  return absl::UnavailableError(Printable(absl::StrCat(
      "the NPU is ", device.state(), device.diagnosis().empty() ? "" : ": ",
      device.diagnosis())));
}

}  // namespace

NpudWatch::NpudWatch(std::string socket, absl::Duration restart_grace)
    : socket_(std::move(socket)), restart_grace_(restart_grace) {}

NpudWatch::View NpudWatch::Look() {
  const absl::StatusOr<v1::Device> device = Ask();
  const bool restarting = !device.ok() || device->state() == "opening";
  if (restarting && view_.fault.ok() &&
      absl::FromChrono(Clock::now() - served_at_) < restart_grace_) {
    return view_;
  }
  if (device.ok()) view_.generation = device->generation();
  view_.fault = device.ok() ? FaultOf(*device) : device.status();
  if (view_.fault.ok()) served_at_ = Clock::now();
  return view_;
}

absl::StatusOr<v1::Device> NpudWatch::Ask() {
  // It still answers on this connection, but takes no new ones.
  if (IsStopping(socket_)) return absl::UnavailableError(kStopping);
  if (stub_ == nullptr) {
    if (Clock::now() < connect_at_) return lost_;
    NPUD_ASSIGN_OR_RETURN(UniqueFd fd, ConnectToDaemon(socket_, SOCK_STREAM));
    stub_ = v1::Npud::NewStub(CreateGrpcChannel(std::move(fd)));
    answered_ = false;
  }
  grpc::ClientContext context;
  context.set_deadline(std::chrono::system_clock::now() + kPatience);
  v1::StatusRequest request;
  request.set_cached(true);
  v1::DaemonStatus response;
  const grpc::Status status = stub_->GetStatus(&context, request, &response);
  if (status.ok()) {
    answered_ = true;
    return response.device();
  }
  // The connection is kept, since new ones would only fill npud's backlog.
  if (status.error_code() == grpc::DEADLINE_EXCEEDED) {
    return absl::UnavailableError(
        absl::StrCat("npud at ", Quoted(socket_),
                     " does not answer; see `systemctl status npud`"));
  }
  stub_ = nullptr;
  if (!answered_) connect_at_ = Clock::now() + kAfterRefusal;
  lost_ = absl::UnavailableError(
      absl::StrCat("npud at ", Quoted(socket_), " ended the connection (",
                   Printable(status.error_message()), ")"));
  return lost_;
}

}  // namespace npud::device_plugin
