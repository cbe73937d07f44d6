#ifndef NPUD_DAEMON_WORKER_OUTSIDER_CHECK_H_
#define NPUD_DAEMON_WORKER_OUTSIDER_CHECK_H_

#include <cstdint>

#include "common/os/sleep_watch.h"
#include "daemon/worker/npu.h"

namespace npud::worker {

// Looks, after a run, for what may have cost the tiles their state without
// npud's knowing. For one thread.
class OutsiderCheck {
 public:
  explicit OutsiderCheck(const Npu& npu) : npu_(npu) {}

  // Whether the device has more than `known_contexts`, or cannot say.
  bool SeesOutsider(uint32_t known_contexts);
  bool SystemSlept() { return sleep_.Slept(); }

 private:
  const Npu& npu_;
  SleepWatch sleep_;
  int64_t clear_until_ = 0;
};

}  // namespace npud::worker

#endif  // NPUD_DAEMON_WORKER_OUTSIDER_CHECK_H_
