// An XRT program that keeps many contexts, and checks every word of each run.
// Usage: xrt_many DESIGNS GENERATION CONTEXTS PASSES THREADS FORM...
//
// The contexts take the forms in turn: plain, runlist, elf or full-elf.

#include <xrt/experimental/xrt_elf.h>
#include <xrt/experimental/xrt_ext.h>
#include <xrt/experimental/xrt_kernel.h>
#include <xrt/experimental/xrt_module.h>
#include <xrt/xrt_bo.h>
#include <xrt/xrt_device.h>
#include <xrt/xrt_hw_context.h>
#include <xrt/xrt_kernel.h>

#include <exception>
#include <fstream>
#include <future>
#include <iostream>
#include <iterator>
#include <memory>
#include <numeric>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "tests/programs/gate/adder.h"

namespace npud {
namespace {

constexpr size_t kBytes = kAdderElements * sizeof(int);

class Job {
 public:
  Job(xrt::device& device, const std::string& designs,
      const std::string& generation, const std::string& form, int number)
      : in_(device, kBytes, XRT_BO_FLAGS_HOST_ONLY, 0),
        out_(device, kBytes, XRT_BO_FLAGS_HOST_ONLY, 0) {
    if (form == "full-elf") {
      addend_ = 1 + number / 4 % 2;
      context_ = xrt::hw_context(
          device, xrt::elf(designs + "/full_elf_pair/npu2/design.elf"));
      run_ = xrt::run(xrt::ext::kernel(
          context_, addend_ == 1 ? "ADD_ONE:sequence" : "ADD_TWO:sequence"));
      SetBuffers(0);
      return;
    }
    addend_ = number % 32;
    const std::string folder = AdderFolder(designs, generation, addend_);
    const xrt::xclbin xclbin(folder + "/final.xclbin");
    context_ = xrt::hw_context(device, device.register_xclbin(xclbin));
    const std::string name = xclbin.get_kernels().at(0).get_name();
    if (form == "elf") {
      const xrt::module code{
          xrt::elf(designs + "/opaque/" + generation + "/insts.elf")};
      run_ = xrt::run(xrt::ext::kernel(context_, code, name));
    } else {
      const xrt::kernel kernel(context_, name);
      std::ifstream file(folder + "/insts.bin", std::ios::binary);
      const std::string words(std::istreambuf_iterator<char>(file), {});
      code_ = xrt::bo(device, words.size(), XCL_BO_FLAGS_CACHEABLE,
                      kernel.group_id(1));
      code_.write(words.data());
      code_.sync(XCL_BO_SYNC_BO_TO_DEVICE);
      run_ = xrt::run(kernel);
      run_.set_arg(1, code_);
      run_.set_arg(2, static_cast<unsigned>(words.size() / 4));
    }
    run_.set_arg(0, uint64_t{3});
    SetBuffers(3);
    if (form == "runlist") list_.emplace(context_).add(run_);
  }

  void Check(int first) {
    std::iota(in_.map<int*>(), in_.map<int*>() + kAdderElements, first);
    in_.sync(XCL_BO_SYNC_BO_TO_DEVICE);
    if (list_) {
      list_->execute();
      list_->wait();
    } else {
      run_.start();
      run_.wait2();
    }
    out_.sync(XCL_BO_SYNC_BO_FROM_DEVICE);
    for (int i = 0; i < kAdderElements; ++i) {
      if (out_.map<int*>()[i] != first + i + addend_)
        throw std::runtime_error("wrong output");
    }
  }

 private:
  void SetBuffers(int index) {
    run_.set_arg(index, in_);
    run_.set_arg(index + 1, out_);
  }

  xrt::hw_context context_;
  xrt::bo in_, out_, code_;
  xrt::run run_;
  std::optional<xrt::runlist> list_;
  int addend_ = 0;
};

void Run(const std::vector<std::string>& words) {
  const int count = std::stoi(words.at(3));
  const int passes = std::stoi(words.at(4));
  const int threads = std::stoi(words.at(5));
  const std::vector<std::string> forms(words.begin() + 6, words.end());
  xrt::device device(0);
  const auto share = [&](int first) {
    std::vector<std::unique_ptr<Job>> jobs;
    for (int n = first; n < count; n += threads) {
      jobs.push_back(std::make_unique<Job>(device, words[1], words[2],
                                           forms.at(n % forms.size()), n));
    }
    for (int pass = 0; pass < passes; ++pass) {
      for (const auto& job : jobs) job->Check(1000 * pass);
    }
  };
  std::vector<std::future<void>> shares;
  shares.reserve(threads);
  for (int first = 0; first < threads; ++first)
    shares.push_back(std::async(std::launch::async, share, first));
  for (std::future<void>& result : shares) result.get();
}

}  // namespace
}  // namespace npud

int main(int argc, char** argv) try {
  npud::Run({argv, argv + argc});
  std::cout << "PASS!\n";
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
