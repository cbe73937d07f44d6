#include "tests/programs/gate/adder.h"

#include <xrt/xrt_bo.h>
#include <xrt/xrt_device.h>
#include <xrt/xrt_hw_context.h>
#include <xrt/xrt_kernel.h>

#include <fstream>
#include <iterator>
#include <numeric>
#include <stdexcept>

namespace npud {

std::string AdderFolder(const std::string& designs,
                        const std::string& generation, int n) {
  return designs + "/add_" + std::to_string(n) + "/" + generation;
}

std::function<void()> LoadAdder(const std::string& folder, int n) {
  xrt::device device(0);
  const xrt::xclbin xclbin(folder + "/final.xclbin");
  const xrt::hw_context context(device, device.register_xclbin(xclbin));
  xrt::kernel kernel(context, xclbin.get_kernels().at(0).get_name());

  std::ifstream file(folder + "/insts.bin", std::ios::binary);
  const std::string words(std::istreambuf_iterator<char>(file), {});
  xrt::bo instructions(device, words.size(), XCL_BO_FLAGS_CACHEABLE,
                       kernel.group_id(1));
  instructions.write(words.data());
  instructions.sync(XCL_BO_SYNC_BO_TO_DEVICE);

  return [=]() mutable {
    constexpr size_t kBytes = kAdderElements * sizeof(int);
    xrt::bo in(device, kBytes, XRT_BO_FLAGS_HOST_ONLY, kernel.group_id(3));
    xrt::bo out(device, kBytes, XRT_BO_FLAGS_HOST_ONLY, kernel.group_id(4));
    std::iota(in.map<int*>(), in.map<int*>() + kAdderElements, 0);
    in.sync(XCL_BO_SYNC_BO_TO_DEVICE);
    const auto count = static_cast<unsigned>(instructions.size() / 4);
    kernel(3, instructions, count, in, out).wait2();
    out.sync(XCL_BO_SYNC_BO_FROM_DEVICE);
    for (int i = 0; i < kAdderElements; ++i) {
      if (out.map<int*>()[i] != i + n) throw std::runtime_error("wrong output");
    }
  };
}

}  // namespace npud
