#ifndef NPUD_TOOLS_DEVICE_PLUGIN_OFFER_H_
#define NPUD_TOOLS_DEVICE_PLUGIN_OFFER_H_

#include <grpcpp/server.h>

#include <chrono>
#include <filesystem>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "tools/device_plugin/seats.h"

namespace npud::device_plugin {

// One resource's seats, served at a socket in the kubelet's folder for as long
// as this lives. Not thread-safe.
class Offer {
 public:
  // Fails if the folder is missing, or another plugin has the socket.
  static absl::StatusOr<std::unique_ptr<Offer>> Create(
      const std::filesystem::path& folder, std::string resource, int seats,
      bool healthy);

  // Ends the kubelet's calls and removes the socket.
  ~Offer();

  const std::string& resource() const { return resource_; }
  void SetHealthy(bool healthy) { seats_.SetHealthy(healthy); }

  // A kubelet removes every plugin's socket as it starts. That takes a new
  // Offer.
  bool HasSocket() const;

  // Registers, unless the kubelet follows the seats or is about to. It may take
  // a few seconds.
  absl::Status KeepRegistered();

 private:
  Offer(std::filesystem::path folder, std::string resource, int seats,
        bool healthy);

  absl::Status Register() const;

  const std::filesystem::path folder_;
  const std::string resource_;
  Seats seats_;
  std::unique_ptr<grpc::Server> server_;
  std::chrono::steady_clock::time_point register_at_;
};

}  // namespace npud::device_plugin

#endif  // NPUD_TOOLS_DEVICE_PLUGIN_OFFER_H_
