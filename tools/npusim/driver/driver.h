// The simulated driver's file operations. Each returns an errno or 0, and is
// thread-safe. None opens a file, so all work under a strict seccomp filter.
//
// Where it knowingly differs from Linux's driver:
//
// - A mapping alone does not keep the device open, and only a call of close()
//   counts as closing a copy of the descriptor.
// - Destroying a busy context waits up to 2 s, but holds up no other call. The
//   real driver holds its mutex meanwhile.
// - A dead process's run keeps its contexts and its time on the array, but
//   writes nothing more.
// - A transaction's length comes from its header, and a sequence's count is
//   read as words, or as bytes if that many words would not fit.
// - mainline-old takes any number of buffers; the real one has room for 7.
// - Busy time in fdinfo is summed over the file's contexts; the real driver
//   counts time that they overlap once.

#ifndef NPUD_TOOLS_NPUSIM_DRIVER_DRIVER_H_
#define NPUD_TOOLS_NPUSIM_DRIVER_DRIVER_H_

#include <cstdint>
#include <string>

#include "tools/npusim/model/shared_device.h"

namespace npud::sim {

// Makes `fd`, a fresh read-write open of the node's file, an open of the
// device.
int DriverOpen(SharedDevice& shared, int fd);

// `file` is FileToken(fd).
int DriverIoctl(SharedDevice& shared, Token file, int fd, unsigned long request,
                void* argument);
int DriverMmap(SharedDevice& shared, Token file, void*& address,
               uint64_t length, int protection, int flags, uint64_t offset);

// The driver's lines of /proc/self/fdinfo for an open file.
std::string DriverFileInfo(SharedDevice& shared, Token file);

// Applies the simulated memlock limit to a lock of other memory.
int DriverLock(SharedDevice& shared, uint64_t bytes);

// Comes before the close of any descriptor, and does little for most.
void BeforeClose(int fd);

}  // namespace npud::sim

#endif  // NPUD_TOOLS_NPUSIM_DRIVER_DRIVER_H_
