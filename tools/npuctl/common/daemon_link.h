// The calls that look into npud or step in. Only daemon_link.cc includes gRPC.

#ifndef NPUD_TOOLS_NPUCTL_COMMON_DAEMON_LINK_H_
#define NPUD_TOOLS_NPUCTL_COMMON_DAEMON_LINK_H_

#include <memory>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "proto/admin.pb.h"
#include "proto/npud.pb.h"
#include "proto/status.pb.h"

namespace npud::npuctl {

// One connection to npud's socket. Once a call has failed with kUnavailable, so
// will all later ones. The .proto files have the contracts.
class DaemonLink {
 public:
  static constexpr absl::Duration kPatience = absl::Seconds(30);

  // `patience` bounds the calls that npud answers without waiting.
  static absl::StatusOr<std::unique_ptr<DaemonLink>> Open(
      absl::Duration patience);
  // With patience for most restarts, during which systemd accepts connections
  // for npud. If npud is stopping, standard error says so.
  static absl::StatusOr<std::unique_ptr<DaemonLink>> Open();

  virtual ~DaemonLink() = default;

  // Unless `cached`, npud wakes the NPU to count outsiders.
  virtual absl::StatusOr<v1::DaemonStatus> Status(bool cached) = 0;
  virtual absl::StatusOr<v1::ReadEventsResponse> ReadEvents(
      const v1::ReadEventsRequest& request) = 0;
  virtual absl::StatusOr<v1::CancelResponse> Cancel(
      const v1::CancelRequest& request) = 0;
  virtual absl::StatusOr<v1::EvictContextsResponse> Evict(
      const v1::EvictContextsRequest& request) = 0;
  virtual absl::StatusOr<v1::KillResponse> Kill(uint64_t job) = 0;
  virtual absl::StatusOr<v1::AuditResponse> Audit() = 0;
  virtual absl::StatusOr<v1::MetricsResponse> Metrics() = 0;
  virtual absl::StatusOr<v1::Report> Report(
      const v1::ReportRequest& request) = 0;
  // Fails with kDeadlineExceeded after `timeout`, and npud goes on draining.
  virtual absl::StatusOr<v1::DrainResponse> Drain(absl::Duration timeout) = 0;
  virtual absl::Status Resume() = 0;
};

// Reads page after page, up to the present or `request.last` events, and gives
// each to `take` until that returns false.
absl::Status ReadPages(
    DaemonLink& link, v1::ReadEventsRequest request,
    absl::FunctionRef<bool(const v1::ReadEventsResponse&)> take);
// The same, as one page.
absl::StatusOr<v1::ReadEventsResponse> ReadHistory(
    DaemonLink& link, v1::ReadEventsRequest request);

}  // namespace npud::npuctl

#endif  // NPUD_TOOLS_NPUCTL_COMMON_DAEMON_LINK_H_
