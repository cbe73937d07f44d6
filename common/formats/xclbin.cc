#include "common/formats/xclbin.h"

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "absl/strings/match.h"
#include "common/base/status_macros.h"
#include "common/base/text.h"
#include "common/formats/artifact_limits.h"
#include "common/formats/message.h"
#include "common/formats/xclbin_partition.h"
#include "common/formats/xclbin_xml.h"

namespace npud::formats {
namespace {

// The driver refuses a context with more, with the errno of a full device.
constexpr size_t kMaxComputeUnits = 32;

// In every family the instructions are a pointer that an integer follows. The
// name only settles which, if there are several.
std::optional<size_t> FindInstructions(const std::vector<Argument>& arguments) {
  std::optional<size_t> first;
  for (size_t i = 0; i + 1 < arguments.size(); ++i) {
    if (!arguments[i].is_pointer || arguments[i + 1].is_pointer) continue;
    if (absl::StartsWithIgnoreCase(arguments[i].name, "inst")) return i;
    if (!first) first = i;
  }
  return first;
}

void AssignRoles(size_t instructions, Kernel& kernel) {
  for (Argument& argument : kernel.arguments) {
    if (argument.index == instructions) {
      argument.role = Role::kInstructions;
    } else if (argument.index == instructions + 1) {
      argument.role = Role::kInstructionCount;
    } else if (argument.index == 0 && !argument.is_pointer) {
      argument.role = Role::kOpcode;
    } else {
      argument.buffer = kernel.buffer_count++;
    }
  }
}

struct Instance {
  uint32_t unit = 0;
  std::string_view name;
};

std::vector<Instance> InstancesOf(const DeclaredKernel& kernel,
                                  const XclbinSections& sections) {
  std::vector<Instance> instances;
  const std::string prefix = kernel.name + ":";
  for (uint32_t unit = 0; unit < sections.units.size(); ++unit) {
    if (sections.units[unit].starts_with(prefix)) {
      instances.push_back({unit, sections.units[unit].substr(prefix.size())});
    }
  }
  return instances;
}

// Empty if the kernel can run on an NPU.
std::string_view WhyNotNpu(const DeclaredKernel& kernel, size_t instances,
                           const Partition& partition) {
  if (!kernel.id) return "has no dpu_kernel_id";
  if (instances == 0) return "has no compute unit in IP_LAYOUT";
  if (!partition.kernel_ids.contains(*kernel.id)) return "has no PDI";
  if (!FindInstructions(kernel.arguments)) return "takes no instructions";
  return "";
}

Kernel MakeNpuKernel(const DeclaredKernel& declared, const Instance& instance,
                     const XclbinSections& sections) {
  Kernel kernel = {.name = declared.name,
                   .instance = std::string(instance.name),
                   .is_npu = true,
                   .defect = declared.defect,
                   .arguments = declared.arguments};
  AssignRoles(*FindInstructions(kernel.arguments), kernel);
  if (kernel.buffer_count > kMaxBuffers) {
    kernel.defect.Update(Refuse("kernel ", Quoted(kernel.name), " declares ",
                                kernel.buffer_count, " buffers; the limit is ",
                                kMaxBuffers));
    // Each instance would keep a copy of them all.
    kernel.arguments = std::vector<Argument>();
    kernel.buffer_count = 0;
  }
  for (Argument& argument : kernel.arguments) {
    argument.lacks_bank =
        argument.is_pointer &&
        !sections.connected.contains({instance.unit, argument.index});
  }
  return kernel;
}

}  // namespace

absl::StatusOr<Design> ParseXclbin(const XclbinSections& sections) {
  NPUD_ASSIGN_OR_RETURN(const Partition partition,
                        ReadPartition(sections.partition));
  NPUD_ASSIGN_OR_RETURN(const std::vector<DeclaredKernel> declared,
                        ReadKernelXml(sections.xml));
  Design design = {.columns = partition.columns,
                   .likely_generation = partition.likely_generation};
  std::set<std::string_view> names;
  size_t units = 0;
  std::string obstacle = "it declares no kernel at all";
  for (const DeclaredKernel& kernel : declared) {
    // XRT only ever finds the first of a name.
    if (!names.insert(kernel.name).second) continue;
    const std::vector<Instance> instances = InstancesOf(kernel, sections);
    if (const std::string_view why =
            WhyNotNpu(kernel, instances.size(), partition);
        !why.empty()) {
      obstacle = Cat(Quoted(kernel.name), " ", why);
      design.kernels.push_back(
          {.name = kernel.name, .arguments = kernel.arguments});
      continue;
    }
    if ((units += instances.size()) > kMaxComputeUnits) {
      return Refuse("the xclbin has more than ", kMaxComputeUnits,
                    " NPU kernels, the driver's limit; split it");
    }
    for (const Instance& instance : instances) {
      Kernel& made = design.kernels.emplace_back(
          MakeNpuKernel(kernel, instance, sections));
      if (instances.size() == 1) continue;
      made.defect.Update(CheckKernelName(instance.name));
      made.name += Cat(":{", instance.name, "}");
    }
  }
  if (units == 0) {
    return Refuse("the xclbin has no NPU kernel: ", obstacle,
                  "; build the design for npu1 or npu2");
  }
  return design;
}

}  // namespace npud::formats
