// How contexts end for good: destroyed, or with their open file.

#ifndef NPUD_CLIENT_GATE_ENDING_H_
#define NPUD_CLIENT_GATE_ENDING_H_

#include <optional>

#include "client/gate/next.h"

namespace npud::gate {

// These two return 0 or the errno, or nothing if the call should go to the
// driver as it is.
std::optional<int> OnDestroyContext(const Call& call);
// Puts off the close of a PDI that a context will need to come back.
std::optional<int> OnGemClose(const Call& call);

// The contexts that a call is about to end by closing the descriptors in
// [first, last]. They are set aside beforehand, because as soon as it returns
// another thread can be given the same numbers. A context that has a descriptor
// outside the range goes on.
class FileEnding {
 public:
  FileEnding(unsigned first, unsigned last);
  FileEnding(const FileEnding&) = delete;
  FileEnding& operator=(const FileEnding&) = delete;

  // Reports them to npud if they ended, and otherwise puts them back.
  void After(bool ended);

 private:
  bool any_ = false;
};

// `fd` has just been opened, so any contexts that it had are gone.
void OnDeviceOpened(int fd);

}  // namespace npud::gate

#endif  // NPUD_CLIENT_GATE_ENDING_H_
