#include "npud/kernel.h"

#include <utility>

#include "client/cpp/connection.h"
#include "common/base/sha256.h"

namespace npud {
namespace {

absl::Status NoKernelError() {
  return absl::InvalidArgumentError(
      "this npud::Kernel is empty; get one from Client::Load");
}

}  // namespace

const KernelInfo& Kernel::info() const {
  static const auto* const kNone = new KernelInfo;
  return handle_ ? handle_->info : *kNone;
}

absl::StatusOr<RunResult> Kernel::Run(absl::Span<const Argument> arguments,
                                      const RunOptions& options) const {
  if (!handle_) return NoKernelError();
  return handle_->connection->Run({{this, arguments}}, options);
}

Future Kernel::Submit(absl::Span<const Argument> arguments,
                      const RunOptions& options) const {
  if (!handle_) return client::FailedFuture(NoKernelError());
  std::vector<Step> steps;
  steps.push_back({*this, {arguments.begin(), arguments.end()}});
  return handle_->connection->Submit(std::move(steps), options);
}

Kernel Kernel::WithInstructions(std::string_view bytes) const {
  Kernel kernel = *this;
  kernel.instructions_ = std::make_shared<client::Artifact>(client::Artifact{
      .bytes = std::string(bytes), .sha256 = Sha256Hex(bytes)});
  return kernel;
}

absl::StatusOr<bool> Kernel::Evict() const {
  if (!handle_) return NoKernelError();
  return handle_->connection->Evict(*handle_);
}

}  // namespace npud
