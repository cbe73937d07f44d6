#include "daemon/session/ring_ports.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "common/ring/ring.h"

namespace npud::daemon {
namespace {

bool IsRepeatable(const v1::Job& job) {
  return !job.fresh_context() &&
         std::ranges::none_of(job.steps(), [](const v1::Step& step) {
           return std::ranges::any_of(step.arguments(),
                                      &v1::Argument::has_inline_buffer);
         });
}

}  // namespace

RingPorts::~RingPorts() {
  for (const auto& [id, entry] : entries_) entry.port->Abandon();
}

absl::StatusOr<std::shared_ptr<RingPort>> RingPorts::For(
    const v1::Job& untrusted, const Buffers& buffers, ClosedHandler on_closed) {
  const uint64_t id = untrusted.ring();
  std::shared_ptr<Blob> blob = buffers.Find(id);
  if (blob == nullptr || blob->size() < sizeof(ring::Ring)) {
    return absl::InvalidArgumentError(absl::StrCat(
        "the ring must be a buffer of at least ", sizeof(ring::Ring),
        " bytes that this connection attached"));
  }
  if (!IsRepeatable(untrusted) ||
      (entries_.size() >= ring::kMaxRings && !entries_.contains(id))) {
    return nullptr;
  }
  Entry& entry = entries_[id];
  if (entry.port == nullptr) {
    entry.port = std::make_shared<RingPort>(RingPort{std::move(blob)});
  }
  // An open ring stays with the stream that opened it.
  if (entry.port->open == nullptr) {
    entry.port->on_closed =
        [id, on_closed = std::move(on_closed)](v1::RingClosed closed) {
          closed.set_ring(id);
          on_closed(std::move(closed));
        };
  }
  for (const v1::Step& step : untrusted.steps()) {
    entry.kernels.insert(step.kernel());
    for (const v1::Argument& argument : step.arguments()) {
      entry.buffers.insert(argument.shared().buffer());
    }
  }
  return entry.port;
}

void RingPorts::CloseAll() {
  for (const auto& [id, entry] : entries_) entry.port->Close();
}

void RingPorts::Release(const v1::ReleaseRequest& untrusted) {
  for (auto& [ring, entry] : entries_) {
    size_t used = 0;
    for (const uint64_t id : untrusted.kernels())
      used += entry.kernels.erase(id);
    for (const uint64_t id : untrusted.buffers())
      used += entry.buffers.erase(id);
    if (used > 0) entry.port->Close();
  }
  for (const uint64_t id : untrusted.buffers()) {
    const auto node = entries_.extract(id);
    if (node.empty()) continue;
    node.mapped().port->on_closed = nullptr;
    node.mapped().port->Close();
  }
}

bool RingPorts::AnyOpen() const {
  return std::ranges::any_of(entries_, [](const auto& entry) {
    return entry.second.port->open != nullptr;
  });
}

}  // namespace npud::daemon
