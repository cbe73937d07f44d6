#ifndef NPUD_COMMON_LOOP_LISTENER_H_
#define NPUD_COMMON_LOOP_LISTENER_H_

#include <functional>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "common/loop/event_loop.h"
#include "common/os/unique_fd.h"
#include "common/os/unix_socket.h"

namespace npud {

// A listening socket. A Unix socket's file exists for as long as this does.
// Clients can connect at once, and wait until Accept() is called.
class Listener {
 public:
  // Gets each connection, non-blocking, and on a Unix socket who made it.
  using Handler = std::function<void(UniqueFd, Peer)>;

  static absl::StatusOr<std::unique_ptr<Listener>> Create(
      EventLoop& loop, const std::string& path, int type);
  // Serves a non-blocking socket that was made elsewhere, and leaves its file.
  static std::unique_ptr<Listener> Adopt(EventLoop& loop, UniqueFd socket) {
    return std::unique_ptr<Listener>(new Listener(loop, "", std::move(socket)));
  }
  ~Listener();

  void Accept(Handler handler);

 private:
  Listener(EventLoop& loop, std::string path, UniqueFd socket)
      : loop_(loop), path_(std::move(path)), socket_(std::move(socket)) {}

  void Resume();
  void Pause(const absl::Status& cause);
  void OnReadable();

  EventLoop& loop_;
  const std::string path_;
  const UniqueFd socket_;
  Handler handler_;
  EventLoop::Handle wake_;
};

}  // namespace npud

#endif  // NPUD_COMMON_LOOP_LISTENER_H_
