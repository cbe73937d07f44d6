#include "client/cpp/messages.h"

#include <chrono>

#include "common/base/power_modes.h"
#include "common/base/text.h"

namespace npud::client {
namespace {

using std::chrono::milliseconds;
using std::chrono::nanoseconds;

// The public enums list the wire's values in the wire's order.
static_assert(static_cast<int>(Access::kScratchpad) == v1::ACCESS_SCRATCHPAD);
static_assert(static_cast<int>(Blame::kPossible) == v1::BLAME_POSSIBLE);
static_assert(static_cast<int>(CountUnit::kBytes) == v1::COUNT_UNIT_BYTES);
static_assert(static_cast<int>(RunState::kLost) == v1::RUN_STATE_LOST);
static_assert(static_cast<int>(ContextUse::kReloaded) ==
              v1::CONTEXT_USE_RELOADED);

static_assert(static_cast<int>(RingEnd::Fate::kCompleted) ==
              v1::ENTRY_FATE_COMPLETED);

std::optional<ContextHealth> HealthFrom(const v1::JobResult& result) {
  if (!result.has_health()) return std::nullopt;
  const v1::ContextHealth& health = result.health();
  return ContextHealth{.instruction_index = health.instruction_index(),
                       .context_pc = health.context_pc(),
                       .fatal_error_type = health.fatal_error_type(),
                       .exception_type = health.exception_type(),
                       .exception_pc = health.exception_pc(),
                       .module = health.module()};
}

DaemonStatus::Owner OwnerFrom(const v1::Owner& owner) {
  return {.uid = owner.uid(),
          .pid = owner.pid(),
          .label = owner.label(),
          .share_group = owner.share_group()};
}

PowerMode PowerModeFrom(const std::string& name) {
  const std::optional<uint8_t> mode = PowerModeNamed(name);
  return mode ? static_cast<PowerMode>(*mode + 1) : PowerMode::kUnknown;
}

}  // namespace

v1::KernelSpec ToProto(const KernelOptions& options) {
  v1::KernelSpec spec;
  spec.set_name(Printable(options.name));
  if (options.opcode) spec.set_opcode(*options.opcode);
  spec.set_count_unit(static_cast<v1::CountUnit>(options.count_unit));
  spec.set_pinned(options.pinned);
  spec.set_raw_instructions(options.dpu_sequence);
  spec.set_skip_preflight(!options.preflight);
  return spec;
}

KernelInfo FromProto(const v1::LoadKernelResponse& response) {
  KernelInfo info = {
      .name = response.name(),
      .buffer_count = response.buffer_count(),
      .warnings = {response.warnings().begin(), response.warnings().end()},
      .scratchpad_bytes = response.scratchpad_bytes()};
  for (const v1::BufferUse& use : response.buffers()) {
    info.buffers.push_back({.index = use.index(),
                            .access = static_cast<Access>(use.access()),
                            .bytes = use.bytes()});
  }
  return info;
}

RunResult FromProto(const v1::JobResult& result) {
  const v1::Timing& timing = result.timing();
  return {.state = static_cast<RunState>(result.state()),
          .detail = result.detail(),
          .context = static_cast<ContextUse>(result.context()),
          .timing = {.queue = nanoseconds(timing.queue_ns()),
                     .load = nanoseconds(timing.load_ns()),
                     .sync = nanoseconds(timing.sync_ns()),
                     .npu = nanoseconds(timing.npu_ns())},
          .simulated = result.simulated(),
          .warnings = {result.warnings().begin(), result.warnings().end()},
          .blame = static_cast<Blame>(result.blame()),
          .driver_errno = result.driver_errno(),
          .health = HealthFrom(result),
          .job_id = result.job(),
          .state_kept = result.state_kept(),
          .power_mode = PowerModeFrom(result.power_mode())};
}

Placement PlacementOf(const v1::JobResult& result) {
  return {.contexts = {result.contexts().begin(), result.contexts().end()},
          .configuration = result.configuration(),
          .era = result.era(),
          .route = result.route(),
          .route_table = result.route_table(),
          .ring_contexts = {result.ring_contexts().begin(),
                            result.ring_contexts().end()}};
}

RingEnd FromProto(const v1::RingClosed& closed) {
  RingEnd end = {closed.ring(), FromProto(closed.failure()),
                 closed.not_started()};
  for (const int fate : closed.fates())
    end.fates.push_back(static_cast<RingEnd::Fate>(fate));
  return end;
}

DeviceInfo FromProto(const v1::Device& device) {
  return {.generation = device.generation(),
          .simulated = device.simulated(),
          .name = device.name(),
          .pci_address = device.pci_address(),
          .columns = device.columns(),
          .state = device.state(),
          .diagnosis = device.diagnosis(),
          .copies_buffers = device.copies_buffers(),
          .power_mode = PowerModeFrom(device.power_mode())};
}

DaemonStatus FromProto(const v1::DaemonStatus& status) {
  const v1::Counters& counters = status.counters();
  DaemonStatus result = {
      .pid = status.pid(),
      .device = FromProto(status.device()),
      .budget = {.limit = status.budget().limit(),
                 .used = status.budget().used(),
                 .device_limit = status.budget().device_limit(),
                 .max_tenants = status.budget().max_tenants(),
                 .outsiders = status.budget().outsiders(),
                 .lost = status.budget().lost(),
                 .available = status.budget().available()},
      .store = {.artifacts = status.store().artifacts(),
                .bytes = status.store().bytes(),
                .limit_bytes = status.store().limit_bytes()},
      .counters = {.jobs_completed = counters.jobs_completed(),
                   .jobs_failed = counters.jobs_failed(),
                   .contexts_created = counters.contexts_created(),
                   .contexts_evicted = counters.contexts_evicted(),
                   .artifacts_received = counters.artifacts_received()},
      .connections = status.connections(),
      .version = {.release = status.version().release(),
                  .api_level = status.version().api_level(),
                  .oldest_api_level = status.version().oldest_api_level()}};
  for (const v1::Context& context : status.contexts()) {
    result.contexts.push_back({.id = context.id(),
                               .kind = context.kind(),
                               .state = context.state(),
                               .owner = OwnerFrom(context.owner()),
                               .design = context.design(),
                               .columns = context.columns(),
                               .holder_pid = context.holder_pid(),
                               .age = milliseconds(context.age_ms())});
  }
  for (const v1::Waiter& waiter : status.queue()) {
    result.queue.push_back({.kind = waiter.kind(),
                            .owner = OwnerFrom(waiter.owner()),
                            .waiting_for = waiter.waiting_for(),
                            .waited = milliseconds(waiter.waited_ms()),
                            .timeout = milliseconds(waiter.timeout_ms()),
                            .id = waiter.id()});
  }
  for (const v1::Reservation& reservation : status.reservations()) {
    result.reservations.push_back({.owner = OwnerFrom(reservation.owner()),
                                   .contexts = reservation.contexts(),
                                   .exclusive = reservation.exclusive()});
  }
  return result;
}

}  // namespace npud::client
