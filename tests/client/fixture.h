// What the library's tests share. under_npud.sh describes their device.

#ifndef NPUD_TESTS_CLIENT_FIXTURE_H_
#define NPUD_TESTS_CLIENT_FIXTURE_H_

#include <gtest/gtest.h>
#include <npud/npud.h>

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <filesystem>
#include <fstream>
#include <functional>
#include <iterator>
#include <stdexcept>
#include <string>
#include <thread>

namespace npud::test {

using absl::StatusCode;

inline constexpr size_t kWords = 1024;  // In each buffer of most designs.

inline std::filesystem::path Design(const std::string& name) {
  return "deploy/root/share/npud/designs/" + name;
}

inline std::string Contents(const std::filesystem::path& path) {
  std::ifstream file(path, std::ios::binary);
  return {std::istreambuf_iterator<char>(file), {}};
}

inline void WaitUntil(const std::function<bool()>& condition) {
  const auto end = std::chrono::steady_clock::now() + std::chrono::minutes(2);
  while (!condition()) {
    if (std::chrono::steady_clock::now() > end) {
      throw std::runtime_error("gave up waiting");
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
}

template <typename T>
testing::AssertionResult Fails(const absl::StatusOr<T>& result, StatusCode code,
                               const std::string& part = "") {
  const absl::Status& status = result.status();
  return testing::AssertionResult(status.code() == code &&
                                  status.ToString().find(part) !=
                                      std::string::npos)
         << "got " << status;
}

inline void Fill(const Buffer& buffer, int32_t value) {
  std::ranges::fill(buffer.span<int32_t>(), value);
}

inline testing::AssertionResult Holds(const Buffer& buffer, int32_t value) {
  for (const int32_t word : buffer.span<int32_t>()) {
    if (word != value) return testing::AssertionFailure() << "has " << word;
  }
  return testing::AssertionResult(buffer.size() > 0);
}

// `in` holds ones, and `out` zeros.
class ClientTest : public testing::Test {
 protected:
  ClientTest() {
    Fill(in, 1);
    // The previous test's client has only just left.
    WaitUntil([&] { return Status().budget.used == 0; });
  }

  Kernel Load(const std::string& name, const KernelOptions& options = {}) {
    return client.Load(Design(name), {}, options).value();
  }
  DaemonStatus Status() { return client.GetStatus().value(); }

  Client client = Client::Connect().value();
  Buffer in = client.Allocate<int32_t>(kWords).value();
  Buffer out = client.Allocate<int32_t>(kWords).value();
};

}  // namespace npud::test

#endif  // NPUD_TESTS_CLIENT_FIXTURE_H_
