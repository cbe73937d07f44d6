#include "daemon/rpc/methods.h"

#include <memory>
#include <utility>

#include "common/version/exchange.h"
#include "daemon/rpc/submit_call.h"

namespace npud::daemon {
namespace {

using grpc::health::v1::Health;
using grpc::health::v1::HealthCheckRequest;
using grpc::health::v1::HealthCheckResponse;
using Parts = const RpcServer::Parts*;

// Whether a call waits while npud first opens the device.
constexpr bool kOnceOpen = true;
constexpr bool kAtOnce = false;

template <typename Response>
absl::StatusOr<Response> Ok(Response response = {}) {
  return response;
}

void ServeJobs(CallEnvironment& calls, Parts parts) {
  SubmitCall::Serve(calls);
  UnaryCall::Serve<v1::HelloRequest>(
      calls, calls.npud, "Hello", kOnceOpen,
      [parts](UnaryCall& call, Session& session, const auto& request) {
        absl::Status status =
            CheckVersions(request.message->version(), OwnVersion());
        if (status.ok()) status = session.Hello(*request.message);
        if (!status.ok()) return call.Reply(status);
        v1::HelloResponse response;
        *response.mutable_device() = parts->reporter.DescribeDevice();
        *response.mutable_version() = OwnVersion();
        response.set_buffer_token(call.buffer_token());
        call.Reply(Ok(std::move(response)));
      });
  UnaryCall::Serve<v1::KernelSpec>(
      calls, calls.npud, "LoadKernel", kOnceOpen,
      [](UnaryCall& call, Session& session, const auto& request) {
        call.Reply(session.LoadKernel(*request.message, request.uploads));
      });
  UnaryCall::Serve<v1::Job>(
      calls, calls.npud, "Run", kOnceOpen,
      [](UnaryCall& call, Session& session, const auto& request) {
        const auto done =
            [reply = call.Replier()](absl::StatusOr<JobAnswer> answer) {
              if (!answer.ok()) return reply(answer.status());
              const auto result =
                  std::make_shared<v1::JobResult>(std::move(answer->result));
              reply(Outgoing{result, result.get(), std::move(answer->outputs)});
            };
        const absl::StatusOr<JobId> id =
            session.Submit(request.message, request.uploads, done);
        if (!id.ok()) return call.Reply(id.status());
        call.OnCancel([id = *id](Session& own) { own.Cancel(id); });
      });
  UnaryCall::Serve<v1::EvictRequest>(
      calls, calls.npud, "Evict", kOnceOpen,
      [](UnaryCall& call, Session& session, const auto& request) {
        session.Evict(
            request.message->kernel(),
            [reply = call.Replier()](const absl::StatusOr<bool>& evicted) {
              if (!evicted.ok()) return reply(evicted.status());
              v1::EvictResponse response;
              response.set_evicted(*evicted);
              reply(Ok(response));
            });
      });
  UnaryCall::Serve<v1::ReleaseRequest>(
      calls, calls.npud, "Release", kOnceOpen,
      [](UnaryCall& call, Session& session, const auto& request) {
        session.Release(*request.message);
        call.Reply(Ok<v1::ReleaseResponse>());
      });
}

void ServeViews(CallEnvironment& calls, Parts parts) {
  UnaryCall::Serve<v1::StatusRequest>(
      calls, calls.npud, "GetStatus", kAtOnce,
      [parts](UnaryCall& call, Session& session, const auto& request) {
        const auto answer = [parts, reply = call.Replier(),
                             viewer = session.viewer()] {
          reply(Ok(parts->reporter.Status(viewer)));
        };
        request.message->cached() ? answer() : parts->monitor.Recount(answer);
      });
  UnaryCall::Serve<v1::ReadEventsRequest>(
      calls, calls.admin, "ReadEvents", kAtOnce,
      [parts](UnaryCall& call, Session& session, const auto& request) {
        call.KeepUntilEnd(parts->history.Read(
            *request.message, session.viewer(), call.Replier()));
      });
  UnaryCall::Serve<v1::ReportRequest>(
      calls, calls.admin, "GetReport", kAtOnce,
      [parts](UnaryCall& call, Session& session, const auto& request) {
        call.KeepUntilEnd(parts->history.Report(
            *request.message, session.viewer(), call.Replier()));
      });
  UnaryCall::Serve<v1::MetricsRequest>(
      calls, calls.admin, "GetMetrics", kAtOnce,
      [parts](UnaryCall& call, Session&, const auto&) {
        v1::MetricsResponse response;
        response.set_text(parts->reporter.RenderMetrics());
        call.Reply(Ok(std::move(response)));
      });
}

void ServeInterventions(CallEnvironment& calls, Parts parts) {
  UnaryCall::Serve<v1::CancelRequest>(
      calls, calls.admin, "Cancel", kAtOnce,
      [parts](UnaryCall& call, Session& session, const auto& request) {
        call.Reply(
            parts->interventions.Cancel(*request.message, session.viewer()));
      });
  UnaryCall::Serve<v1::KillRequest>(
      calls, calls.admin, "Kill", kAtOnce,
      [parts](UnaryCall& call, Session& session, const auto& request) {
        call.Reply(
            parts->interventions.Kill(*request.message, session.viewer()));
      });
  UnaryCall::Serve<v1::AuditRequest>(
      calls, calls.admin, "Audit", kOnceOpen,
      [parts](UnaryCall& call, Session&, const auto&) {
        parts->monitor.Audit(
            [reply = call.Replier()](v1::AuditResponse response) {
              reply(Ok(std::move(response)));
            });
      });
  UnaryCall::Serve<v1::EvictContextsRequest>(
      calls, calls.admin, "EvictContexts", kAtOnce,
      [parts](UnaryCall& call, Session& session, const auto& request) {
        call.Reply(
            parts->interventions.Evict(*request.message, session.viewer()));
      });
  UnaryCall::Serve<v1::DrainRequest>(
      calls, calls.npud, "Drain", kOnceOpen,
      [parts](UnaryCall& call, Session& session, const auto&) {
        const absl::Status allowed =
            parts->interventions.Administer(session.viewer(), "drain");
        allowed.ok() ? parts->monitor.Drain(call.Replier())
                     : call.Reply(allowed);
      });
  UnaryCall::Serve<v1::ResumeRequest>(
      calls, calls.npud, "Resume", kOnceOpen,
      [parts](UnaryCall& call, Session& session, const auto&) {
        const absl::Status allowed =
            parts->interventions.Administer(session.viewer(), "resume");
        if (!allowed.ok()) return call.Reply(allowed);
        parts->monitor.Resume();
        call.Reply(Ok<v1::ResumeResponse>());
      });
}

// gRPC's own health service uses the callback API, which starts polling
// threads. They take turns at reading every socket, so each job would pay for a
// hand-over to npud's thread.
HealthCheckResponse HealthOf(const HealthCheckRequest& untrusted,
                             const CallEnvironment& calls) {
  HealthCheckResponse response;
  response.set_status(calls.open ? HealthCheckResponse::SERVING
                                 : HealthCheckResponse::NOT_SERVING);
  if (!untrusted.service().empty() &&
      untrusted.service() != v1::Npud::service_full_name())
    response.set_status(HealthCheckResponse::SERVICE_UNKNOWN);
  return response;
}

// Sends the status and each change of it, until the client leaves.
class WatchCall : public Call {
 public:
  using Call::Call;

  static void Serve(CallEnvironment& environment) {
    const auto call = std::make_shared<WatchCall>(environment);
    call->Await([&](void* tag) {
      auto* queue = environment.queue.get();
      environment.health.RequestAsyncServerStreaming(
          RawService<Health>::IndexOf("Watch"), &call->context_, &call->bytes_,
          &call->writer_, queue, queue, tag);
    });
  }

 private:
  void OnStart() override {
    Receive<HealthCheckRequest>(
        bytes_, [this, self = shared_from_this()](auto& request) {
          request_ = request.message;
          Report();
          environment_.WhenOpen([this, self] { Report(); });
        });
    Serve(environment_);
  }
  void OnEnd() override {}

  void Report() {
    const HealthCheckResponse now = HealthOf(*request_, environment_);
    if (ended_ || writing_ || environment_.closed ||
        now.status() == sent_.status())
      return;
    sent_ = now;
    writing_ = true;
    writer_.Write(sent_, Then([this](bool) {
                    writing_ = false;
                    Report();
                  }));
  }

  grpc::ByteBuffer bytes_;
  std::shared_ptr<const HealthCheckRequest> request_;
  HealthCheckResponse sent_;
  grpc::ServerAsyncWriter<HealthCheckResponse> writer_{&context_};
  bool writing_ = false;
};

void ServeHealth(CallEnvironment& calls) {
  WatchCall::Serve(calls);
  UnaryCall::Serve<HealthCheckRequest>(
      calls, calls.health, "Check", kAtOnce,
      [&calls](UnaryCall& call, Session&, const auto& request) {
        const HealthCheckResponse response = HealthOf(*request.message, calls);
        if (response.status() != HealthCheckResponse::SERVICE_UNKNOWN)
          return call.Reply(Ok(response));
        call.Reply(absl::NotFoundError(
            "no such service; ask about npud.v1.Npud, or name none"));
      });
}

}  // namespace

void ServeMethods(CallEnvironment& calls, const RpcServer::Parts* parts) {
  ServeJobs(calls, parts);
  ServeViews(calls, parts);
  ServeInterventions(calls, parts);
  ServeHealth(calls);
}

}  // namespace npud::daemon
