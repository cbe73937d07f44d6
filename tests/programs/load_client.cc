// Runs seeded jobs through npud and checks every word of each.
// Usage: load_client DESIGNS GENERATION SEED KERNELS JOBS SHARE_GROUP [STAY]
//
// It sends STAY batches to a kernel before it turns to the next. With more than
// one, jobs repeat and so take the fast path, and a private client also counts
// its runs on the device with the accumulator.
//
// A job adds to its buffer in place, so the buffer shows how often it ran.
// Stdout gets one character an event: `s` submitted, `.` completed, `L` lost,
// `R` refused before it ran, and besides `.`, `f` for the fast path. Errors go
// to stderr. It stops early when stdin ends, and exits with 1 if a buffer
// contradicts its job's outcome.

#include <npud/npud.h>
#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <cstdlib>
#include <iostream>
#include <numeric>
#include <optional>
#include <random>
#include <string>
#include <utility>
#include <vector>

namespace {

constexpr size_t kWords = 1024;
constexpr size_t kMaxInFlight = 16;

struct Job {
  npud::Buffer buffer;
  uint32_t first;
  uint32_t addend;
  npud::Future future;
};

[[noreturn]] void Fail(const std::string& why) {
  std::cerr << "FAIL: " << why << "\n";
  std::_Exit(1);
}

bool StdinEnded() {
  pollfd input = {.fd = STDIN_FILENO, .events = POLLIN};
  return poll(&input, 1, 0) > 0;
}

// npud may be between two lives.
template <typename Function>
auto Persist(Function function) {
  while (true) {
    auto result = function();
    if (result.ok()) return *std::move(result);
    if (!absl::IsUnavailable(result.status())) Fail(result.status().ToString());
    if (StdinEnded()) std::_Exit(0);
    usleep(50'000);
  }
}

absl::Status Await(const npud::Future& future) {
  if (!future.WaitFor(std::chrono::minutes(2))) Fail("a job never ended");
  const absl::StatusOr<npud::RunResult> result = future.Wait();
  if (!result.ok()) std::cerr << result.status().ToString() + "\n";
  if (result.ok() && result->fast_path) std::cout << 'f';
  return result.status();
}

char Letter(const absl::Status& status) {
  if (status.ok()) return '.';
  return absl::IsAborted(status) ? 'L' : 'R';
}

std::string Describe(const absl::StatusOr<npud::RunResult>& result) {
  if (!result.ok()) return result.status().ToString();
  return "OK, in a context " + std::string(npud::ToString(result->context)) +
         (result->fast_path ? ", on the fast path" : ", through npud");
}

char Judge(const Job& job) {
  const absl::Status status = Await(job.future);
  const bool may_have_run = status.ok() || absl::IsAborted(status);
  for (uint32_t before = job.first;
       uint32_t word : job.buffer.span<uint32_t>()) {
    const uint32_t added = word - before++;
    if (added == job.addend ? may_have_run : added == 0 && !status.ok())
      continue;
    Fail("a job that adds " + std::to_string(job.addend) + " added " +
         std::to_string(added) + " to word " +
         std::to_string(before - 1 - job.first) + " and ended as " +
         Describe(job.future.Wait()));
  }
  return Letter(status);
}

// Each run adds 1 to its context's state, which starts at 0.
class Accumulator {
 public:
  Accumulator(const npud::Client& client, const std::string& folder)
      : kernel_(Persist([&] { return client.Load(folder); })),
        one_(Persist([&] { return client.Allocate<uint32_t>(kWords); })),
        total_(Persist([&] { return client.Allocate<uint32_t>(kWords); })) {
    one_.span<uint32_t>()[0] = 1;
  }

  void Count() {
    std::cout << 's' << std::flush;
    const absl::Status status = Await(kernel_.Submit({one_, total_}));
    const uint32_t total = total_.span<uint32_t>()[0];
    if (status.ok() && total != 1 && total != last_ + 1) {
      Fail("the accumulator went from " + std::to_string(last_) + " to " +
           std::to_string(total));
    }
    if (status.ok()) last_ = total;
    std::cout << Letter(status) << std::flush;
  }

 private:
  npud::Kernel kernel_;
  npud::Buffer one_;
  npud::Buffer total_;
  uint32_t last_ = 0;
};

}  // namespace

int main(int argc, char** argv) {
  if (argc != 7 && argc != 8) Fail("see the usage in load_client.cc");
  const std::vector<std::string> words(argv, argv + argc);
  std::mt19937 random(std::stoi(argv[3]));
  const npud::Client client =
      Persist([&] { return npud::Client::Connect({.share_group = words[6]}); });

  std::vector<npud::Kernel> kernels(std::stoi(argv[4]));
  for (int addend = 1; npud::Kernel& kernel : kernels) {
    const std::string name = "/add_" + std::to_string(addend++) + "/";
    kernel = Persist([&] { return client.Load(words[1] + name + words[2]); });
  }
  std::vector<npud::Buffer> buffers(kMaxInFlight);
  for (npud::Buffer& buffer : buffers) {
    buffer = Persist([&] { return client.Allocate<uint32_t>(kWords); });
  }

  const size_t stay = argc == 8 ? std::stoi(argv[7]) : 1;
  std::optional<Accumulator> accumulator;
  if (stay > 1 && words[6].empty()) {
    accumulator.emplace(client, words[1] + "/accumulator/" + words[2]);
  }

  size_t left = std::stoi(argv[5]);
  for (size_t turn = random(); left > 0 && !StdinEnded(); ++turn) {
    for (int i = 0; accumulator && turn % stay == 0 && i < 5; ++i) {
      accumulator->Count();
    }
    const auto index = static_cast<uint32_t>(turn / stay % kernels.size());
    const size_t count = std::min(left, 1 + random() % kMaxInFlight);
    left -= count;
    std::cout << std::string(count, 's') << std::flush;
    std::vector<Job> jobs;
    for (const npud::Buffer& buffer : absl::MakeSpan(buffers).first(count)) {
      const auto first = static_cast<uint32_t>(random());
      std::iota(buffer.span<uint32_t>().begin(), buffer.span<uint32_t>().end(),
                first);
      jobs.push_back(
          {buffer, first, index + 1, kernels[index].Submit({buffer, buffer})});
    }
    std::string outcomes;
    for (const Job& job : jobs) outcomes += Judge(job);
    std::cout << outcomes << std::flush;
    if (outcomes.back() == 'R') usleep(50'000);
  }
}
