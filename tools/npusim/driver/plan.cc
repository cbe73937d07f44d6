#include "tools/npusim/driver/plan.h"

#include <algorithm>
#include <array>
#include <cerrno>
#include <utility>

#include "tools/npusim/driver/pages.h"
#include "tools/npusim/model/schedule.h"

namespace npud::sim {
namespace {

Nanos DmaTime(const Command& command, const Settings& settings) {
  const auto time = [](uint64_t bytes, int64_t mbps) -> Nanos {
    return mbps == 0 ? 0 : bytes * 1000 / mbps;
  };
  std::array<std::array<uint64_t, 16>, 2> by_channel{};
  std::array<uint64_t, 2> by_direction{};
  Nanos longest = 0;
  for (const Transfer& transfer : command.transfers) {
    const uint32_t channel = transfer.shim.column * 2 + transfer.shim.channel;
    longest = std::max(
        {longest,
         time(by_channel[transfer.writes()][channel % 16] += transfer.bytes(),
              settings.channel_mbps),
         time(by_direction[transfer.writes()] += transfer.bytes(),
              settings.dma_mbps)});
  }
  return longest;
}

// A pin keeps a page, but not the entry in the page table that the device uses.
bool MeetsReclaimedPage(const Device& device, const Command& command) {
  return device.settings.reclaim && !device.identity.family().refaults &&
         std::ranges::any_of(command.transfers, [](const Transfer& transfer) {
           return transfer.window.user_pointer &&
                  !PageIsLocked(transfer.window.address);
         });
}

}  // namespace

Plan Schedule(Device& device, Context& context,
              std::span<const Command> commands, const Outlook& outlook) {
  using End = Course::End;
  Settings& settings = device.settings;
  Plan plan = {.outlook = outlook};
  if (context.poisoned) {
    plan.reply.error = ENOENT;
  } else if (settings.wedged || settings.failing_submits.Strikes()) {
    plan.reply.error = EIO;
  } else if (!context.in_firmware) {
    plan.reply = ConnectContext(device, context);
  }
  if (plan.reply.error != 0) return plan;
  if (commands.empty()) {
    ++context.dropped;
    return plan;
  }

  TakeColumns(device, context);
  Tiles& tiles = plan.outlook.tiles;
  if (std::exchange(plan.outlook.epoch, context.epoch) != context.epoch)
    tiles.Lose();
  Work work = {.delay = settings.late_runs.Strikes() ? settings.late : 0,
               .not_before = plan.reply.returns_at};
  for (const Command& command : commands) {
    const bool first = plan.courses.empty();
    // The commands of a chain share one trip through the mailbox.
    work.cost +=
        settings.dispatch / (first ? 1 : 4) + DmaTime(command, settings);
    Course& course = plan.courses.emplace_back(tiles.Start(command));
    if (course.end == End::kFails || settings.failing_runs.Strikes() ||
        (settings.runlist_bug && !first) ||
        MeetsReclaimedPage(device, command)) {
      course.end = End::kFails;
    } else if (course.end == End::kCompletes &&
               settings.hanging_runs.Strikes()) {
      course.end = End::kHangs;
    }
    if (course.end != End::kCompletes) break;
  }
  if (!plan.courses.back().answers()) work.cost = kForever;
  work.commands = plan.courses.size();
  plan.sequence = Submit(device, context, work);
  return plan;
}

}  // namespace npud::sim
