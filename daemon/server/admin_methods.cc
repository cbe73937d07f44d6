#include "daemon/server/methods.h"
#include "daemon/server/unary_call.h"

namespace npud {
namespace {

using Admin = v1::Admin::AsyncService;
using Service = v1::Npud::AsyncService;

Caller CallerOf(const Session& session) {
  return {session.owner(), session.CheckAdministrator().ok()};
}

void ServeViews(CallEnvironment& calls, Admin& admin,
                const RpcServer::Parts& parts) {
  UnaryCall<v1::StatusRequest, v1::DaemonStatus>::Serve(
      calls, calls.service,
      {&Service::RequestGetStatus,
       [&parts](const auto& call, Session& session) {
         const auto answer = [&parts, reply = call->Replier(),
                              uid = session.uid()] {
           reply(parts.reporter.Status(uid));
         };
         call->request().cached() ? answer() : parts.monitor.Recount(answer);
       },
       /*needs_device=*/false});
  UnaryCall<v1::ReadEventsRequest, v1::ReadEventsResponse, Admin>::Serve(
      calls, admin,
      {&Admin::RequestReadEvents,
       [&parts](const auto& call, Session& session) {
         call->KeepUntilEnd(parts.events.Read(
             call->request(), CallerOf(session), call->Replier()));
       },
       /*needs_device=*/false});
  UnaryCall<v1::MetricsRequest, v1::MetricsResponse, Admin>::Serve(
      calls, admin,
      {&Admin::RequestGetMetrics,
       [&parts](const auto& call, Session&) {
         v1::MetricsResponse response;
         response.set_text(parts.reporter.RenderMetrics());
         call->Reply(response);
       },
       /*needs_device=*/false});
}

void ServeInterventions(CallEnvironment& calls, Admin& admin,
                        const RpcServer::Parts& parts) {
  UnaryCall<v1::CancelRequest, v1::CancelResponse, Admin>::Serve(
      calls, admin,
      {&Admin::RequestCancel,
       [&parts](const auto& call, Session& session) {
         call->Reply(
             parts.interventions.Cancel(call->request(), CallerOf(session)));
       },
       /*needs_device=*/false});
  UnaryCall<v1::EvictContextsRequest, v1::EvictContextsResponse, Admin>::Serve(
      calls, admin,
      {&Admin::RequestEvictContexts,
       [&parts](const auto& call, Session& session) {
         call->Reply(
             parts.interventions.Evict(call->request(), CallerOf(session)));
       },
       /*needs_device=*/false});
  UnaryCall<v1::DrainRequest, v1::DrainResponse>::Serve(
      calls, calls.service,
      {&Service::RequestDrain, [&parts](const auto& call, Session& session) {
         const absl::Status allowed = session.CheckAdministrator();
         if (!allowed.ok()) return call->Reply(allowed);
         parts.interventions.Record(CallerOf(session), "drain");
         parts.monitor.Drain(
             [&parts, reply = call->Replier()](const auto& result) {
               parts.reporter.RecordChanges();
               reply(result);
             });
       }});
  UnaryCall<v1::ResumeRequest, v1::ResumeResponse>::Serve(
      calls, calls.service,
      {&Service::RequestResume, [&parts](const auto& call, Session& session) {
         const absl::Status allowed = session.CheckAdministrator();
         if (!allowed.ok()) return call->Reply(allowed);
         parts.interventions.Record(CallerOf(session), "resume");
         parts.monitor.Resume();
         call->Reply(v1::ResumeResponse());
       }});
}

}  // namespace

void ServeAdminMethods(CallEnvironment& calls, Admin& admin,
                       const RpcServer::Parts& parts) {
  ServeViews(calls, admin, parts);
  ServeInterventions(calls, admin, parts);
}

}  // namespace npud
