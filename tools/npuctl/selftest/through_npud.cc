#include "tools/npuctl/selftest/through_npud.h"

#include <cstring>
#include <vector>

#include "common/base/status_macros.h"
#include "npud/client.h"
#include "tools/npuctl/selftest/measure.h"

namespace npud::selftest {

absl::StatusOr<NpudRun> RunThroughNpud(const Workload& work, bool rerun) {
  NPUD_ASSIGN_OR_RETURN(const Client client, Client::Connect());
  NPUD_ASSIGN_OR_RETURN(
      const Kernel kernel,
      client.LoadBytes(work.design_bytes,
                       work.instructions ? work.instructions->binary : "",
                       {.name = work.kernel.QualifiedName()}));
  std::vector<Argument> arguments;
  for (const auto& [index, bytes] : work.buffers) {
    NPUD_ASSIGN_OR_RETURN(const Buffer buffer, client.Allocate(bytes.size()));
    std::memcpy(buffer.data(), bytes.data(), bytes.size());
    arguments.resize(index);
    arguments.emplace_back(buffer);
  }
  const RunOptions options = {.queue_timeout = std::chrono::minutes(1)};
  NPUD_RETURN_IF_ERROR(kernel.Run(arguments, options).status());
  Buffers after;
  for (const auto& [index, bytes] : work.buffers) {
    const absl::Span<char> contents = arguments[index].buffer.span<char>();
    after[index].assign(contents.begin(), contents.end());
  }
  NpudRun result = {.digest = Digest(after)};
  if (!rerun) return result;

  // As in the direct probe, no cache is flushed between runs.
  for (Argument& argument : arguments) {
    if (argument.buffer) argument = Unchanged(argument.buffer, Access::kRead);
  }
  absl::Status status;
  result.warm_us = WarmMicroseconds([&] {
    if (status.ok()) status = kernel.Run(arguments, options).status();
  });
  NPUD_RETURN_IF_ERROR(status);
  return result;
}

}  // namespace npud::selftest
