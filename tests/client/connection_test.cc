// A connection's start and end, and fork().

#include <sys/socket.h>
#include <sys/wait.h>

#include <cstdlib>

#include "common/os/unix_socket.h"
#include "tests/client/fixture.h"

namespace npud::test {
namespace {

class ConnectionTest : public ClientTest {
 protected:
  ~ConnectionTest() override { std::filesystem::remove_all(folder_); }

  std::string socket() const { return folder_ + "/npud.sock"; }

 private:
  // Not TempDir(), which may be too deep for a socket's path.
  std::string folder_ = [] {
    std::string name = "/tmp/npud-test-XXXXXX";
    return mkdtemp(name.data()) != nullptr ? name : "";
  }();
};

int ExitCodeOf(pid_t child) {
  int status = -1;
  waitpid(child, &status, 0);
  return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
}

TEST_F(ConnectionTest, SaysThatThereIsNoDaemon) {
  EXPECT_TRUE(Fails(Client::Connect({.socket = socket()}),
                    StatusCode::kUnavailable, socket()));
}

TEST_F(ConnectionTest, GivesUpOnASilentDaemon) {
  const UniqueFd silent = ListenUnix(socket(), SOCK_STREAM).value();
  EXPECT_TRUE(
      Fails(Client::Connect({.socket = socket(),
                             .answer_timeout = std::chrono::milliseconds(50)}),
            StatusCode::kUnavailable, "no answer"));
}

TEST_F(ConnectionTest, ClosingFreesEverythingButTheMemory) {
  const Kernel kernel = Load("add_1");
  ASSERT_TRUE(kernel.Run({in, out}).ok());
  const Future hung = Load("hang").Submit({in, in});
  client = Client::Connect().value();
  EXPECT_TRUE(Fails(hung.Wait(), StatusCode::kAborted, "closed"));
  EXPECT_TRUE(Fails(kernel.Run({in, out}), StatusCode::kUnavailable, "closed"));
  WaitUntil(
      [&] { return Status().budget.used == 0 && Status().connections == 1; });
  EXPECT_TRUE(Holds(out, 2));
}

TEST_F(ConnectionTest, AForkedChildGetsErrorsAndDisturbsNothing) {
  Kernel kernel = Load("accumulator");
  ASSERT_TRUE(kernel.Run({in, out}).ok());
  const Client other = Client::Connect().value();
  const Buffer buffer = other.Allocate<int32_t>(kWords).value();
  const Future hung =
      other.Load(Design("hang"))
          .value()
          .Submit({buffer, buffer},
                  {.run_timeout = std::chrono::milliseconds(200)});
  const pid_t child = fork();
  if (child == 0) {
    const StatusCode code = StatusCode::kUnavailable;
    const bool refused = Fails(kernel.Run({in, out}), code, "fork") &&
                         Fails(client.Allocate(4), code, "fork") &&
                         Fails(client.GetStatus(), code, "fork") &&
                         Fails(Client::Connect(), code, "fork") &&
                         !hung.Wait().ok() && Holds(out, 1);
    hung.Cancel();
    kernel = {};
    in = out = {};
    client.~Client();
    _exit(refused ? 0 : 1);
  }
  EXPECT_EQ(ExitCodeOf(child), 0);
  EXPECT_TRUE(Fails(hung.Wait(), StatusCode::kAborted));
  EXPECT_EQ(kernel.Run({in, out}).value().context, ContextUse::kReused);
}

TEST_F(ConnectionTest, AForkedChildCannotKeepTheConnectionOpen) {
  const auto count_sockets = [] {
    int count = 0;
    // The standard three may be sockets of the test runner's.
    for (int fd = 3; fd < 1024; ++fd) count += GetPeer(fd).ok() ? 1 : 0;
    return count;
  };
  // Those of earlier tests close in the background.
  WaitUntil([&] { return count_sockets() == 3; });
  const pid_t child = fork();
  if (child == 0) _exit(count_sockets());
  EXPECT_EQ(ExitCodeOf(child), 0);
}

}  // namespace
}  // namespace npud::test
