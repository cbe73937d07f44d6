// How a buffer's memfd reaches npud.

#ifndef NPUD_CLIENT_CPP_BUFFERS_H_
#define NPUD_CLIENT_CPP_BUFFERS_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "client/cpp/fork_guard.h"
#include "client/cpp/objects.h"
#include "common/os/lock.h"
#include "common/os/unique_fd.h"

namespace npud::client {

// The socket on which npud takes descriptors, which gRPC cannot carry.
// Connects on first use. Thread-safe.
class BufferSocket {
 public:
  // `socket` is the gRPC socket's path, and `token` is from its Hello.
  BufferSocket(std::string socket, std::string token,
               absl::Duration answer_timeout)
      : path_(std::move(socket)),
        token_(std::move(token)),
        answer_timeout_(answer_timeout) {}

  // Gives npud a sealed memfd, and returns the buffer's id. npud counts as
  // silent after the answer timeout, or at `give_up` if that is sooner.
  // `bookkeeping` says that the memory is the library's and not the program's.
  absl::StatusOr<uint64_t> Attach(int memfd, Clock::time_point give_up,
                                  bool bookkeeping = false);

  void Close();

 private:
  absl::Status Connect() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::StatusOr<std::string> Exchange(int socket, int memfd,
                                       Clock::time_point give_up,
                                       bool bookkeeping) const;

  const std::string path_;
  const std::string token_;
  const absl::Duration answer_timeout_;

  Mutex mutex_;
  std::condition_variable idle_;
  bool busy_ ABSL_GUARDED_BY(mutex_) = false;  // An exchange is under way.
  UniqueFd socket_ ABSL_GUARDED_BY(mutex_);
  std::optional<CloseOnFork> guard_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace npud::client

#endif  // NPUD_CLIENT_CPP_BUFFERS_H_
