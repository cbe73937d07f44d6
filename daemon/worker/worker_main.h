// A worker: the only code in npud that calls XRT. It decides nothing.

#ifndef NPUD_DAEMON_WORKER_WORKER_MAIN_H_
#define NPUD_DAEMON_WORKER_WORKER_MAIN_H_

#include <cstdint>
#include <string>

namespace npud::worker {

// Serves the two sockets of daemon/wire/wire.h until npud closes one or dies.
[[noreturn]] void Main(const std::string& pci_address, uint32_t default_limit);

}  // namespace npud::worker

#endif  // NPUD_DAEMON_WORKER_WORKER_MAIN_H_
