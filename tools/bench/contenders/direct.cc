// bench_xrt: XRT alone, at its best. Runs and runlists are built once, and the
// cache flushes are those that npud makes.

#include <xrt/experimental/xrt_elf.h>
#include <xrt/experimental/xrt_ext.h>
#include <xrt/experimental/xrt_kernel.h>
#include <xrt/experimental/xrt_module.h>
#include <xrt/xrt_bo.h>
#include <xrt/xrt_device.h>
#include <xrt/xrt_hw_context.h>
#include <xrt/xrt_kernel.h>

#include <algorithm>
#include <fstream>
#include <iterator>
#include <map>
#include <utility>

#include "tools/bench/contenders/workload.h"

namespace npud::bench {
namespace {

struct Program {
  xrt::hw_context context;
  xrt::kernel kernel;
  xrt::bo instructions;  // Empty if they are in an ELF.
};

Program Load(xrt::device& device, const Options& options,
             const Options::Design& design) {
  Program program;
  if (design.instructions.empty()) {
    program.context = xrt::hw_context(device, xrt::elf(design.path));
    program.kernel = xrt::ext::kernel(program.context, options.kernel);
    return program;
  }
  program.context =
      xrt::hw_context(device, device.register_xclbin(xrt::xclbin(design.path)));
  const auto raw = std::ranges::find(options.bindings, "instructions",
                                     &Options::Binding::kind);
  if (raw == options.bindings.end()) {
    const xrt::module code{xrt::elf(design.instructions)};
    program.kernel = xrt::ext::kernel(program.context, code, options.kernel);
    return program;
  }
  program.kernel = xrt::kernel(program.context, options.kernel);
  std::ifstream file(design.instructions, std::ios::binary);
  const std::string words(std::istreambuf_iterator<char>(file), {});
  program.instructions =
      xrt::bo(device, words.size(), xrt::bo::flags::cacheable,
              program.kernel.group_id(
                  static_cast<int>(raw - options.bindings.begin())));
  program.instructions.write(words.data());
  program.instructions.sync(XCL_BO_SYNC_BO_TO_DEVICE);
  return program;
}

class DirectJob : public Job {
 public:
  struct Argument {
    xrt::bo bo;
    std::optional<size_t> input_bytes;
  };

  DirectJob(const Options& options, Program program,
            std::map<size_t, Argument> arguments)
      : options_(options),
        program_(std::move(program)),
        arguments_(std::move(arguments)),
        run_(MakeRun()) {}

  size_t Run() override {
    FlushBefore();
    run_.start();
    run_.wait2();
    FlushAfter();
    return 0;
  }

  // Two runlists take turns, so that the device never runs dry. Each is
  // flushed once, as npud's worker does for a batch that repeats one job.
  size_t Pipeline(size_t count) override {
    constexpr size_t kEach = kWindow / 2;
    while (lists_.size() < 2) {
      xrt::runlist& list = lists_.emplace_back(program_.context);
      for (size_t i = 0; i < kEach; ++i) list.add(MakeRun());
    }
    const size_t turns = count / kEach;
    for (size_t turn = 0; turn < turns + 2; ++turn) {
      xrt::runlist& list = lists_[turn % 2];
      if (turn >= 2) {
        list.wait();
        FlushAfter();
      }
      if (turn < turns) {
        FlushBefore();
        list.execute();
      }
    }
    return 0;
  }

 private:
  xrt::run MakeRun() const {
    xrt::run run(program_.kernel);
    for (int index = 0; const auto& [kind, value] : options_.bindings) {
      if (kind == "scalar") {
        run.set_arg(index, uint64_t{value});
      } else if (kind == "instructions") {
        run.set_arg(index, program_.instructions);
      } else if (kind == "address") {
        run.set_arg(index, uint64_t{arguments_.at(value).bo.address()});
      } else {
        run.set_arg(index, arguments_.at(value).bo);
      }
      ++index;
    }
    return run;
  }

  void FlushBefore() {
    for (auto& [index, argument] : arguments_) {
      argument.bo.sync(XCL_BO_SYNC_BO_TO_DEVICE,
                       argument.input_bytes.value_or(argument.bo.size()), 0);
    }
  }

  void FlushAfter() {
    for (auto& [index, argument] : arguments_) {
      if (!argument.input_bytes) argument.bo.sync(XCL_BO_SYNC_BO_FROM_DEVICE);
    }
  }

  const Options& options_;
  const Program program_;
  std::map<size_t, Argument> arguments_;
  xrt::run run_;
  std::vector<xrt::runlist> lists_;
};

class Direct : public Contender {
 public:
  explicit Direct(const Options& options) : options_(options) {
    for (const Options::Design& design : options.designs) {
      programs_.push_back(Load(device_, options, design));
    }
  }

  std::byte* Allocate(size_t bytes) override {
    xrt::bo bo(device_, bytes, xrt::bo::flags::host_only, 0);
    return buffers_.emplace(bo.map<std::byte*>(), bo).first->first;
  }

  std::unique_ptr<Job> Prepare(size_t design,
                               std::span<const Use> uses) override {
    std::map<size_t, DirectJob::Argument> arguments;
    for (const Use& use : uses) {
      arguments[use.index] = {buffers_.at(use.data), use.input_bytes};
    }
    return std::make_unique<DirectJob>(options_, programs_.at(design),
                                       std::move(arguments));
  }

 private:
  const Options& options_;
  xrt::device device_{0};
  std::vector<Program> programs_;
  std::map<std::byte*, xrt::bo> buffers_;
};

}  // namespace
}  // namespace npud::bench

int main(int argc, char** argv) {
  return npud::bench::Main<npud::bench::Direct>(argc, argv);
}
