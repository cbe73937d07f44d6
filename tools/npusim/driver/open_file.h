// The driver's side of one open of the device node, within one process.
// Functions that return `int` return an errno or 0.

#ifndef NPUD_TOOLS_NPUSIM_DRIVER_OPEN_FILE_H_
#define NPUD_TOOLS_NPUSIM_DRIVER_OPEN_FILE_H_

#include <unistd.h>

#include <cstdint>
#include <map>
#include <memory>

#include "common/amdxdna/abi.h"
#include "common/amdxdna/sync.h"
#include "tools/npusim/driver/buffers.h"
#include "tools/npusim/driver/queries.h"
#include "tools/npusim/driver/queue.h"
#include "tools/npusim/driver/sleep.h"
#include "tools/npusim/driver/sync_object.h"
#include "tools/npusim/model/contexts.h"
#include "tools/npusim/model/shared_device.h"

namespace npud::sim {

class OpenFile {
 public:
  OpenFile(SharedDevice& shared, Token token);

  // `lock` is the driver lock, which is released while the call waits. `fd` is
  // the descriptor that the call came through.
  int Ioctl(Lock& lock, int fd, unsigned long request, void* argument);

  Buffers& buffers() { return *buffers_; }

  // For how long its contexts have had a job in flight, summed.
  Nanos BusyTime();

  // Before any descriptor of it is closed.
  void BeforeClose();

  // In the child of a fork.
  void Disown();

 private:
  struct Caller {
    Lock& lock;
    int fd;
  };

  int Handle(Caller caller, amdxdna::CreateHwctx& request);
  int Handle(Caller caller, amdxdna::DestroyHwctx& request);
  int Handle(Caller caller, amdxdna::ConfigHwctx& request);
  int Handle(Caller caller, amdxdna::ExecCmd& request);
  int Handle(Caller caller, amdxdna::TimelineWait& request);
  int Handle(Caller caller, amdxdna::SyncTransfer& request);
  int Handle(Caller caller, amdxdna::DrmVersion& request);
  int Dispatch(Caller caller, unsigned long request, void* argument);

  // Makes a management call, after freeing what the dead have left.
  template <typename Change>
  Reply Manage(Caller caller, Change change);
  template <typename Request, typename Answer>
  int Query(Caller caller, Request& request, Answer answer);

  int Await(Caller caller, const std::shared_ptr<Queue>& queue, uint64_t count,
            Nanos deadline);
  std::shared_ptr<Queue> FindQueue(uint32_t context);
  int AssignDebugBuffer(const amdxdna::ConfigHwctx& request) const;
  uint32_t AddSyncObject(SyncObject object);
  // Calls `visit` with each sync object and its point.
  template <typename Visit>
  int ForEachPoint(const amdxdna::TimelineArray& request, Visit visit);

  SharedDevice& shared_;
  const Token token_;
  const std::shared_ptr<Buffers> buffers_;
  const pid_t opener_ = ThisProcess().pid;
  uint32_t last_handle_ = 0;
  // That of the contexts that it has destroyed.
  Nanos past_busy_time_ = 0;
  // By handle. A sync object lasts until it is destroyed itself.
  std::map<uint32_t, std::shared_ptr<Queue>> queues_;
  std::map<uint32_t, std::shared_ptr<SyncObject>> sync_objects_;
};

}  // namespace npud::sim

#endif  // NPUD_TOOLS_NPUSIM_DRIVER_OPEN_FILE_H_
