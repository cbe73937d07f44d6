#include "daemon/device/worker.h"

#include <algorithm>
#include <atomic>
#include <utility>

#include "proto/worker.pb.h"

namespace npud::daemon {
namespace {

std::atomic<uint64_t> next_id = 1;

}  // namespace

Blob::Blob(UniqueFd fd, uint64_t size, bool writable)
    : id_(next_id++),
      fd_(std::make_shared<UniqueFd>(std::move(fd))),
      size_(size),
      writable_(writable) {}

Blob::~Blob() {
  wire::ToWorker message;
  message.set_detach(id_);
  for (const auto& weak : workers_) {
    if (const auto worker = weak.lock())
      worker->Send(message.SerializeAsString());
  }
}

void Blob::AttachTo(const std::shared_ptr<PacketChannel>& worker) {
  const auto is_worker = [&](const auto& w) { return w.lock() == worker; };
  if (std::ranges::any_of(workers_, is_worker)) return;
  std::erase_if(workers_, [](const auto& w) { return w.expired(); });
  workers_.push_back(worker);
  wire::ToWorker message;
  wire::Attach& attach = *message.mutable_attach();
  attach.set_blob(id_);
  attach.set_size(size_);
  attach.set_writable(writable_);
  worker->Send(message.SerializeAsString(), fd_);
}

}  // namespace npud::daemon
