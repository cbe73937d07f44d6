#include "client/cpp/buffers.h"

#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <cerrno>

#include "client/cpp/channel.h"
#include "common/base/endpoints.h"
#include "common/base/status_macros.h"
#include "common/os/errors.h"
#include "common/os/lock.h"
#include "common/os/unix_socket.h"

namespace npud::client {

absl::StatusOr<uint64_t> BufferSocket::Attach(int memfd,
                                              Clock::time_point give_up,
                                              bool bookkeeping) {
  const Locked lock(mutex_);
  while (busy_ && Clock::now() < give_up) mutex_.Wait(idle_, give_up);
  if (busy_) return SilentDaemonError(path_, answer_timeout_);
  if (!socket_.valid()) NPUD_RETURN_IF_ERROR(Connect());
  const int socket = socket_.get();
  absl::StatusOr<std::string> answer;
  busy_ = true;
  {
    const Unlocked unlocked(mutex_);
    answer = Exchange(socket, memfd, give_up, bookkeeping);
  }
  busy_ = false;
  idle_.notify_all();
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
  if (busy_) shutdown(socket_.get(), SHUT_RDWR);
  while (busy_) mutex_.Wait(idle_);
  socket_.Reset();
}

absl::Status BufferSocket::Connect() {
  NPUD_ASSIGN_OR_RETURN(
      socket_, ConnectToDaemon(path_ + kBufferSocketSuffix, SOCK_SEQPACKET));
  guard_.emplace(socket_.get());
  return absl::OkStatus();
}

absl::StatusOr<std::string> BufferSocket::Exchange(int socket, int memfd,
                                                   Clock::time_point give_up,
                                                   bool bookkeeping) const {
  v1::AttachBufferRequest request;
  request.set_buffer_token(token_);
  request.set_bookkeeping(bookkeeping);
  NPUD_RETURN_IF_ERROR(
      SendPacket(socket, request.SerializeAsString(), memfd).status());
  const absl::Duration timeout =
      std::min(answer_timeout_, absl::FromChrono(give_up - Clock::now()));
  std::optional<Packet> packet;
  if (AwaitSocket(socket, POLLIN, timeout)) {
    NPUD_ASSIGN_OR_RETURN(packet, ReceivePacket(socket, 8192));
  }
  if (!packet) return SilentDaemonError(path_, timeout);
  return std::move(packet->bytes);
}

}  // namespace npud::client
