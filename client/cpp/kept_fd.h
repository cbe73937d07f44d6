// A program can have more buffers than descriptors, and the limit on those is
// not the library's to change. But it holds for each table of descriptors, and
// a thread can have a table of its own.

#ifndef NPUD_CLIENT_CPP_KEPT_FD_H_
#define NPUD_CLIENT_CPP_KEPT_FD_H_

#include "common/os/unique_fd.h"

namespace npud::client {

class Shelf;

// A memfd, kept where the program will not miss the descriptor: in the lower
// half of its table, or else in that of a thread that does nothing else. If no
// such thread is to be had, it stays where it is. Thread-safe.
class KeptFd {
 public:
  explicit KeptFd(UniqueFd memfd);
  KeptFd(const KeptFd&) = delete;
  KeptFd& operator=(const KeptFd&) = delete;
  ~KeptFd();

  // Another descriptor for it, or an invalid one with errno set.
  UniqueFd Open() const;

 private:
  UniqueFd own_;
  Shelf* shelf_ = nullptr;
  int shelved_ = -1;
};

}  // namespace npud::client

#endif  // NPUD_CLIENT_CPP_KEPT_FD_H_
