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
  uint32_t handle = 0;
};

// Whether a call that creates a context has yet to return.
bool IsCreating(const Device& device);

// Whether the driver that `file` was opened on is still loaded.
bool Connected(const Device& device, Token file);

Reply Open(Device& device);

// A call that needs the mutex and an awake device, but takes no time itself.
Reply PassThroughMutex(Device& device, Token file);

struct Creation {
  Token file, caller;
  Process process;
  uint32_t uid;
  uint32_t columns;
  int heap_error;  // Why the file's heap cannot hold another context, or 0.
  uint32_t last_handle;  // That the file was given.
};

Reply CreateContext(Device& device, const Creation& creation);

// Gives the context's jobs two seconds, which older drivers do not limit. They
// end then, even if the caller is gone.
Reply BeginDestroy(Device& device, Token file, Token caller, uint32_t handle);
Reply DestroyContext(Device& device, Token file, Token caller, uint32_t handle);

// Has the firmware make a context that so far only the driver knew.
Reply ConnectContext(Device& device, Context& context);

// A management message that changes nothing.
Reply AskFirmware(Device& device, Token caller);

// Destroys all of a file's contexts at once.
void Flush(Device& device, Token file);

// Lets go of the contexts and calls of owners that no longer exist.
void Bury(Device& device, std::span<const Token> dead);

// Unloads the driver, which also cures a wedge and frees leaked slots.
void Unload(Device& device);

// Makes the firmware stop answering, and ends the jobs that it had.
void Wedge(Device& device);

}  // namespace npud::sim

#endif  // NPUD_TOOLS_NPUSIM_MODEL_CONTEXTS_H_
