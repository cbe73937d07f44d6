// How the device learns of deaths with no server to watch for them. A token is
// a locked byte of the device node's file, and the kernel drops the lock when
// its holder is gone. Every `fd` here is an open file of that node.

#ifndef NPUD_TOOLS_NPUSIM_MODEL_TOKENS_H_
#define NPUD_TOOLS_NPUSIM_MODEL_TOKENS_H_

#include <optional>

#include "tools/npusim/model/device.h"
#include "tools/npusim/model/shared_device.h"

namespace npud::sim {

// Gives a newly opened file a token that lasts until its last close. Sets
// errno on failure.
std::optional<Token> MarkFile(SharedDevice& shared, int fd);

// The token that MarkFile gave to this open file, in whichever process. Any
// descriptor may be passed.
std::optional<Token> FileToken(int fd);

// A token that lasts as long as this object and this process.
class CallToken {
 public:
  CallToken(SharedDevice& shared, int fd);
  CallToken(const CallToken&) = delete;
  CallToken& operator=(const CallToken&) = delete;
  ~CallToken();

  Token get() const { return token_; }

 private:
  int fd_;
  Token token_;
};

// Whether nothing holds `token` any more.
bool IsDead(int fd, Token token);

// Whether any process has the device open.
bool AnyOpen(int fd);

// Frees whatever belongs to closed files and killed callers.
void Reap(SharedDevice& shared, int fd);

}  // namespace npud::sim

#endif  // NPUD_TOOLS_NPUSIM_MODEL_TOKENS_H_
