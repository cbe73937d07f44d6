// Runs one job straight on XRT, as users' host programs do. It uses nothing of
// npud's, so tests take its output as the reference.

#include <getopt.h>

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <fstream>
#include <iostream>
#include <map>
#include <optional>
#include <sstream>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "xrt/experimental/xrt_elf.h"
#include "xrt/experimental/xrt_ext.h"
#include "xrt/experimental/xrt_kernel.h"
#include "xrt/experimental/xrt_module.h"
#include "xrt/xrt_bo.h"
#include "xrt/xrt_device.h"
#include "xrt/xrt_hw_context.h"
#include "xrt/xrt_kernel.h"

namespace {

constexpr char kUsage[] = R"(usage: xrt_run DESIGN [INSTS] [OPTIONS]
  --kernel NAME    default: the first that takes instructions, or main:sequence
  --in N=FILE      fills buffer N, counted from 0
  --out N=FILE     saves buffer N
  --size N=BYTES   default: the size of its input, or else of the first input
  --opcode N       default: 3
  --repeat N       runs N times in one context
  --runlist        submits those runs as one runlist
  --sub-buffers    makes each buffer the tail of a larger one
)";

struct Options {
  std::string design, instructions, kernel;
  std::map<size_t, std::string> inputs, outputs, sizes;
  uint64_t opcode = 3;
  int repeat = 1;
  bool runlist = false;
  bool sub_buffers = false;
};

Options ParseOptions(int argc, char** argv) {
  const option flags[] = {{"kernel", required_argument, nullptr, 'k'},
                          {"in", required_argument, nullptr, 'i'},
                          {"out", required_argument, nullptr, 'o'},
                          {"size", required_argument, nullptr, 's'},
                          {"opcode", required_argument, nullptr, 'c'},
                          {"repeat", required_argument, nullptr, 'r'},
                          {"runlist", no_argument, nullptr, 'l'},
                          {"sub-buffers", no_argument, nullptr, 'b'},
                          {}};
  Options options;
  for (int flag; (flag = getopt_long(argc, argv, "", flags, nullptr)) != -1;) {
    const std::string value = optarg == nullptr ? "" : optarg;
    const std::string right = value.substr(value.find('=') + 1);
    if (flag == 'k') options.kernel = value;
    if (flag == 'i') options.inputs[std::stoul(value)] = right;
    if (flag == 'o') options.outputs[std::stoul(value)] = right;
    if (flag == 's') options.sizes[std::stoul(value)] = right;
    if (flag == 'c') options.opcode = std::stoul(value);
    if (flag == 'r') options.repeat = std::stoi(value);
    if (flag == 'l') options.runlist = true;
    if (flag == 'b') options.sub_buffers = true;
    if (flag == '?') throw std::invalid_argument(kUsage);
  }
  if (optind == argc || argc - optind > 2) throw std::invalid_argument(kUsage);
  options.design = argv[optind];
  if (optind + 1 < argc) options.instructions = argv[optind + 1];
  return options;
}

std::string ReadFile(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  if (!file) throw std::runtime_error("cannot read " + path);
  std::ostringstream bytes;
  bytes << file.rdbuf();
  return std::move(bytes).str();
}

// Binary, or hex text with one word a line.
std::string ReadInstructions(const std::string& path) {
  std::string bytes = ReadFile(path);
  if (bytes.find('\0') != bytes.npos) return bytes;
  std::istringstream text(std::exchange(bytes, ""));
  for (uint32_t word; text >> std::hex >> word;) {
    bytes.append(reinterpret_cast<const char*>(&word), sizeof(word));
  }
  return bytes;
}

// A loaded kernel, and where its arguments go.
struct Program {
  xrt::hw_context context;
  xrt::kernel kernel;
  std::map<int, uint64_t> scalars;
  std::optional<std::pair<int, xrt::bo>> instructions;
  struct Slot {
    int index;
    bool is_integer;
  };
  std::vector<Slot> buffers;
};

bool IsInstructions(const xrt::xclbin::arg& argument) {
  return argument.get_name().starts_with("instr");
}

Program LoadFullElf(xrt::device& device, const Options& options) {
  Program program{xrt::hw_context(device, xrt::elf(options.design))};
  program.kernel = xrt::ext::kernel(program.context, options.kernel.empty()
                                                         ? "main:sequence"
                                                         : options.kernel);
  for (int index = 0; index < 64; ++index) program.buffers.push_back({index});
  return program;
}

Program LoadXclbin(xrt::device& device, const Options& options) {
  const xrt::xclbin xclbin(options.design);
  const auto kernels = xclbin.get_kernels();
  const auto signature = std::ranges::find_if(kernels, [&](const auto& kernel) {
    return options.kernel.empty()
               ? std::ranges::any_of(kernel.get_args(), IsInstructions)
               : kernel.get_name() == options.kernel;
  });
  if (signature == kernels.end()) throw std::runtime_error("no such kernel");
  const std::string stream = ReadInstructions(options.instructions);
  const bool is_elf = stream.starts_with("\177ELF");

  device.register_xclbin(xclbin);
  Program program{xrt::hw_context(device, xclbin.get_uuid())};
  if (is_elf) {
    const xrt::module module{xrt::elf(options.instructions)};
    program.kernel =
        xrt::ext::kernel(program.context, module, signature->get_name());
  } else {
    program.kernel = xrt::kernel(program.context, signature->get_name());
  }
  for (const xrt::xclbin::arg& argument : signature->get_args()) {
    const int index = argument.get_index();
    const std::string name = argument.get_name();
    if (name == "opcode") {
      program.scalars[index] = options.opcode;
    } else if (name == "ninstr" || name == "nistruct") {
      program.scalars[index] = is_elf ? 0 : stream.size() / sizeof(uint32_t);
    } else if (!IsInstructions(argument)) {
      program.buffers.push_back({index, argument.get_mems().empty()});
    } else if (is_elf) {
      program.scalars[index] = 0;
    } else {
      xrt::bo bo(device, stream.size(), XCL_BO_FLAGS_CACHEABLE,
                 program.kernel.group_id(index));
      bo.write(stream.data());
      bo.sync(XCL_BO_SYNC_BO_TO_DEVICE);
      program.instructions.emplace(index, bo);
    }
  }
  return program;
}

std::map<size_t, xrt::bo> MakeBuffers(xrt::device& device,
                                      const Options& options) {
  std::map<size_t, std::string> contents;
  for (const auto& [n, path] : options.inputs) contents[n] = ReadFile(path);
  const size_t usual = contents.empty() ? 0 : contents.begin()->second.size();
  for (const auto& [n, path] : options.outputs)
    contents.try_emplace(n, usual, 0);
  for (const auto& [n, size] : options.sizes)
    contents[n].resize(std::stoull(size));
  std::map<size_t, xrt::bo> buffers;
  for (const auto& [n, bytes] : contents) {
    const size_t head = options.sub_buffers ? 192 : 0;
    xrt::bo bo(device, head + bytes.size(), XRT_BO_FLAGS_HOST_ONLY, 0);
    if (options.sub_buffers) bo = xrt::bo(bo, bytes.size(), head);
    std::memcpy(bo.map<char*>(), bytes.data(), bytes.size());
    bo.sync(XCL_BO_SYNC_BO_TO_DEVICE);
    buffers[n] = bo;
  }
  return buffers;
}

xrt::run MakeRun(const Program& program,
                 const std::map<size_t, xrt::bo>& buffers, uint64_t opcode) {
  xrt::run run(program.kernel);
  for (const auto& [index, value] : program.scalars) run.set_arg(index, value);
  if (program.instructions) {
    run.set_arg(program.instructions->first, program.instructions->second);
  }
  for (const auto& [n, bo] : buffers) {
    const auto [index, is_integer] = program.buffers.at(n);
    if (is_integer) {
      run.set_arg(index, bo.address() + (opcode == 2 ? 0x80000000 : 0));
    } else {
      run.set_arg(index, bo);
    }
  }
  return run;
}

void Run(const Options& options) {
  xrt::device device(0);
  const Program program = options.instructions.empty()
                              ? LoadFullElf(device, options)
                              : LoadXclbin(device, options);
  std::map<size_t, xrt::bo> buffers = MakeBuffers(device, options);
  if (options.runlist) {
    xrt::runlist list(program.context);
    for (int i = 0; i < options.repeat; ++i) {
      list.add(MakeRun(program, buffers, options.opcode));
    }
    list.execute();
    list.wait();
  }
  for (int i = 0; !options.runlist && i < options.repeat; ++i) {
    xrt::run run = MakeRun(program, buffers, options.opcode);
    run.start();
    if (const int state = run.wait(); state != ERT_CMD_STATE_COMPLETED) {
      throw std::runtime_error("the run ended in state " +
                               std::to_string(state));
    }
  }
  for (const auto& [n, path] : options.outputs) {
    xrt::bo& bo = buffers[n];
    bo.sync(XCL_BO_SYNC_BO_FROM_DEVICE);
    std::ofstream file(path, std::ios::binary);
    if (!file.write(bo.map<char*>(), bo.size()).flush()) {
      throw std::runtime_error("cannot write " + path);
    }
  }
}

}  // namespace

int main(int argc, char** argv) {
  try {
    Run(ParseOptions(argc, argv));
    return 0;
  } catch (const std::exception& error) {
    std::cerr << "xrt_run: " << error.what() << "\n";
    return 1;
  }
}
