// The demo's workload on XRT alone. Like mlir-aie's runtime, it caches as many
// contexts as npu1 has, so it always succeeds when it has the device to itself.

#include <xrt/experimental/xrt_xclbin.h>
#include <xrt/xrt_bo.h>
#include <xrt/xrt_device.h>
#include <xrt/xrt_hw_context.h>
#include <xrt/xrt_kernel.h>

#include <deque>
#include <string>

#include "common/formats/artifact_limits.h"
#include "common/os/file.h"
#include "tools/demo/workload.h"

namespace npud::demo {
namespace {

constexpr size_t kCachedContexts = 6;
constexpr int kTransactionOpcode = 3;
constexpr size_t kBytes = kElements * sizeof(int32_t);

class Direct {
 public:
  std::span<int32_t> input() { return {input_.map<int32_t*>(), kElements}; }
  std::span<int32_t> output() { return {output_.map<int32_t*>(), kElements}; }

  void Run(const std::filesystem::path& folder) {
    if (contexts_.size() == kCachedContexts) contexts_.pop_front();
    const xrt::xclbin design((folder / "final.xclbin").native());
    contexts_.emplace_back(device_, device_.register_xclbin(design));
    xrt::kernel kernel(contexts_.back(), "MLIR_AIE");

    const std::string words =
        ReadFile(folder / "insts.bin", formats::kMaxInstructionBytes).value();
    xrt::bo instructions(device_, words.size(), xrt::bo::flags::cacheable,
                         kernel.group_id(1));
    instructions.write(words.data());
    instructions.sync(XCL_BO_SYNC_BO_TO_DEVICE);
    input_.sync(XCL_BO_SYNC_BO_TO_DEVICE);
    kernel(kTransactionOpcode, instructions,
           static_cast<uint32_t>(words.size() / 4), input_, output_)
        .wait2();
    output_.sync(XCL_BO_SYNC_BO_FROM_DEVICE);
  }

 private:
  xrt::device device_{0};
  xrt::bo input_{device_, kBytes, xrt::bo::flags::host_only, 0};
  xrt::bo output_{device_, kBytes, xrt::bo::flags::host_only, 0};
  std::deque<xrt::hw_context> contexts_;
};

}  // namespace
}  // namespace npud::demo

int main(int argc, char** argv) {
  return npud::demo::RunWorkload<npud::demo::Direct>(
      {argv, static_cast<size_t>(argc)});
}
