// bench_npud: the client library, used as the manual says and no more cleverly.

#include <npud/npud.h>

#include <algorithm>
#include <deque>
#include <map>
#include <utility>

#include "tools/bench/contenders/workload.h"

namespace npud::bench {
namespace {

template <typename T>
T OrThrow(absl::StatusOr<T> result) {
  if (!result.ok()) throw std::runtime_error(result.status().ToString());
  return *std::move(result);
}

class ClientJob : public Job {
 public:
  ClientJob(const Client& client, std::vector<Step> steps)
      : client_(client), steps_(std::move(steps)) {}

  const Step& step() const { return steps_.front(); }

  size_t Run() override {
    const RunResult result =
        OrThrow(steps_.size() == 1 ? step().kernel.Run(step().arguments)
                                   : client_.RunChain(steps_));
    return result.fast_path ? steps_.size() : 0;
  }

  size_t Pipeline(size_t count) override {
    size_t fast = 0;
    std::deque<Future> window;
    while (count > 0 || !window.empty()) {
      for (; count > 0 && window.size() < kWindow; --count) {
        window.push_back(step().kernel.Submit(step().arguments));
      }
      fast += OrThrow(window.front().Wait()).fast_path ? 1 : 0;
      window.pop_front();
    }
    return fast;
  }

 private:
  const Client& client_;
  const std::vector<Step> steps_;
};

class ThroughNpud : public Contender {
 public:
  explicit ThroughNpud(const Options& options)
      : client_(
            OrThrow(Client::Connect({.share_group = options.share_group}))) {
    for (const Options::Design& design : options.designs) {
      kernels_.push_back(OrThrow(client_.Load(design.path, design.instructions,
                                              {.name = options.kernel})));
    }
  }

  std::byte* Allocate(size_t bytes) override {
    const Buffer buffer = OrThrow(client_.Allocate(bytes));
    return buffers_.emplace(buffer.data(), buffer).first->first;
  }

  std::unique_ptr<Job> Prepare(size_t design,
                               std::span<const Use> uses) override {
    std::vector<Argument> arguments;
    for (const Use& use : uses) {
      arguments.resize(std::max(arguments.size(), use.index + 1));
      Argument& argument = arguments[use.index];
      argument.buffer = buffers_.at(use.data);
      if (!use.input_bytes) continue;
      argument.access = Access::kRead;
      argument.dirty = std::vector<Range>{{0, *use.input_bytes}};
    }
    return std::make_unique<ClientJob>(
        client_,
        std::vector<Step>{{kernels_.at(design), std::move(arguments)}});
  }

  std::unique_ptr<Job> Chain(
      std::span<const std::unique_ptr<Job>> jobs) override {
    std::vector<Step> steps;
    for (const auto& job : jobs)
      steps.push_back(static_cast<ClientJob&>(*job).step());
    return std::make_unique<ClientJob>(client_, std::move(steps));
  }

 private:
  std::vector<Kernel> kernels_;
  std::map<std::byte*, Buffer> buffers_;
  // Last, so that closing it releases the rest with no further calls.
  const Client client_;
};

}  // namespace
}  // namespace npud::bench

int main(int argc, char** argv) {
  return npud::bench::Main<npud::bench::ThroughNpud>(argc, argv);
}
