#include "tools/bench/contenders/workload.h"

#include <algorithm>
#include <chrono>
#include <thread>

namespace npud::bench {
namespace {

using std::chrono::microseconds;

constexpr size_t kLargeBytes = 256 << 20;

// tools/bench/pattern.py has the same pattern and digest.
uint32_t Pattern(size_t buffer, size_t word) {
  return static_cast<uint32_t>(word * 2654435761 + buffer * 40503);
}

class Workload {
 public:
  Workload(const Options& options, Contender& contender)
      : options_(options), contender_(contender) {
    for (const Options::Buffer& buffer : options.buffers) {
      plain_.uses.push_back({buffer.index, contender.Allocate(buffer.bytes)});
    }
    for (size_t design = 0; design < options.designs.size(); ++design) {
      plain_.jobs.push_back(contender.Prepare(design, plain_.uses));
    }
  }

  Measurement Handle(const std::string& command,
                     const std::vector<size_t>& numbers) {
    if (command == "trace") return RunEach(plain_, numbers);
    if (command == "pipeline") return Pipeline(numbers.at(0));
    if (command == "decode")
      return Decode(numbers.at(0), microseconds(numbers.at(1)),
                    microseconds(numbers.at(2)));
    if (command == "chained") return Chained(numbers.at(0));
    const std::vector<size_t> first_design(numbers.at(0));
    if (command == "time") return RunEach(plain_, first_design);
    if (command == "large") return RunEach(Large(), first_design);
    throw std::invalid_argument("there is no command " + command);
  }

 private:
  struct Layout {
    std::vector<Use> uses;  // In the order of Options::buffers.
    std::vector<std::unique_ptr<Job>> jobs;  // By design.
  };

  std::span<uint32_t> Words(const Layout& layout, size_t position) const {
    return {reinterpret_cast<uint32_t*>(layout.uses.at(position).data),
            options_.buffers[position].bytes / sizeof(uint32_t)};
  }

  void Fill(const Layout& layout, size_t position, uint32_t offset) const {
    for (size_t i = 0; uint32_t& word : Words(layout, position)) {
      word = Pattern(layout.uses[position].index, i++) + offset;
    }
  }

  void FillAll(const Layout& layout) const {
    for (size_t i = 0; i < layout.uses.size(); ++i) Fill(layout, i, 0);
  }

  void ExpectSum(const Layout& layout, uint32_t added) const {
    for (size_t i = 0; const uint32_t word : Words(layout, 1)) {
      if (word != Pattern(0, i++) + added) {
        throw WrongOutput("wrong output in word " + std::to_string(i - 1));
      }
    }
  }

  uint32_t Digest(const Layout& layout) const {
    uint32_t digest = 0;
    for (size_t position = 0; position < layout.uses.size(); ++position) {
      if (!options_.buffers[position].written) continue;
      for (uint32_t i = 0; const uint32_t word : Words(layout, position)) {
        digest += word * (2 * i++ + 1);
      }
    }
    return digest;
  }

  Measurement RunEach(const Layout& layout, std::span<const size_t> designs) {
    Measurement result;
    FillAll(layout);
    for (uint32_t run = 0; const size_t design : designs) {
      const std::optional<uint32_t> addend = options_.designs.at(design).addend;
      if (addend) Fill(layout, 0, run);
      result.Time([&] { result.fast_runs += layout.jobs[design]->Run(); });
      if (addend) ExpectSum(layout, run++ + *addend);
    }
    result.digest = Digest(layout);
    return result;
  }

  // An adding design works in place here, so its output counts the runs.
  Measurement Pipeline(size_t count) {
    const std::optional<uint32_t> addend = options_.designs[0].addend;
    const Layout& layout = addend ? InPlace() : plain_;
    Measurement result;
    FillAll(layout);
    if (addend) Fill(layout, 0, 0);
    result.Time([&] { result.fast_runs = layout.jobs[0]->Pipeline(count); });
    if (addend) ExpectSum(layout, count * *addend);
    result.digest = Digest(layout);
    return result;
  }

  Measurement Decode(size_t tokens, microseconds work, microseconds pause) {
    return RunTokens(tokens, pause, [&](Measurement& result) {
      for (const auto& call : calls_) {
        result.fast_runs += call->Run();
        const auto end = std::chrono::steady_clock::now() + work;
        while (std::chrono::steady_clock::now() < end) continue;
      }
    });
  }

  Measurement Chained(size_t tokens) {
    PrepareCalls();
    if (chain_ == nullptr) chain_ = contender_.Chain(calls_);
    return RunTokens(tokens, {}, [&](Measurement& result) {
      result.fast_runs += chain_->Run();
    });
  }

  // For designs with --adds.
  Measurement RunTokens(size_t count, microseconds pause,
                        const std::function<void(Measurement&)>& token) {
    PrepareCalls();
    Measurement result;
    for (uint32_t number = 0; number < count; ++number) {
      for (uint32_t call = 0; const Layout& own : weights_)
        Fill(own, 0, number + call++);
      std::this_thread::sleep_for(pause);
      result.Time([&] { token(result); });
      for (uint32_t call = 0; call < weights_.size(); ++call) {
        const auto& design = options_.designs[call % options_.designs.size()];
        ExpectSum(weights_[call], number + call + design.addend.value_or(0));
      }
    }
    return result;
  }

  void PrepareCalls() {
    while (calls_.size() < kLayers * options_.designs.size()) {
      Layout& own = weights_.emplace_back();
      for (const Options::Buffer& buffer : options_.buffers)
        own.uses.push_back({buffer.index, contender_.Allocate(buffer.bytes)});
      calls_.push_back(contender_.Prepare(
          calls_.size() % options_.designs.size(), own.uses));
    }
  }

  const Layout& InPlace() {
    if (!in_place_.jobs.empty()) return in_place_;
    in_place_.uses = plain_.uses;
    in_place_.uses.at(1).data = in_place_.uses[0].data;
    in_place_.jobs.push_back(contender_.Prepare(0, in_place_.uses));
    return in_place_;
  }

  const Layout& Large() {
    if (!large_.jobs.empty()) return large_;
    large_.uses = plain_.uses;
    const auto input =
        std::ranges::find(options_.buffers, false, &Options::Buffer::written);
    Use& use = large_.uses.at(input - options_.buffers.begin());
    use.data = contender_.Allocate(std::max(kLargeBytes, input->bytes));
    use.input_bytes = input->bytes;
    large_.jobs.push_back(contender_.Prepare(0, large_.uses));
    return large_;
  }

  const Options& options_;
  Contender& contender_;
  Layout plain_, in_place_, large_;
  // A token's calls, and the buffers of each.
  std::vector<Layout> weights_;
  std::vector<std::unique_ptr<Job>> calls_;
  std::unique_ptr<Job> chain_;
};

}  // namespace

void RunWorkload(const Options& options, Contender& contender) {
  Workload workload(options, contender);
  if (!options.passes) {
    return Serve(std::bind_front(&Workload::Handle, &workload));
  }
  std::vector<size_t> designs(*options.passes * options.designs.size());
  for (size_t i = 0; i < designs.size(); ++i)
    designs[i] = i % options.designs.size();
  workload.Handle("trace", designs).Print();
}

}  // namespace npud::bench
