#include "tools/npuctl/selftest/direct_job.h"

#include <unistd.h>
#include <xrt/experimental/xrt_elf.h>
#include <xrt/experimental/xrt_ext.h>
#include <xrt/experimental/xrt_module.h>

#include <cstring>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "common/formats/convention.h"

namespace npud::selftest {
namespace {

using formats::CountUnit;
using formats::Role;

xrt::kernel LoadKernel(const xrt::hw_context& context, const Workload& work) {
  const std::string& name = work.kernel.name;
  if (!work.instructions) return xrt::ext::kernel(context, name);
  if (work.instructions->form != formats::InstructionForm::kElf) {
    return {context, name};
  }
  const std::string& elf = work.instructions->binary;
  return xrt::ext::kernel(context,
                          xrt::module(xrt::elf(elf.data(), elf.size())), name);
}

}  // namespace

std::function<xrt::hw_context()> ContextMaker(xrt::device& device,
                                              const Workload& work) {
  const std::string& bytes = work.design_bytes;
  if (work.design.form == formats::DesignForm::kFullElf) {
    return [device, elf = xrt::elf(bytes.data(), bytes.size())] {
      return xrt::hw_context(device, elf);
    };
  }
  const xrt::xclbin xclbin(std::vector<char>(bytes.begin(), bytes.end()));
  return [device, uuid = device.register_xclbin(xclbin)] {
    return xrt::hw_context(device, uuid);
  };
}

Mapping MapNewMemfd(size_t size) {
  const size_t page = getpagesize();
  size = (size + page - 1) / page * page;
  const absl::StatusOr<UniqueFd> fd = CreateSharedMemory(size);
  absl::StatusOr<Mapping> mapping =
      fd.ok() ? Mapping::Create(fd->get(), size, Mapping::Access::kReadWrite)
              : fd.status();
  if (mapping.ok()) return *std::move(mapping);
  throw std::runtime_error(std::string(mapping.status().message()));
}

DirectBuffers::DirectBuffers(const xrt::device& device, const Buffers& contents,
                             Memory memory) {
  for (const auto& [index, bytes] : contents) {
    xrt::bo& object = objects_[index];
    if (memory == Memory::kMemfd) {
      const Mapping& mapping = mappings_[index] = MapNewMemfd(bytes.size());
      object = xrt::ext::bo(device, mapping.bytes().data(), bytes.size());
      std::memcpy(mapping.bytes().data(), bytes.data(), bytes.size());
    } else {
      object = xrt::ext::bo(device, bytes.size());
      object.write(bytes.data());
    }
    object.sync(XCL_BO_SYNC_BO_TO_DEVICE);
  }
}

Buffers DirectBuffers::Read() {
  Buffers contents;
  for (auto& [index, object] : objects_) {
    object.sync(XCL_BO_SYNC_BO_FROM_DEVICE);
    contents[index].assign(mappings_.empty() ? object.map<const char*>()
                                             : mappings_[index].view().data(),
                           object.size());
  }
  return contents;
}

DirectJob::DirectJob(const xrt::device& device, const xrt::hw_context& context,
                     const Workload& work, const DirectBuffers& buffers,
                     bool other_unit) {
  const xrt::kernel kernel = LoadKernel(context, work);
  run_ = xrt::run(kernel);
  const auto form = work.instructions ? work.instructions->form
                                      : formats::InstructionForm::kElf;
  const auto [opcode, unit] = formats::DefaultConvention(work.kernel, form);
  const bool words = (unit == CountUnit::kWords) != other_unit;
  for (const formats::Argument& argument : work.kernel.arguments) {
    const auto index = static_cast<int>(argument.index);
    const auto buffer = buffers.objects().find(argument.buffer);
    if (argument.role == Role::kBuffer) {
      if (buffer == buffers.objects().end()) continue;
      if (argument.is_pointer) {
        run_.set_arg(index, buffer->second);
      } else {
        run_.set_arg(index, uint64_t{buffer->second.address() +
                                     formats::AddressShift(opcode)});
      }
    } else if (argument.role == Role::kOpcode) {
      run_.set_arg(index, uint64_t{opcode});
    } else if (!work.instructions || form == formats::InstructionForm::kElf) {
      run_.set_arg(index, uint64_t{0});
    } else if (argument.role == Role::kInstructionCount) {
      run_.set_arg(index, formats::InstructionCount(
                              *work.instructions,
                              words ? CountUnit::kWords : CountUnit::kBytes));
    } else {
      const std::string& code = work.instructions->binary;
      instructions_ = xrt::bo(device, code.size(), xrt::bo::flags::cacheable,
                              kernel.group_id(index));
      instructions_.write(code.data());
      instructions_.sync(XCL_BO_SYNC_BO_TO_DEVICE);
      run_.set_arg(index, instructions_);
    }
  }
}

void DirectJob::Finish() {
  run_.wait();
  const ert_cmd_state state = run_.state();
  if (state == ERT_CMD_STATE_COMPLETED) return;
  throw std::runtime_error(
      state == ERT_CMD_STATE_TIMEOUT
          ? "the run hung until the driver's watchdog ended it"
          : "the run ended in ERT state " + std::to_string(state));
}

}  // namespace npud::selftest
