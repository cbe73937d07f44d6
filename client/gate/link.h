#ifndef NPUD_CLIENT_GATE_LINK_H_
#define NPUD_CLIENT_GATE_LINK_H_

#include <cstdint>

#include "client/gate/settings.h"
#include "client/gate/system.h"
#include "common/gate/protocol.h"

namespace npud::gate {

// One thread's short-lived connection to npud. Nothing here blocks.
//
// Another thread of the program may close the descriptor and reuse its number,
// so each use first checks that it is still this socket.
class Link {
 public:
  explicit Link(const Settings& settings) : settings_(settings) {}
  Link(const Link&) = delete;
  Link& operator=(const Link&) = delete;
  ~Link() { Close(); }

  // Connects unless it is connected. Returns 0 or the errno.
  int Open();
  void Close();

  bool Send(const Request& request);
  // Delivers a request that has no reply, connecting anew if need be.
  bool Tell(Request::Type type, uint64_t id, int64_t count = 0);

  enum class Received { kReply, kNothing, kClosed, kOtherVersion };
  // With kOtherVersion, only the reply's version means anything.
  Received Receive(Reply& reply);

  // For poll. Negative if not connected.
  int fd() const { return fd_; }

 private:
  bool IsOpen();

  const Settings& settings_;
  int fd_ = -1;
  Inode inode_;
};

}  // namespace npud::gate

#endif  // NPUD_CLIENT_GATE_LINK_H_
