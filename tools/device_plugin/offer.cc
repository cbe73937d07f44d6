#include "tools/device_plugin/offer.h"

#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server_builder.h>
#include <sys/socket.h>

#include <system_error>
#include <utility>

#include "absl/memory/memory.h"
#include "absl/strings/str_cat.h"
#include "common/base/status_macros.h"
#include "common/base/text.h"
#include "common/os/unix_socket.h"
#include "common/rpc/channel.h"

namespace npud::device_plugin {
namespace {

constexpr char kKubeletSocket[] = "kubelet.sock";
constexpr char kOwnSocket[] = "npud.sock";
// For the kubelet to answer a registration, and then to ask for the seats.
constexpr std::chrono::seconds kPatience(5);

absl::Status NoKubelet(const std::filesystem::path& folder) {
  return absl::UnavailableError(
      absl::StrCat("no kubelet at ", Quoted((folder / kKubeletSocket).native()),
                   "; start it, or name its folder with --plugin-dir"));
}

}  // namespace

absl::StatusOr<std::unique_ptr<Offer>> Offer::Create(
    const std::filesystem::path& folder, std::string resource, int seats,
    bool healthy) {
  if (std::error_code error; !exists(folder, error) && !error) {
    return NoKubelet(folder);
  }
  const std::string path = folder / kOwnSocket;
  // gRPC would replace a live socket, and does not say why it cannot listen.
  NPUD_RETURN_IF_ERROR(ListenUnix(path, SOCK_STREAM).status());
  auto offer =
      absl::WrapUnique(new Offer(folder, std::move(resource), seats, healthy));
  offer->server_ =
      grpc::ServerBuilder()
          .AddListeningPort("unix:" + path, grpc::InsecureServerCredentials())
          .RegisterService(&offer->seats_)
          .BuildAndStart();
  if (offer->server_ == nullptr) {
    return absl::UnavailableError("cannot serve at " + Quoted(path));
  }
  return offer;
}

Offer::Offer(std::filesystem::path folder, std::string resource, int seats,
             bool healthy)
    : folder_(std::move(folder)),
      resource_(std::move(resource)),
      seats_(seats, healthy) {}

Offer::~Offer() {
  if (server_ != nullptr) server_->Shutdown(std::chrono::system_clock::now());
}

bool Offer::HasSocket() const {
  std::error_code error;
  return is_socket(folder_ / kOwnSocket, error);
}

absl::Status Offer::KeepRegistered() {
  if (seats_.watched() || std::chrono::steady_clock::now() < register_at_) {
    return absl::OkStatus();
  }
  NPUD_RETURN_IF_ERROR(Register());
  register_at_ = std::chrono::steady_clock::now() + kPatience;
  return absl::OkStatus();
}

absl::Status Offer::Register() const {
  const std::string path = folder_ / kKubeletSocket;
  absl::StatusOr<UniqueFd> fd = ConnectToDaemon(path, SOCK_STREAM);
  if (absl::IsPermissionDenied(fd.status())) {
    return absl::PermissionDeniedError(
        absl::StrCat("this user may not use the kubelet at ", Quoted(path),
                     "; run as root"));
  }
  if (absl::IsUnavailable(fd.status())) return NoKubelet(folder_);
  NPUD_RETURN_IF_ERROR(fd.status());

  v1beta1::RegisterRequest request;
  request.set_version("v1beta1");
  request.set_endpoint(kOwnSocket);
  request.set_resource_name(resource_);
  grpc::ClientContext context;
  context.set_deadline(std::chrono::system_clock::now() + kPatience);
  v1beta1::Empty response;
  const grpc::Status status =
      v1beta1::Registration::Stub(CreateGrpcChannel(*std::move(fd)))
          .Register(&context, request, &response);
  if (status.ok()) return absl::OkStatus();
  return absl::UnavailableError(
      absl::StrCat("the kubelet did not take ", resource_, " (",
                   Printable(status.error_message()), "); see its log"));
}

}  // namespace npud::device_plugin
