// A workload on XRT alone. It shares no XRT code with npud's workers, whose
// results it is there to check. Everything here throws as XRT does.

#ifndef NPUD_TOOLS_NPUCTL_SELFTEST_DIRECT_JOB_H_
#define NPUD_TOOLS_NPUCTL_SELFTEST_DIRECT_JOB_H_

#include <xrt/xrt_bo.h>
#include <xrt/xrt_device.h>
#include <xrt/xrt_hw_context.h>
#include <xrt/xrt_kernel.h>

#include <cstdint>
#include <functional>
#include <map>

#include "common/os/shared_memory.h"
#include "tools/npuctl/selftest/workload.h"

namespace npud::selftest {

// Parses the design once, and returns what creates a context for it.
std::function<xrt::hw_context()> ContextMaker(xrt::device& device,
                                              const Workload& work);

// A sealed memfd's mapping, as npud's buffers are.
Mapping MapNewMemfd(size_t size);

class DirectBuffers {
 public:
  enum class Memory { kDriver, kMemfd };

  DirectBuffers(const xrt::device& device, const Buffers& contents,
                Memory memory = Memory::kDriver);

  const std::map<uint32_t, xrt::bo>& objects() const { return objects_; }
  // Through the memfds' own mappings, if there are any.
  Buffers Read();

 private:
  std::map<uint32_t, Mapping> mappings_;
  std::map<uint32_t, xrt::bo> objects_;
};

class DirectJob {
 public:
  // `buffers` must outlive it. `other_unit` swaps bytes and words in the count.
  DirectJob(const xrt::device& device, const xrt::hw_context& context,
            const Workload& work, const DirectBuffers& buffers,
            bool other_unit = false);

  xrt::run& run() { return run_; }
  // Both throw unless the run completes.
  void Finish();
  void Run() {
    run_.start();
    Finish();
  }

 private:
  xrt::bo instructions_;
  xrt::run run_;
};

}  // namespace npud::selftest

#endif  // NPUD_TOOLS_NPUCTL_SELFTEST_DIRECT_JOB_H_
