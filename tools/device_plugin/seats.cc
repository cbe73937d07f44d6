#include "tools/device_plugin/seats.h"

#include <algorithm>
#include <chrono>
#include <optional>

#include "absl/strings/str_cat.h"
#include "common/base/text.h"

namespace npud::device_plugin {
namespace {

// As `npuctl cdi` names it.
constexpr char kCdiDevice[] = "npud/npu=shared";
// gRPC does not wake a blocking handler whose call is cancelled.
constexpr std::chrono::milliseconds kCancelPoll(250);

std::vector<std::string> SeatIds(int count) {
  std::vector<std::string> ids(count);
  for (int n = 0; std::string& id : ids) id = absl::StrCat("seat-", n++);
  return ids;
}

}  // namespace

Seats::Seats(int count, bool healthy)
    : ids_(SeatIds(count)), healthy_(healthy) {}

void Seats::SetHealthy(bool healthy) {
  const Locked locked(mutex_);
  if (healthy == healthy_) return;
  healthy_ = healthy;
  changed_.notify_all();
}

bool Seats::watched() const {
  const Locked locked(mutex_);
  return watchers_ > 0;
}

grpc::Status Seats::GetDevicePluginOptions(grpc::ServerContext*,
                                           const v1beta1::Empty*,
                                           v1beta1::DevicePluginOptions*) {
  return grpc::Status::OK;
}

grpc::Status Seats::ListAndWatch(
    grpc::ServerContext* context, const v1beta1::Empty*,
    grpc::ServerWriter<v1beta1::ListAndWatchResponse>* writer) {
  const Locked locked(mutex_);
  ++watchers_;
  std::optional<bool> sent;
  while (!context->IsCancelled()) {
    const bool healthy = healthy_;
    if (sent == healthy) {
      mutex_.Wait(changed_, std::chrono::steady_clock::now() + kCancelPoll);
      continue;
    }
    sent = healthy;
    const Unlocked unlocked(mutex_);
    if (!writer->Write(List(healthy))) break;
  }
  --watchers_;
  return grpc::Status::CANCELLED;
}

grpc::Status Seats::Allocate(grpc::ServerContext*,
                             const v1beta1::AllocateRequest* untrusted,
                             v1beta1::AllocateResponse* response) {
  for (const auto& container : untrusted->container_requests()) {
    for (const std::string& id : container.device_ids()) {
      if (std::ranges::find(ids_, id) != ids_.end()) continue;
      return {grpc::INVALID_ARGUMENT,
              absl::StrCat("there is no seat ", Quoted(id), "; this node has ",
                           Counted(ids_.size(), "seat"))};
    }
    auto& answer = *response->add_container_responses();
    if (container.device_ids_size() > 0) {
      answer.add_cdi_devices()->set_name(kCdiDevice);
    }
  }
  return grpc::Status::OK;
}

v1beta1::ListAndWatchResponse Seats::List(bool healthy) const {
  v1beta1::ListAndWatchResponse list;
  for (const std::string& id : ids_) {
    v1beta1::Device& device = *list.add_devices();
    device.set_id(id);
    device.set_health(healthy ? "Healthy" : "Unhealthy");
  }
  return list;
}

}  // namespace npud::device_plugin
