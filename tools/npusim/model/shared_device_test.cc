#include "tools/npusim/model/shared_device.h"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <string>
#include <thread>
#include <vector>

#include "gtest/gtest.h"

namespace npud::sim {
namespace {

SharedDevice::Mapping NewDevice() {
  const std::string path =
      testing::TempDir() + "/device" + std::to_string(getpid());
  SharedDevice::Mapping shared = SharedDevice::Create(path.c_str(), {});
  unlink(path.c_str());
  return shared;
}

// Returns whether two counts that always change together were equal.
bool Count(SharedDevice& shared) {
  return shared.Update([](Device& device) {
    return device.counters.runs++ == device.last_ticket++;
  });
}

uint64_t Total(SharedDevice& shared) {
  return shared.Update([](Device& device) { return device.counters.runs; });
}

TEST(SharedDeviceTest, LosesNoUpdate) {
  const auto shared = NewDevice();
  std::vector<std::thread> threads(4);
  for (std::thread& thread : threads) {
    thread = std::thread([&] {
      for (int i = 0; i < 50'000; ++i) ASSERT_TRUE(Count(*shared));
    });
  }
  for (std::thread& thread : threads) thread.join();
  EXPECT_EQ(Total(*shared), 200'000u);
}

// There are more victims than spare copies, so each must be reclaimed.
TEST(SharedDeviceTest, IgnoresProcessesStoppedOrKilledWithinAnUpdate) {
  const auto shared = NewDevice();
  for (int i = 0; i < 300; ++i) {
    const pid_t victim = fork();
    ASSERT_GE(victim, 0);
    if (victim == 0) {
      prctl(PR_SET_PDEATHSIG, SIGKILL);
      shared->Update([](Device& device) {
        ++device.counters.runs;
        raise(SIGSTOP);
      });
      _exit(0);
    }
    waitpid(victim, nullptr, WUNTRACED);
    EXPECT_TRUE(Count(*shared));
    kill(victim, SIGKILL);
    waitpid(victim, nullptr, 0);
  }
  EXPECT_EQ(Total(*shared), 300u);
}

}  // namespace
}  // namespace npud::sim
