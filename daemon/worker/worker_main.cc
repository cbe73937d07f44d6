#include "daemon/worker/worker_main.h"

#include <sys/prctl.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <functional>
#include <thread>
#include <utility>

#include "common/os/unix_socket.h"
#include "daemon/wire/wire.h"
#include "daemon/worker/contexts.h"
#include "daemon/worker/inspection.h"
#include "daemon/worker/instruction_cache.h"
#include "daemon/worker/memory.h"
#include "daemon/worker/npu.h"
#include "daemon/worker/plan.h"
#include "daemon/worker/ring_server.h"
#include "daemon/worker/runner.h"
#include "daemon/worker/sandbox.h"
#include "daemon/worker/stopwatch.h"
#include "daemon/worker/turnstile.h"

namespace npud::worker {
namespace {

// A worker always ends by _exit. The driver frees whatever it held, whereas
// XRT's destructors would abort on a run in flight.

void Send(int socket, const wire::FromWorker& message) {
  if (!SendPacket(socket, message.SerializeAsString()).ok()) _exit(0);
}

// Returns the descriptor that came with the message, if any.
UniqueFd Receive(int socket, wire::ToWorker& message) {
  auto packet = ReceivePacket(socket, wire::kMaxPacketBytes);
  if (!packet.ok() || !message.ParseFromString((*packet)->bytes)) _exit(0);
  return std::move((*packet)->fd);
}

[[noreturn]] void ServeContexts(const Npu& npu, Contexts& contexts) {
  wire::ToWorker request;
  wire::FromWorker reply;
  while (true) {
    const UniqueFd fd = Receive(wire::kContextSocket, request);
    if (request.has_prepare()) {
      *reply.mutable_prepared() = contexts.Prepare(request.prepare(), fd.get());
    } else if (request.has_create()) {
      *reply.mutable_created() = contexts.Create(request.create());
    } else if (request.has_inspect()) {
      *reply.mutable_inspection() =
          request.inspect() == wire::PROBE ? Probe(npu) : TakeCensus(npu);
    } else {
      contexts.Destroy(request.destroy());
      reply.set_destroyed(request.destroy());
    }
    Send(wire::kContextSocket, reply);
  }
}

[[noreturn]] void ServeRuns(const Npu& npu, Contexts& contexts,
                            InstructionCache& instructions) {
  Memory memory(npu);
  Turnstile turnstile;
  const Reporter report = std::bind_front(Send, wire::kRunSocket);
  RingServer rings(memory, turnstile, report);
  const auto make_plan = [&](wire::Run& run) {
    return Plan::Make(std::move(run), contexts, instructions, memory);
  };
  wire::ToWorker request;
  while (true) {
    const UniqueFd fd = Receive(wire::kRunSocket, request);
    if (request.has_run()) {
      const uint64_t job = request.run().job();
      Stopwatch stopwatch;
      auto plan = make_plan(*request.mutable_run());
      RunOnce(job, std::move(plan), stopwatch.Lap(), turnstile, report);
    } else if (request.has_route()) {
      wire::Route& route = *request.mutable_route();
      rings.AddRoute(route, make_plan(*route.mutable_run()));
    } else if (request.has_attach()) {
      memory.Attach(request.attach(), fd.get());
    } else {
      instructions.Forget(request.detach());
      memory.Detach(request.detach());
    }
  }
}

}  // namespace

void Main(const std::string& pci_address, uint32_t default_limit) {
  prctl(PR_SET_NAME, wire::kWorkerName);
  // If npud died before this call, the first Send ends the worker.
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  // It would have XRT emulate an FPGA in place of the device.
  unsetenv("XCL_EMULATION_MODE");

  wire::FromWorker report;
  wire::Opened& opened = *report.mutable_opened();
  const std::optional<Npu> npu = OpenNpu(pci_address, default_limit, opened);
  if (const absl::Status status =
          npu ? EnterSandbox(npu->fd) : absl::OkStatus();
      !status.ok()) {
    *opened.mutable_error() = wire::ToProto(status);
    opened.set_permanent(true);
  }
  Send(wire::kContextSocket, report);
  if (opened.has_error()) _exit(1);

  InstructionCache instructions(*npu);
  Contexts contexts(*npu, instructions);
  const std::thread context_thread([&] { ServeContexts(*npu, contexts); });
  ServeRuns(*npu, contexts, instructions);
}

}  // namespace npud::worker
