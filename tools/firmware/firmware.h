// What runs on the NPU's controller: the management mailbox, the contexts, and
// the order in which they get the array.
//
// None of it is AMD's. The messages are the driver's; the limit on contexts,
// the status codes and the order of service are assumptions.

#ifndef NPUD_TOOLS_FIRMWARE_FIRMWARE_H_
#define NPUD_TOOLS_FIRMWARE_FIRMWARE_H_

#include <chrono>
#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "tools/firmware/context.h"
#include "tools/firmware/controls.h"
#include "tools/firmware/iommu.h"
#include "tools/firmware/mailbox.h"

namespace npud::firmware {

class Firmware {
 public:
  using Clock = std::chrono::steady_clock;

  // Starts with no context, and tells the driver so. All must outlive it.
  Firmware(Hardware& hardware, const Iommu& iommu, Controls& controls);
  ~Firmware() { controls_.contexts_live = 0; }

  // The driver has sent something to this mailbox.
  void OnDoorbell(uint32_t mailbox);

  // Runs what is due, and says when to call again.
  Clock::time_point Advance();

 private:
  // Columns that run one job at a time, in the order of arrival.
  struct Partition {
    std::deque<std::pair<Context*, Message>> waiting;
    // The one that runs, or else ran last.
    Context* context = nullptr;
    std::optional<Job> running;
    Clock::time_point ends;
  };

  // The reply to a management message, if it has one.
  std::optional<std::string> Manage(const Message& request);
  std::string CreateContext(std::string_view body);
  std::string DestroyContext(uint32_t id);
  std::string ReportHealth(std::string_view body);
  Context* Find(uint32_t id);

  void Advance(Partition& partition);

  Hardware& hardware_;
  const Iommu& iommu_;
  Controls& controls_;
  Mailbox management_;
  std::map<uint32_t, Context> contexts_;
  std::map<uint32_t, Partition> partitions_;  // By first column.
};

}  // namespace npud::firmware

#endif  // NPUD_TOOLS_FIRMWARE_FIRMWARE_H_
