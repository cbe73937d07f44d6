#include "tools/npuctl/common/daemon_link.h"

#include <sys/socket.h>

#include <cstdint>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "client/cpp/channel.h"
#include "common/base/status_macros.h"
#include "common/os/stopping_file.h"
#include "common/os/unix_socket.h"
#include "common/rpc/channel.h"
#include "common/version/exchange.h"
#include "proto/admin.grpc.pb.h"
#include "proto/npud.grpc.pb.h"
#include "tools/npuctl/common/cells.h"
#include "tools/npuctl/common/terminal.h"

namespace npud::npuctl {
namespace {

using Admin = v1::Admin::Stub;
using Npud = v1::Npud::Stub;

class GrpcLink final : public DaemonLink {
 public:
  GrpcLink(std::string path, const std::shared_ptr<grpc::Channel>& channel,
           absl::Duration patience)
      : path_(std::move(path)),
        patience_(patience),
        npud_(channel),
        admin_(channel) {}

  absl::StatusOr<v1::DaemonStatus> Status(bool cached) override {
    v1::StatusRequest request;
    request.set_cached(cached);
    NPUD_ASSIGN_OR_RETURN(v1::DaemonStatus status,
                          Ask(npud_, &Npud::GetStatus, request));
    NPUD_RETURN_IF_ERROR(CheckVersions(OwnVersion(), status.version()));
    return status;
  }
  absl::StatusOr<v1::ReadEventsResponse> ReadEvents(
      const v1::ReadEventsRequest& request) override {
    return request.wait() ? Call(admin_, &Admin::ReadEvents, request,
                                 absl::InfiniteDuration())
                          : Ask(admin_, &Admin::ReadEvents, request);
  }
  absl::StatusOr<v1::CancelResponse> Cancel(
      const v1::CancelRequest& request) override {
    return Ask(admin_, &Admin::Cancel, request);
  }
  absl::StatusOr<v1::EvictContextsResponse> Evict(
      const v1::EvictContextsRequest& request) override {
    return Ask(admin_, &Admin::EvictContexts, request);
  }
  absl::StatusOr<v1::KillResponse> Kill(uint64_t job) override {
    v1::KillRequest request;
    request.set_job(job);
    return Ask(admin_, &Admin::Kill, request);
  }
  absl::StatusOr<v1::AuditResponse> Audit() override {
    return Ask(admin_, &Admin::Audit, v1::AuditRequest());
  }
  absl::StatusOr<v1::MetricsResponse> Metrics() override {
    return Ask(admin_, &Admin::GetMetrics, v1::MetricsRequest());
  }
  absl::StatusOr<v1::Report> Report(const v1::ReportRequest& request) override {
    return Ask(admin_, &Admin::GetReport, request);
  }
  absl::StatusOr<v1::DrainResponse> Drain(absl::Duration timeout) override {
    return Call(npud_, &Npud::Drain, v1::DrainRequest(), timeout);
  }
  absl::Status Resume() override {
    return Ask(npud_, &Npud::Resume, v1::ResumeRequest()).status();
  }

 private:
  template <typename Stub, typename Request, typename Response>
  using Method = grpc::Status (Stub::*)(grpc::ClientContext*, const Request&,
                                        Response*);

  template <typename Stub, typename Request, typename Response>
  absl::StatusOr<Response> Ask(Stub& stub,
                               Method<Stub, Request, Response> method,
                               const Request& request) {
    absl::StatusOr<Response> response = Call(stub, method, request, patience_);
    if (!absl::IsDeadlineExceeded(response.status())) return response;
    return client::SilentDaemonError(path_, patience_);
  }

  template <typename Stub, typename Request, typename Response>
  absl::StatusOr<Response> Call(Stub& stub,
                                Method<Stub, Request, Response> method,
                                const Request& request,
                                absl::Duration timeout) {
    grpc::ClientContext context;
    context.set_deadline(absl::ToChronoTime(absl::Now() + timeout));
    Response response;
    const grpc::Status status = (stub.*method)(&context, request, &response);
    return status.ok() ? absl::StatusOr<Response>(std::move(response))
                       : Explain(status);
  }

  absl::Status Explain(const grpc::Status& status) const {
    switch (status.error_code()) {
      case grpc::UNIMPLEMENTED:
        return absl::UnimplementedError(
            absl::StrCat("the running npud is too old for this npuctl (",
                         kVersion, "); upgrade npud and restart it"));
      case grpc::CANCELLED:
        // npud's own has a message that names it; gRPC's means a shutdown.
        if (status.error_message().starts_with("npud")) break;
        [[fallthrough]];
      case grpc::UNAVAILABLE:
      case grpc::INTERNAL:
      case grpc::UNKNOWN:
        if (status.error_message().starts_with("the NPU is sick")) break;
        return client::LostDaemonError(path_, status.error_message());
      default:
        break;
    }
    return {static_cast<absl::StatusCode>(status.error_code()),
            status.error_message()};
  }

  const std::string path_;
  const absl::Duration patience_;
  Npud npud_;
  Admin admin_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<DaemonLink>> DaemonLink::Open(
    absl::Duration patience) {
  const std::string path = DaemonSocketPath();
  NPUD_ASSIGN_OR_RETURN(UniqueFd fd, ConnectToDaemon(path, SOCK_STREAM));
  NPUD_RETURN_IF_ERROR(CheckRoomForGrpc());
  return std::make_unique<GrpcLink>(path, CreateGrpcChannel(std::move(fd)),
                                    patience);
}

absl::StatusOr<std::unique_ptr<DaemonLink>> DaemonLink::Open() {
  if (MayBeStopping(DaemonSocketPath())) {
    NPUD_ASSIGN_OR_RETURN(const auto probe, Open(absl::Seconds(1)));
    if (client::IsSilence(probe->Status(/*cached=*/true).status())) {
      Say(absl::StrCat("waiting: ", kStopping));
    }
  }
  return Open(kPatience);
}

absl::Status ReadPages(
    DaemonLink& link, v1::ReadEventsRequest request,
    absl::FunctionRef<bool(const v1::ReadEventsResponse&)> take) {
  const absl::Time began = absl::Now();
  int64_t wanted = request.has_last() ? request.last() : INT64_MAX;
  while (true) {
    NPUD_ASSIGN_OR_RETURN(const auto page, link.ReadEvents(request));
    wanted -= page.events_size();
    if (!take(page) || !page.more() || page.events().empty() || wanted <= 0)
      return absl::OkStatus();
    // A busy npud may record as fast as this reads.
    const absl::Time reached = EndOf(*page.events().rbegin());
    if (reached > began && reached < absl::Now()) return absl::OkStatus();
    request.set_after(page.cursor());
    request.set_npud_start(page.npud_start());
    request.clear_last();
  }
}

absl::StatusOr<v1::ReadEventsResponse> ReadHistory(
    DaemonLink& link, v1::ReadEventsRequest request) {
  v1::ReadEventsResponse all;
  NPUD_RETURN_IF_ERROR(
      ReadPages(link, std::move(request), [&all](const auto& page) {
        all.MergeFrom(page);
        all.set_more(page.more());
        return true;
      }));
  return all;
}

}  // namespace npud::npuctl
