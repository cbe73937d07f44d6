#include "client/cpp/fork_guard.h"

#include <pthread.h>
#include <sys/stat.h>
#include <unistd.h>

#include <mutex>
#include <set>

namespace npud::client {
namespace {

// Written only in a new child, which has one thread.
bool forked = false;

// The mutex is held across fork(), so that the child finds the set whole.
struct Registry {
  std::mutex mutex;
  std::set<const CloseOnFork*> sockets;
};

Registry& GetRegistry() {
  static Registry* const registry = [] {
    pthread_atfork([] { GetRegistry().mutex.lock(); },
                   [] { GetRegistry().mutex.unlock(); },
                   [] {
                     forked = true;
                     for (const CloseOnFork* socket : GetRegistry().sockets) {
                       socket->CloseInChild();
                     }
                     GetRegistry().mutex.unlock();
                   });
    return new Registry;
  }();
  return *registry;
}

}  // namespace

CloseOnFork::CloseOnFork(int socket) : socket_(socket) {
  if (struct stat info; fstat(socket, &info) == 0) {
    device_ = info.st_dev;
    inode_ = info.st_ino;
  }
  const std::lock_guard lock(GetRegistry().mutex);
  GetRegistry().sockets.insert(this);
}

CloseOnFork::~CloseOnFork() {
  const std::lock_guard lock(GetRegistry().mutex);
  GetRegistry().sockets.erase(this);
}

void CloseOnFork::CloseInChild() const {
  // The number may name another file by now.
  if (struct stat info; fstat(socket_, &info) == 0 && info.st_dev == device_ &&
                        info.st_ino == inode_) {
    close(socket_);
  }
}

absl::Status CheckNotForked() {
  if (!forked) return absl::OkStatus();
  return absl::UnavailableError(
      "this process was forked from one that had connected to npud, and cannot "
      "use it; connect only after forking, or start the child with exec");
}

}  // namespace npud::client
