#include "tools/npusim/model/tokens.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <vector>

#include "tools/npusim/model/contexts.h"

namespace npud::sim {
namespace {

// An open file carries its token as its position, which dup, fork and exec all
// preserve. No ordinary file is positioned in this range.
constexpr off_t kFirstPosition = off_t{0x6e7} << 32;
constexpr off_t kPositions = off_t{1} << 32;

Token NewToken(SharedDevice& shared) {
  return shared.Update([](Device& device) { return ++device.last_token; });
}

// Returns the lock's type afterwards, or -1. A count of 0 is all from there on.
int Lock(int fd, int command, short type, Token token, off_t count = 1) {
  struct flock lock = {.l_type = type,
                       .l_whence = SEEK_SET,
                       .l_start = static_cast<off_t>(token),
                       .l_len = count};
  return fcntl(fd, command, &lock) == 0 ? lock.l_type : -1;
}

}  // namespace

std::optional<Token> MarkFile(SharedDevice& shared, int fd) {
  const Token token = NewToken(shared);
  if (Lock(fd, F_OFD_SETLK, F_RDLCK, token) < 0 ||
      lseek(fd, kFirstPosition + token, SEEK_SET) < 0) {
    return std::nullopt;
  }
  return token;
}

std::optional<Token> FileToken(int fd) {
  const int saved_errno = errno;
  const off_t token = lseek(fd, 0, SEEK_CUR) - kFirstPosition;
  errno = saved_errno;
  if (token <= 0 || token >= kPositions) return std::nullopt;
  return token;
}

CallToken::CallToken(SharedDevice& shared, int fd)
    : fd_(fd), token_(NewToken(shared)) {
  Lock(fd_, F_SETLK, F_RDLCK, token_);
}

CallToken::~CallToken() { Lock(fd_, F_SETLK, F_UNLCK, token_); }

bool IsDead(int fd, Token token) {
  // A file does not see its own lock.
  return Lock(fd, F_OFD_GETLK, F_WRLCK, token) == F_UNLCK &&
         FileToken(fd) != token;
}

bool AnyOpen(int fd) { return Lock(fd, F_OFD_GETLK, F_WRLCK, 1, 0) != F_UNLCK; }

void Reap(SharedDevice& shared, int fd) {
  std::vector<Token> tokens = shared.Update([](Device& device) {
    std::vector<Token> held;
    for (const Context& context : device.contexts()) {
      if (!context.orphaned) held.push_back(context.file);
    }
    for (const Call& call : device.calls) {
      if (call.ends > device.now) held.push_back(call.caller);
    }
    return held;
  });
  tokens.erase(std::unique(tokens.begin(), tokens.end()), tokens.end());
  std::erase_if(tokens, [&](Token token) { return !IsDead(fd, token); });
  if (!tokens.empty()) {
    shared.Update([&](Device& device) { Bury(device, tokens); });
  }
}

}  // namespace npud::sim
