#include "daemon/app/notifier.h"

#include <gtest/gtest.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <optional>
#include <string>

#include "absl/strings/str_cat.h"
#include "common/os/unique_fd.h"

namespace npud::daemon {
namespace {

// All that systemd hears in three ticks, if the core is next due at `due`.
std::string HeardWhenCoreIsDue(absl::Duration due) {
  const std::string name = absl::StrCat("@npud-notifier-test-", getpid());
  sockaddr_un address = {.sun_family = AF_UNIX};
  name.copy(address.sun_path + 1, name.size(), 1);
  const UniqueFd manager(socket(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK, 0));
  EXPECT_EQ(bind(manager.get(), reinterpret_cast<sockaddr*>(&address),
                 offsetof(sockaddr_un, sun_path) + name.size()),
            0);
  setenv("NOTIFY_SOCKET", name.c_str(), 1);
  setenv("WATCHDOG_USEC", "4000", 1);

  const auto loop = EventLoop::Create().value();
  std::optional<Notifier> notifier;
  int asked = 0;
  loop->Call([&] {
    notifier.emplace(*loop, [&] {
      if (++asked == 6) loop->Stop();
      return Notifier::Vitals{"ready", loop->Now() + due};
    });
  });
  loop->Run();
  loop->Call([&] { notifier.reset(); });

  std::string heard;
  std::array<char, 256> message;
  for (ssize_t size = 0; size >= 0;
       size = recv(manager.get(), message.data(), message.size(), 0)) {
    heard.append(message.data(), size);
  }
  return heard;
}

TEST(Notifier, FeedsTheWatchdogForACoreWithNothingOverdue) {
  for (const absl::Duration due : {absl::InfiniteDuration(), absl::Hours(1)}) {
    EXPECT_NE(HeardWhenCoreIsDue(due).find("WATCHDOG=1"), std::string::npos);
  }
}

TEST(Notifier, StarvesItForAStuckCoreThoughTheLoopRuns) {
  EXPECT_EQ(HeardWhenCoreIsDue(-absl::Seconds(1)), "STATUS=ready\n");
}

}  // namespace
}  // namespace npud::daemon
