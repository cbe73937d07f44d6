// gRPC's threads do not survive fork(), and a child that touched its pollers
// would take the parent's events. So such a child gets errors instead, and
// destroys nothing that it inherited.

#ifndef NPUD_CLIENT_CPP_FORK_GUARD_H_
#define NPUD_CLIENT_CPP_FORK_GUARD_H_

#include <sys/types.h>

#include "absl/status/status.h"

namespace npud::client {

// While it lives, a child of fork() closes `socket`, so that npud sees the
// parent's death at once. The socket's owner may close it at any time.
class CloseOnFork {
 public:
  explicit CloseOnFork(int socket);
  CloseOnFork(const CloseOnFork&) = delete;
  CloseOnFork& operator=(const CloseOnFork&) = delete;
  ~CloseOnFork();

  // Safe between fork() and exec.
  void CloseInChild() const;

 private:
  int socket_;
  dev_t device_ = 0;
  ino_t inode_ = 0;
};

// Fails in a process forked from one that had made a CloseOnFork. Takes no
// lock.
absl::Status CheckNotForked();

}  // namespace npud::client

#endif  // NPUD_CLIENT_CPP_FORK_GUARD_H_
