#include "daemon/device/worker.h"

#include <algorithm>
#include <atomic>

#include "common/os/background.h"

namespace npud::daemon {
namespace {

std::atomic<uint64_t> next_id = 1;

}  // namespace

Blob::Blob(UniqueFd fd, uint64_t size, bool writable)
    : id_(next_id++),
      fd_(new UniqueFd(std::move(fd)),
          [](UniqueFd* last) {
            CloseQuickly(std::move(*std::unique_ptr<UniqueFd>(last)));
          }),
      size_(size),
      writable_(writable) {}

Blob::~Blob() {
  wire::ToWorker command;
  command.set_detach(id_);
  for (const auto& weak : workers_) {
    if (const auto worker = weak.lock()) (*worker)->Send(command, nullptr);
  }
}

void Worker::Attach(Blob& blob) {
  const auto is_this = [&](const auto& w) { return w.lock() == self_; };
  if (std::ranges::any_of(blob.workers_, is_this)) return;
  std::erase_if(blob.workers_, [](const auto& w) { return w.expired(); });
  blob.workers_.push_back(self_);
  wire::ToWorker command;
  wire::Attach& attach = *command.mutable_attach();
  attach.set_blob(blob.id_);
  attach.set_size(blob.size_);
  attach.set_writable(blob.writable_);
  Send(command, &blob);
}

// Each calls a copy, because the handler may hand the worker on or destroy it.
void Worker::Deliver(const wire::FromWorker& message) const {
  const auto on_message = handlers_.on_message;
  on_message(message);
}

void Worker::DeliverExit(Exit exit) {
  token_ = nullptr;
  const Child::ExitHandler on_exit = handlers_.on_exit;
  on_exit(exit);
}

}  // namespace npud::daemon
