// Measures, through XRT, how long each step takes on npusim, to compare with
// the settings that it was given.
//
// Usage: npusim -- timing_benchmark DESIGN_FOLDER BYTES_PER_BUFFER

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <fstream>
#include <iterator>
#include <optional>
#include <string>
#include <vector>

#include "xrt/xrt_bo.h"
#include "xrt/xrt_device.h"
#include "xrt/xrt_hw_context.h"
#include "xrt/xrt_kernel.h"

namespace {

template <typename Step, typename Undo>
void Measure(const char* name, int count, Step step, Undo undo) {
  std::vector<double> micros;
  for (int i = 0; i < count; ++i) {
    const auto start = std::chrono::steady_clock::now();
    step();
    const auto elapsed = std::chrono::steady_clock::now() - start;
    micros.push_back(
        std::chrono::duration<double, std::micro>(elapsed).count());
    undo();
  }
  std::ranges::sort(micros);
  std::printf("%-24s median %9.1f us   90th percentile %9.1f us\n", name,
              micros[count / 2], micros[count * 9 / 10]);
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3) {
    std::fputs("usage: timing_benchmark DESIGN_FOLDER BYTES_PER_BUFFER\n",
               stderr);
    return 2;
  }
  const std::string folder = argv[1];
  std::optional<xrt::device> opened;
  Measure("open", 20, [&] { opened.emplace(0); }, [&] { opened.reset(); });

  xrt::device device(0);
  const xrt::uuid id =
      device.register_xclbin(xrt::xclbin(folder + "/final.xclbin"));
  std::optional<xrt::hw_context> created;
  Measure(
      "create", 20, [&] { created.emplace(device, id); },
      [&] { created.reset(); });

  std::ifstream file(folder + "/insts.bin", std::ios::binary);
  const std::string stream(std::istreambuf_iterator<char>(file), {});
  std::vector<xrt::bo> buffers;
  const auto prepare = [&] {
    const xrt::kernel kernel(xrt::hw_context(device, id), "MLIR_AIE");
    xrt::run run(kernel);
    buffers.emplace_back(device, stream.size(), XCL_BO_FLAGS_CACHEABLE,
                         kernel.group_id(1));
    buffers.back().write(stream.data());
    run.set_arg(0, uint64_t{3});
    run.set_arg(1, buffers.back());
    run.set_arg(2, stream.size());
    for (int index = 3; index < 6; ++index) {
      run.set_arg(index, buffers.emplace_back(device, std::stoull(argv[2]),
                                              XRT_BO_FLAGS_HOST_ONLY, 0));
    }
    return run;
  };
  xrt::run runs[] = {prepare(), prepare()};
  const auto wait = [&] {
    runs[0].start();
    runs[0].wait2();
  };
  const auto poll = [&] {
    runs[0].start();
    while (runs[0].state() < ERT_CMD_STATE_COMPLETED) {
    }
  };
  Measure("run and wait", 1000, wait, [] {});
  Measure("run and poll", 1000, poll, [] {});
  Measure("switch, run and wait", 1000, wait,
          [&] { std::swap(runs[0], runs[1]); });
}
