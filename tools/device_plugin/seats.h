#ifndef NPUD_TOOLS_DEVICE_PLUGIN_SEATS_H_
#define NPUD_TOOLS_DEVICE_PLUGIN_SEATS_H_

#include <condition_variable>
#include <string>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "common/os/lock.h"
#include "tools/device_plugin/kubelet.grpc.pb.h"

namespace npud::device_plugin {

// What the kubelet calls. A seat is one container's right to use the NPU
// through npud. All seats are alike, and are healthy or not together.
// Thread-safe.
class Seats final : public v1beta1::DevicePlugin::Service {
 public:
  Seats(int count, bool healthy);

  void SetHealthy(bool healthy) ABSL_LOCKS_EXCLUDED(mutex_);
  // Whether a kubelet is following the seats' health.
  bool watched() const ABSL_LOCKS_EXCLUDED(mutex_);

  grpc::Status GetDevicePluginOptions(
      grpc::ServerContext* context, const v1beta1::Empty* request,
      v1beta1::DevicePluginOptions* response) override;
  // Returns only once the call is cancelled.
  grpc::Status ListAndWatch(
      grpc::ServerContext* context, const v1beta1::Empty* request,
      grpc::ServerWriter<v1beta1::ListAndWatchResponse>* writer) override
      ABSL_LOCKS_EXCLUDED(mutex_);
  // An unhealthy seat is allocated too: the pod then ends with npud's own exit
  // code and diagnosis, which a Job's failure policy can act on.
  grpc::Status Allocate(grpc::ServerContext* context,
                        const v1beta1::AllocateRequest* untrusted,
                        v1beta1::AllocateResponse* response) override;

 private:
  v1beta1::ListAndWatchResponse List(bool healthy) const;

  // The same at each start, since the kubelet remembers who has which.
  const std::vector<std::string> ids_;

  mutable Mutex mutex_;
  std::condition_variable changed_;
  bool healthy_ ABSL_GUARDED_BY(mutex_);
  int watchers_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace npud::device_plugin

#endif  // NPUD_TOOLS_DEVICE_PLUGIN_SEATS_H_
