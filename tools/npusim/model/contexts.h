// The driver's management calls. They run one at a time under a device-wide
// mutex, in the order of arrival. So each takes effect here as it arrives, and
// its caller then sleeps, holding no lock, until the call would have returned.

#ifndef NPUD_TOOLS_NPUSIM_MODEL_CONTEXTS_H_
#define NPUD_TOOLS_NPUSIM_MODEL_CONTEXTS_H_

#include <cstdint>
#include <span>

#include "tools/npusim/model/device.h"

namespace npud::sim {

struct Reply {
  int error = 0;  // An errno.
  Nanos returns_at = 0;
  uint32_t context = 0;
};

// Whether the driver that `file` was opened on is still loaded.
bool Connected(const Device& device, Token file);

Reply Open(Device& device);

// A call that needs the mutex and an awake device, but takes no time itself.
Reply PassThroughMutex(Device& device, Token file);

struct Creation {
  Token file, caller;
  int32_t pid;
  uint32_t uid;
  uint32_t columns;
  int heap_error;  // Why the file's heap cannot hold another context, or 0.
};

Reply CreateContext(Device& device, const Creation& creation);
Reply DestroyContext(Device& device, Token file, Token caller, uint32_t id);

// Drops the contexts and calls of owners that no longer exist.
void Bury(Device& device, std::span<const Token> dead);

// Unloads the driver, which also cures a wedge and frees leaked slots.
void Unload(Device& device);

// Makes the firmware stop answering, and ends the jobs that it had.
void Wedge(Device& device);

}  // namespace npud::sim

#endif  // NPUD_TOOLS_NPUSIM_MODEL_CONTEXTS_H_
