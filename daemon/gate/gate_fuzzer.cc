// Speaks the gate's protocol to npud's end of it, over several connections and
// across restarts, and feeds it damaged records.

#include <spdlog/spdlog.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <fstream>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>

#include "daemon/gate/gate_service.h"
#include "tests/fuzz/fuzz_target.h"

namespace npud::daemon {
namespace {

constexpr int kBudget = 4;

class Input {
 public:
  explicit Input(std::span<const uint8_t> bytes) : bytes_(bytes) {}

  bool empty() const { return bytes_.empty(); }
  std::string Text(size_t size) {
    size = std::min(size, bytes_.size());
    const auto taken = std::exchange(bytes_, bytes_.subspan(size)).first(size);
    return {taken.begin(), taken.end()};
  }
  uint8_t Byte() { return Text(1).c_str()[0]; }
  int64_t Number() {
    constexpr std::array<int64_t, 8> kNumbers = {1, 2,  1'000'000, 3,
                                                 0, -1, INT64_MIN, INT64_MAX};
    return kNumbers[Byte() % kNumbers.size()];
  }

 private:
  std::span<const uint8_t> bytes_;
};

class Npud final : public Arbiter::Watcher {
 public:
  Npud(EventLoop& loop, const std::string& socket)
      : arbiter_(loop, {}), power_(loop, {}, [](const auto& done) { done(); }) {
    arbiter_.set_watcher(this);
    gate_.emplace(loop, arbiter_, events_, power_, Generation::kNpu2,
                  GateOptions{.socket = socket, .user_connections = 6});
    // A damaged record may hold more than any npud would grant.
    most_ = std::max(kBudget, Used());
    arbiter_.SetBudget(kBudget);
    arbiter_.SetMode(core::Mode::kServing);
  }
  ~Npud() {
    gate_.reset();
    Require(Used() == 0 && arbiter_.scheduler().queue().empty(),
            "bookings end with their processes");
  }

  GateService& gate() { return *gate_; }
  Arbiter& arbiter() { return arbiter_; }
  int Used() const { return arbiter_.scheduler().ledger().Used(); }

  void OnSettled() override { Require(Used() <= most_, "the budget holds"); }
  std::string Diagnosis() const override { return std::string(900, 'x'); }
  void OnRefusal(int lost_slots) override {
    Require(lost_slots >= 0 && lost_slots < most_, "a loss is believable");
  }

 private:
  EventLog events_;
  Arbiter arbiter_;
  PowerSwitch power_;
  std::optional<GateService> gate_;
  int most_ = 0;
};

class Session {
 public:
  Session() { Restart(); }
  ~Session() {
    loop_->Call([this] { npud_.reset(); });
    std::filesystem::remove_all(folder_);
  }

  void Step(Input& input) {
    const uint8_t action = input.Byte() % 32;
    UniqueFd& peer = peers_[input.Byte() % peers_.size()];
    if (action == 31) {
      Damage(input);
      Restart();
    } else if (action == 30) {
      const int before = npud_->Used();
      const auto slots = npud_->arbiter().scheduler().ledger().slots.size();
      const auto queued = npud_->arbiter().scheduler().queue().size();
      const bool whole = !damaged_ && queued == 0 && slots <= kBudget;
      Restart();
      Require(!whole || npud_->Used() == before, "a restart keeps the ledger");
    } else if (action == 29) {
      const auto mode = static_cast<core::Mode>(input.Byte() % 4);
      loop_->Call([&] { npud_->arbiter().SetMode(mode); });
    } else if (action >= 26) {
      peer.Reset();
    } else {
      Send(peer, action == 25 ? input.Text(input.Byte() * 2) : Packet(input));
    }
    // A stopped loop makes one pass, and a hang-up takes a second.
    for (int pass = 0; pass < 2; ++pass) {
      loop_->Call([this] { loop_->Stop(); });
      loop_->Run();
    }
    for (const UniqueFd& reader : peers_) CheckReplies(reader);
  }

 private:
  static std::string MakeFolder() {
    std::string path = std::filesystem::temp_directory_path() / "gate-XXXXXX";
    Require(mkdtemp(path.data()) != nullptr, "there is a temporary folder");
    return path;
  }

  static std::string Packet(Input& input) {
    gate::Request request = {
        .type = static_cast<gate::Request::Type>((input.Byte() + 2) % 22),
        .id = input.Byte() % 8U,
        .timeout_ms = input.Number(),
        .count = input.Number()};
    if (const uint8_t created = input.Byte(); created % 4 == 0) {
      request.type = gate::Request::Type::kCreated;
    }
    gate::SetText(request.command, input.Text(input.Byte() % 2));
    gate::SetText(request.label, input.Text(input.Byte() % 3 == 2 ? 170 : 1));
    return {reinterpret_cast<const char*>(&request), sizeof(request)};
  }

  static void CheckReplies(const UniqueFd& peer) {
    gate::Reply reply;
    ssize_t size = 0;
    while ((size = recv(peer.get(), &reply, sizeof(reply), MSG_TRUNC)) > 0) {
      Require(size == sizeof(reply) && reply.version == gate::kVersion,
              "replies are whole");
    }
  }

  void Send(UniqueFd& peer, const std::string& packet) {
    if (send(peer.get(), packet.data(), packet.size(), MSG_NOSIGNAL) >= 0) {
      return;
    }
    std::array<int, 2> ends = {};
    Require(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0,
                       ends.data()) == 0,
            "no descriptor leaks");
    peer.Reset(ends[0]);
    send(peer.get(), packet.data(), packet.size(), MSG_NOSIGNAL);
    loop_->Call([&] {
      npud_->gate().Serve(UniqueFd(ends[1]),
                          {.uid = getuid(), .pid = getpid()});
    });
  }

  void Damage(Input& input) {
    damaged_ = true;
    std::fstream record(socket_ + ".holds");
    record.seekp(input.Byte());
    record << input.Text(input.Byte() % 16);
  }

  void Restart() {
    loop_->Call([this] {
      npud_.reset();
      npud_.emplace(*loop_, socket_);
    });
  }

  const std::string folder_ = MakeFolder();
  const std::string socket_ = folder_ + "/npud.sock";
  const std::unique_ptr<EventLoop> loop_ = EventLoop::Create().value();
  std::optional<Npud> npud_;
  std::array<UniqueFd, 8> peers_;
  bool damaged_ = false;
};

}  // namespace
}  // namespace npud::daemon

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  spdlog::set_level(spdlog::level::off);
  npud::daemon::Input input({data, size});
  npud::daemon::Session session;
  while (!input.empty()) session.Step(input);
  return 0;
}
