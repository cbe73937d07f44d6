// The stand-in firmware's command line. tests/driver shows how QEMU uses it.

#include <sys/socket.h>

#include <fstream>
#include <iostream>
#include <string>

#include "CLI/CLI.hpp"
#include "common/base/exit_code.h"
#include "common/base/status_macros.h"
#include "common/os/shared_memory.h"
#include "tools/firmware/npu.h"
#include "tools/firmware/vfio_user.h"

namespace npud::firmware {
namespace {

// With a path for the DMAR table, it stops as soon as it can write that.
absl::Status Serve(const Part& part, UniqueFd connection,
                   const std::string& dmar) {
  const uint32_t size = part.bar_sizes[kSramBar];
  NPUD_ASSIGN_OR_RETURN(const UniqueFd sram, CreateSharedMemory(size));
  NPUD_ASSIGN_OR_RETURN(
      const Mapping mapping,
      Mapping::Create(sram.get(), size, Mapping::Access::kReadWrite));
  Npu npu(part, mapping.bytes());
  VfioUserServer server(std::move(connection), npu, sram.get());
  while (true) {
    const absl::Status status = server.ServeOne(npu.Advance());
    if (absl::IsUnavailable(status) && dmar.empty()) return absl::OkStatus();
    NPUD_RETURN_IF_ERROR(status);
    if (const auto address = npu.config().iommu_address();
        address && !dmar.empty()) {
      const bool written =
          (std::ofstream(dmar) << DmarTable(*address) << std::flush).good();
      return written ? absl::OkStatus()
                     : absl::UnknownError("cannot write " + dmar);
    }
  }
}

int Main(int argc, char** argv) {
  std::string device;
  std::string dmar;
  int connection = -1;
  uint32_t protocol = 7;
  CLI::App app("Plays an NPU's firmware to Linux's amdxdna driver in QEMU.");
  app.add_option("--device", device)
      ->required()
      ->check(CLI::IsMember({"npu1", "npu2"}));
  app.add_option("--fd", connection, "A stream socket whose other end QEMU has")
      ->required();
  app.add_option("--protocol", protocol,
                 "For npu2: 7, or 6 for a driver that refuses that")
      ->check(CLI::IsMember({6, 7}));
  app.add_option(
      "--write-dmar", dmar,
      "Stop once the BIOS has placed the IOMMU, and write its ACPI table here");
  CLI11_PARSE(app, argc, argv);

  Part part = device == "npu1" ? kNpu1 : kNpu2;
  if (part.generation == Generation::kNpu2 && protocol == 6) {
    part.protocol_major = 6;
    part.protocol_minor = 12;
  }
  const absl::Status status = Serve(part, UniqueFd(connection), dmar);
  if (status.ok()) return kExitOk;
  std::cerr << "firmware: " << status.message() << "\n";
  return kExitJobFailed;
}

}  // namespace
}  // namespace npud::firmware

int main(int argc, char** argv) { return npud::firmware::Main(argc, argv); }
