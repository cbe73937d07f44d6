// Finishes the jobs that no thread waits for, since XRT may poll a packet
// without any call. A thread that does wait serves its queue itself, so the
// usual run costs no switch between threads. Everything needs the driver lock.

#ifndef NPUD_TOOLS_NPUSIM_DRIVER_ATTENDANT_H_
#define NPUD_TOOLS_NPUSIM_DRIVER_ATTENDANT_H_

#include <memory>

#include "tools/npusim/driver/queue.h"

namespace npud::sim {

// Has the process's attendant thread look after `queue` until it is empty. The
// thread exists only while there is work, and for a second after.
void Attend(std::shared_ptr<Queue> queue, int fd);

// Notes that this process waits for its jobs, so the attendant need not hurry.
void NoteWaiter();

}  // namespace npud::sim

#endif  // NPUD_TOOLS_NPUSIM_DRIVER_ATTENDANT_H_
