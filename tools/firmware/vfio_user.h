// Presents the NPU to QEMU over the vfio-user protocol.

#ifndef NPUD_TOOLS_FIRMWARE_VFIO_USER_H_
#define NPUD_TOOLS_FIRMWARE_VFIO_USER_H_

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "common/os/shared_memory.h"
#include "common/os/unique_fd.h"
#include "tools/firmware/npu.h"

namespace npud::firmware {

class VfioUserServer {
 public:
  // `sram` is the memfd behind the NPU's SRAM. `npu` must outlive the server.
  VfioUserServer(UniqueFd connection, Npu& npu, int sram)
      : connection_(std::move(connection)), npu_(npu), sram_(sram) {}

  // Serves one message, or returns at `deadline` if none has come. Fails with
  // kUnavailable once QEMU has gone.
  absl::Status ServeOne(std::chrono::steady_clock::time_point deadline);

 private:
  struct Reply {
    std::string body;
    int fd = -1;
    uint32_t error = 0;
  };

  Reply Handle(uint16_t command, std::string_view body,
               std::vector<UniqueFd>& fds);
  Reply MapRam(const std::vector<UniqueFd>& fds);
  Reply DescribeRegion(uint32_t index) const;
  Reply SetInterrupts(std::string_view body, std::vector<UniqueFd>& fds);
  Reply Access(std::string_view body, bool write);

  const UniqueFd connection_;
  Npu& npu_;
  const int sram_;
  Mapping ram_;
};

}  // namespace npud::firmware

#endif  // NPUD_TOOLS_FIRMWARE_VFIO_USER_H_
