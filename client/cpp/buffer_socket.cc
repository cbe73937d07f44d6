#include "client/cpp/buffer_socket.h"

#include <sys/socket.h>

#include "client/cpp/channel.h"
#include "common/base/endpoints.h"
#include "common/base/status_macros.h"
#include "common/os/unix_socket.h"

namespace npud::client {

absl::StatusOr<uint64_t> BufferSocket::Attach(int memfd) {
  const Locked lock(mutex_);
  if (!socket_.valid()) NPUD_RETURN_IF_ERROR(Connect());
  const absl::StatusOr<std::string> answer = Exchange(memfd);
  v1::AttachBufferResponse response;
  if (!answer.ok() || !response.ParseFromString(*answer)) {
    // A late answer must not be taken for the next buffer's.
    socket_.Reset();
    if (IsSilence(answer.status())) return answer.status();
    return LostDaemonError(path_, answer.ok()
                                      ? "a garbled answer"
                                      : std::string(answer.status().message()));
  }
  if (!response.has_buffer()) return ToStatus(response.error());
  return response.buffer();
}

void BufferSocket::Close() {
  const Locked lock(mutex_);
  socket_.Reset();
}

absl::Status BufferSocket::Connect() {
  NPUD_ASSIGN_OR_RETURN(
      socket_, ConnectToDaemon(path_ + kBufferSocketSuffix, SOCK_SEQPACKET));
  guard_.emplace(socket_.get());
  const timeval timeout = absl::ToTimeval(answer_timeout_);
  setsockopt(socket_.get(), SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof(timeout));
  return absl::OkStatus();
}

absl::StatusOr<std::string> BufferSocket::Exchange(int memfd) {
  v1::AttachBufferRequest request;
  request.set_buffer_token(token_);
  NPUD_RETURN_IF_ERROR(
      SendPacket(socket_.get(), request.SerializeAsString(), memfd).status());
  NPUD_ASSIGN_OR_RETURN(std::optional<Packet> packet,
                        ReceivePacket(socket_.get(), 8192));
  if (!packet) return SilentDaemonError(path_, answer_timeout_);
  return std::move(packet->bytes);
}

}  // namespace npud::client
