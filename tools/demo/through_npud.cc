// The demo's workload through npud. It keeps every kernel that it loads.

#include <npud/npud.h>

#include <vector>

#include "tools/demo/workload.h"

namespace npud::demo {
namespace {

class ThroughNpud {
 public:
  std::span<int32_t> input() {
    return {input_.span<int32_t>().data(), kElements};
  }
  std::span<int32_t> output() {
    return {output_.span<int32_t>().data(), kElements};
  }

  void Run(const std::filesystem::path& folder) {
    kernels_.push_back(client_.Load(folder).value());
    const absl::Status status = kernels_.back().Run({input_, output_}).status();
    if (!status.ok()) throw std::runtime_error(status.ToString());
  }

 private:
  Client client_ = Client::Connect().value();
  Buffer input_ = client_.Allocate<int32_t>(kElements).value();
  Buffer output_ = client_.Allocate<int32_t>(kElements).value();
  std::vector<Kernel> kernels_;
};

}  // namespace
}  // namespace npud::demo

int main(int argc, char** argv) {
  return npud::demo::RunWorkload<npud::demo::ThroughNpud>(
      {argv, static_cast<size_t>(argc)});
}
