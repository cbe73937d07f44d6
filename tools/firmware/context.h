// The firmware's side of one hardware context: it reads the driver's commands,
// and runs them on its process's memory.

#ifndef NPUD_TOOLS_FIRMWARE_CONTEXT_H_
#define NPUD_TOOLS_FIRMWARE_CONTEXT_H_

#include <cstdint>
#include <list>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "tools/firmware/controls.h"
#include "tools/firmware/iommu.h"
#include "tools/firmware/mailbox.h"
#include "tools/npusim/array/command.h"
#include "tools/npusim/array/tiles.h"

namespace npud::firmware {

// What the driver sent for one submission: a command, or a chain of them.
struct Job {
  Message request;
  // Up to the first that does not complete.
  std::vector<std::pair<sim::Command, sim::Course>> commands;
  bool late = false;

  bool answers() const {
    return commands.empty() || commands.back().second.answers();
  }
};

class Context : private sim::Memory {
 public:
  // `iommu` and `hardware` must outlive it.
  Context(Hardware& hardware, const Iommu& iommu, uint32_t id, uint32_t pasid,
          uint32_t first_column);

  Mailbox& mailbox() { return mailbox_; }
  uint32_t first_column() const { return first_column_; }
  // Which command of its chain is running, for a health report.
  uint32_t running_index() const { return running_index_; }

  // The heap comes in pieces of 64 MiB, each at an address of its own.
  void AddToHeap(uint64_t address) { heap_.push_back(address); }

  // Answers what needs no array, and returns the next request that does.
  std::optional<Message> NextRequest();

  void LoseTiles() { tiles_.Lose(); }
  // Reads a job when its turn has come. `controls` may make it fail, hang or be
  // late.
  Job Start(Message request, Controls& controls);
  // Moves its data, and answers unless it hangs.
  void Finish(const Job& job);

 private:
  std::string_view Heap(uint64_t address, uint64_t most) const override;
  std::string_view Pdi(uint64_t address) const override;
  sim::Window Resolve(uint64_t address) const override { return {address}; }

  char* Translate(uint64_t address, bool write) const;
  std::vector<sim::Order> ReadOrders(const Message& request) const;

  const Generation generation_;
  const Iommu& iommu_;
  const uint32_t pasid_;
  const uint32_t first_column_;
  Mailbox mailbox_;
  std::vector<uint64_t> heap_;
  std::vector<sim::Design> units_;
  sim::Tiles tiles_;
  std::vector<uint32_t> tile_memory_;
  uint32_t running_index_ = 0;
  // What Heap() has returned since the job began.
  mutable std::list<std::string> fetched_;
};

}  // namespace npud::firmware

#endif  // NPUD_TOOLS_FIRMWARE_CONTEXT_H_
