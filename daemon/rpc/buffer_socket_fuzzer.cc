// Packets and descriptors of any kind on the buffer socket.

#include <fcntl.h>
#include <spdlog/spdlog.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <filesystem>
#include <optional>
#include <vector>

#include "absl/strings/str_cat.h"
#include "common/os/background.h"
#include "daemon/rpc/buffer_service.h"
#include "tests/fuzz/fuzz_target.h"
#include "tests/fuzz/input.h"

namespace npud::daemon {
namespace {

constexpr uid_t kSender = 1;
constexpr uid_t kOther = 2;
constexpr uint64_t kQuota = 1 << 20;

std::array<UniqueFd, 2> SocketPair(int type) {
  std::array<int, 2> fds;
  Require(socketpair(AF_UNIX, type | SOCK_NONBLOCK, 0, fds.data()) == 0,
          "descriptors are left");
  return {UniqueFd(fds[0]), UniqueFd(fds[1])};
}

class Scene {
 public:
  Scene(EventLoop& loop, fuzz::Input input)
      : loop_(loop),
        input_(input),
        arbiter_(loop, {}),
        pool_(
            loop, [] { return absl::UnknownError("no job is run here"); }, 0,
            [](const auto&) {}),
        executor_({loop, arbiter_, pool_, events_}),
        store_(Limits()),
        environment_{.machine = executor_.environment(),
                     .executor = executor_,
                     .store = store_,
                     .limits = {.user_buffer_bytes = kQuota},
                     .simulated = true},
        connections_(environment_),
        service_(loop, connections_, environment_.users),
        own_token_(Connect(kSender)),
        other_token_(Connect(kOther)) {
    Open();
  }

 private:
  std::string Connect(uid_t uid) {
    auto [ours, theirs] = SocketPair(SOCK_STREAM);
    kept_.push_back(std::move(ours));
    kept_.push_back(connections_.Add(std::move(theirs), {uid}).value());
    const std::string peer = absl::StrCat("fd:", kept_.back().get());
    return connections_.FindByPeer(peer)->token;
  }

  void Open() {
    watch_ = {};
    auto [ours, theirs] = SocketPair(SOCK_SEQPACKET);
    socket_ = std::move(ours);
    service_.Serve(std::move(theirs), {kSender});
    watch_ = loop_.Watch(socket_.get(), EPOLLIN, [this] { Read(); }).value();
    Send();
  }

  // Sets `size_` if the descriptor is a proper buffer.
  UniqueFd MakeDescriptor() {
    const int kind = input_.Byte() % 8;
    if (kind == 6) return {};
    if (kind == 7) return UniqueFd(eventfd(0, 0));
    constexpr int kNeeded = F_SEAL_SHRINK | F_SEAL_SEAL;
    const int seals = kind < 3 ? kNeeded : input_.Byte() % 32;
    const uint64_t size = input_.Number() % (uint64_t{1} << 62);
    UniqueFd fd(memfd_create("fuzz", MFD_ALLOW_SEALING));
    Require(ftruncate(fd.get(), static_cast<off_t>(size)) == 0 &&
                fcntl(fd.get(), F_ADD_SEALS, seals) == 0,
            "a memfd can be made");
    if ((seals & ~F_SEAL_GROW) == kNeeded && size > 0) size_ = size;
    return fd;
  }

  void Send() {
    if (input_.empty()) return loop_.Stop();
    size_.reset();
    const UniqueFd fd = MakeDescriptor();
    const int kind = input_.Byte() % 8;
    v1::AttachBufferRequest request;
    request.set_buffer_token(kind == 3 ? other_token_ : own_token_);
    std::string bytes = request.SerializeAsString();
    if (kind == 4) bytes[input_.Byte() % bytes.size()] ^= 0x41;
    if (kind == 5) bytes = input_.Bytes(size_t{2} * input_.Byte());
    if (kind == 6) bytes += input_.Bytes(input_.Byte() % 8);
    may_hang_up_ = bytes.empty() || bytes.size() > 256;
    if (!request.ParseFromString(bytes) ||
        request.buffer_token() != own_token_ || size_ > kQuota - attached_) {
      size_.reset();
    }
    Require(SendPacket(socket_.get(), bytes, fd.get()).value_or(false),
            "npud keeps reading");
  }

  void Read() {
    const auto packet = ReceivePacket(socket_.get(), 4096);
    if (!packet.ok()) {
      Require(may_hang_up_, "a packet of a sane size is answered");
      return Open();
    }
    v1::AttachBufferResponse response;
    Require(response.ParseFromString((*packet)->bytes), "answers parse");
    Require(response.has_buffer() == size_.has_value(),
            "just the proper buffers are taken");
    attached_ += size_.value_or(0);
    Users& users = environment_.users;
    Require(users.Of({kSender}).buffer_bytes.used() == attached_ &&
                users.Of({kOther}).buffer_bytes.used() == 0,
            "the sender is charged for those alone");
    Send();
  }

  EventLoop& loop_;
  fuzz::Input input_;
  std::vector<UniqueFd> kept_;
  EventLog events_;
  Arbiter arbiter_;
  WorkerPool pool_;
  Executor executor_;
  ArtifactStore store_;
  SessionEnvironment environment_;
  Connections connections_;
  BufferService service_;
  const std::string own_token_;
  const std::string other_token_;
  UniqueFd socket_;
  EventLoop::Handle watch_;
  uint64_t attached_ = 0;
  // What the latest packet should lead to.
  std::optional<uint64_t> size_;
  bool may_hang_up_ = false;
};

auto CountDescriptors() {
  return std::ranges::distance(
      std::filesystem::directory_iterator("/proc/self/fd"));
}

}  // namespace
}  // namespace npud::daemon

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  spdlog::set_level(spdlog::level::off);
  const auto loop = npud::EventLoop::Create().value();
  const auto before = npud::daemon::CountDescriptors();
  std::optional<npud::daemon::Scene> scene;
  loop->Call([&] { scene.emplace(*loop, npud::fuzz::Input({data, size})); });
  loop->Run();
  loop->Call([&] { scene.reset(); });
  npud::AwaitBackground();
  npud::Require(npud::daemon::CountDescriptors() == before,
                "no descriptor is leaked");
  return 0;
}
