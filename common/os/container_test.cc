#include "common/os/container.h"

#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <string>

#include "common/base/user_id.h"

namespace npud {
namespace {

constexpr char kOnHost[] = "Name:\tnpud\nNSpid:\t700\nNSpgid:\t700\n";
constexpr char kBelow[] = "Name:\ttest\nNSpid:\t900\t1\nNSpgid:\t900\t1\n";

std::string Id(char digit = 'a') {
  std::string id(64, digit);
  return id;
}

std::string Short(char digit = 'a') { return Id(digit).substr(0, 12); }

ProcFiles Service() { return {"0::/system.slice/npud.service\n", kOnHost}; }

TEST(Locate, KnowsEachEnginesCgroups) {
  for (const std::string& cgroup : {
           "0::/system.slice/docker-" + Id() + ".scope\n",
           "9:pids:/docker/" + Id() + "\n0::/\n",
           "0::/machine.slice/libpod-" + Id() + ".scope/container\n",
           "0::/user.slice/user@1000.service/libpod-" + Id() + ".scope\n",
           "0::/kubepods/besteffort/pod5f2c-11/" + Id() + "\n",
           "0::/kubepods.slice/cri-containerd-" + Id() + ".scope\n",
           "0::/system.slice/kubepods-pod1.slice:cri-containerd:" + Id() + "\n",
           "0::/kubepods.slice/crio-" + Id() + ".scope\n",
       }) {
    // Even with the host's pids.
    EXPECT_EQ(Locate({cgroup, kOnHost}, Service()),
              (Whereabouts{Short(), true}))
        << cgroup;
  }
  EXPECT_EQ(
      Locate({"0::/lxc.payload.ci/init.scope\n", kBelow}, Service()).container,
      "ci");
  EXPECT_EQ(
      Locate({"0::/machine.slice/systemd-nspawn@ci.service/payload\n", kBelow},
             Service())
          .container,
      "ci");
}

TEST(Locate, LeavesTheHostsProcessesOnTheHost) {
  for (const std::string& cgroup :
       {std::string("0::/user.slice/user-1000.slice/session-3.scope\n"),
        std::string("0::/system.slice/docker.service\n"),
        "0::/machine.slice/libpod-conmon-" + Id() + ".scope\n"}) {
    EXPECT_EQ(Locate({cgroup, kOnHost}, Service()), Whereabouts()) << cgroup;
  }
}

TEST(Locate, IgnoresCgroupsThatAContainerMakesItself) {
  const std::string nested = "0::/docker/" + Id() + "/docker/" + Id('b') + "\n";
  EXPECT_EQ(Locate({nested, kBelow}, Service()).container, Short());
}

TEST(Locate, CountsTheViewersOwnContainerAsNone) {
  const ProcFiles inside = {"0::/docker/" + Id() + "\n", kOnHost};
  EXPECT_EQ(Locate(inside, inside), Whereabouts());
  EXPECT_EQ(Locate({"0::/docker/" + Id('b') + "\n", kOnHost}, inside).container,
            Short('b'));
  const std::string nested = "0::/docker/" + Id() + "/docker/" + Id('b') + "\n";
  EXPECT_EQ(Locate({nested, kBelow}, inside).container, Short('b'));
}

TEST(Locate, KnowsAContainerWithoutCgroupsByItsMounts) {
  const std::string mounts =
      "7 6 0:9 /cache/" + Id('b') + " /data rw - tmpfs t rw\n" +
      "8 6 0:9 /overlay-containers/" + Id() +
      "/userdata/hostname /etc/hostname rw - tmpfs t rw\n";
  EXPECT_EQ(Locate({"0::/\n", kBelow, mounts}, Service()),
            (Whereabouts{Short(), true}));
}

TEST(Locate, ASandboxIsConfinedButStaysItsUser) {
  EXPECT_EQ(Locate({"0::/\n", kBelow}, Service()), (Whereabouts{"", true}));
}

TEST(Locate, TrustsNoProcessThatItCannotLookAt) {
  const Whereabouts unknown = {kUnknownContainer, true};
  EXPECT_EQ(Locate(getpid()), Whereabouts());
  EXPECT_EQ(Locate(0), unknown);
  const pid_t child = fork();
  if (child == 0) _exit(0);
  siginfo_t info;
  ASSERT_EQ(waitid(P_PID, child, &info, WEXITED | WNOWAIT), 0);
  EXPECT_EQ(Locate(child), unknown);
  ASSERT_EQ(waitpid(child, nullptr, 0), child);
  EXPECT_EQ(Locate(child), unknown);
}

}  // namespace
}  // namespace npud
