#include "daemon/worker/worker_main.h"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <functional>
#include <thread>
#include <utility>

#include "common/os/shared_memory.h"
#include "common/os/unix_socket.h"
#include "daemon/worker/contexts.h"
#include "daemon/worker/inspection.h"
#include "daemon/worker/instruction_cache.h"
#include "daemon/worker/npu.h"
#include "daemon/worker/plan.h"
#include "daemon/worker/ring_server.h"
#include "daemon/worker/routes.h"
#include "daemon/worker/runner.h"
#include "daemon/worker/sandbox.h"
#include "daemon/worker/turnstile.h"
#include "daemon/worker/wire.h"

namespace npud::worker {
namespace {

// Has the thread in AwaitEnd finish the worker.
[[noreturn]] void GiveUp() {
  shutdown(wire::kContextSocket, SHUT_RDWR);
  while (true) pause();
}

// A run would outlive this process, and go on writing to its client's buffers.
// A worker ends by _exit, since XRT's destructors abort on a run that failed
// so.
[[noreturn]] void AwaitEnd(const Npu& npu, Turnstile& turnstile) {
  pollfd hang_up = {.fd = wire::kContextSocket, .events = POLLRDHUP};
  TEMP_FAILURE_RETRY(poll(&hang_up, 1, -1));
  turnstile.Halt();
  AbortContexts(npu);
  _exit(0);
}

void Send(int socket, const wire::FromWorker& message) {
  if (!SendPacket(socket, message.SerializeAsString()).ok()) GiveUp();
}

// Returns the descriptor that came with the message, if any.
UniqueFd Receive(int socket, wire::ToWorker& message) {
  auto packet = ReceivePacket(socket, wire::kMaxPacketBytes);
  if (!packet.ok() || !message.ParseFromString((*packet)->bytes)) GiveUp();
  return std::move((*packet)->fd);
}

[[noreturn]] void ServeContexts(const Npu& npu, Contexts& contexts,
                                Routes& routes) {
  wire::ToWorker request;
  wire::FromWorker reply;
  while (true) {
    const UniqueFd fd = Receive(wire::kContextSocket, request);
    if (request.has_prepare()) {
      *reply.mutable_prepared() = contexts.Prepare(request.prepare(), fd.get());
    } else if (request.has_create()) {
      *reply.mutable_created() = contexts.Create(request.create());
    } else if (request.has_inspect()) {
      *reply.mutable_inspection() = Inspect(npu, request.inspect());
    } else {
      routes.ForgetContext(request.destroy());
      contexts.Destroy(request.destroy());
      reply.set_destroyed(request.destroy());
    }
    Send(wire::kContextSocket, reply);
  }
}

[[noreturn]] void ServeRuns(const RunEnvironment& environment,
                            wire::Claim& claim) {
  OutsiderCheck outsider_check(environment.npu);
  wire::ToWorker request;
  while (true) {
    const UniqueFd fd = Receive(wire::kRunSocket, request);
    if (request.has_run()) {
      RunOnce(environment, request.run(), claim, outsider_check);
    } else if (request.has_route()) {
      environment.routes.Add(request.route());
      if (request.route().opens()) ServeRing(environment, request.route());
    } else if (request.has_attach()) {
      environment.planner.Attach(request.attach(), fd.get());
    } else {
      environment.routes.ForgetBlob(request.detach());
      environment.planner.Detach(request.detach());
    }
  }
}

}  // namespace

void Main(const std::string& pci_address, uint32_t default_limit) {
  prctl(PR_SET_NAME, wire::kWorkerName);
  // If npud died before this call, the worker ends once the device is open.
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  // It would have XRT emulate an FPGA in place of the device.
  unsetenv("XCL_EMULATION_MODE");
  // Unable to read sysfs in the sandbox, XRT would give each context a log
  // buffer that these NPUs lack, and the kernel would log an error.
  setenv("Debug.uc_log", "false", 1);
  const auto claim = Mapping::Create(wire::kLifeline, sizeof(wire::Claim),
                                     Mapping::Access::kReadWrite);
  if (!claim.ok()) _exit(1);
  close(wire::kLifeline);

  wire::FromWorker report;
  wire::Opened& opened = *report.mutable_opened();
  const std::optional<Npu> npu = OpenNpu(pci_address, default_limit, opened);
  // From here on it ends itself, which it cannot while it is stopped.
  prctl(PR_SET_PDEATHSIG, SIGCONT);
  if (const absl::Status status =
          npu ? EnterSandbox(npu->fd) : absl::OkStatus();
      !status.ok()) {
    *opened.mutable_error() = wire::ToProto(status);
    opened.set_permanent(true);
  }
  if (!SendPacket(wire::kContextSocket, report.SerializeAsString()).ok() ||
      opened.has_error())
    _exit(1);

  InstructionCache instructions(*npu);
  Routes routes;
  Contexts contexts(*npu, [&] {
    routes.DropPlans();
    instructions.Clear();
  });
  const std::thread context_thread(
      [&] { ServeContexts(*npu, contexts, routes); });
  Turnstile turnstile;
  const std::thread end_thread([&] { AwaitEnd(*npu, turnstile); });
  Planner planner(*npu, contexts, instructions);
  ServeRuns({*npu, planner, routes, turnstile,
             std::bind_front(Send, wire::kRunSocket)},
            *reinterpret_cast<wire::Claim*>(claim->bytes().data()));
}

}  // namespace npud::worker
