// One domain's workers lie, babble and die, while another's are honest.

#include <sys/epoll.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>
#include <list>
#include <set>
#include <vector>

#include "common/base/text.h"
#include "common/os/shared_memory.h"
#include "common/os/unix_socket.h"
#include "common/ring/ring.h"
#include "tests/fuzz/input.h"
#include "daemon/fuzz/stage.h"
#include "daemon/worker/wire.h"
#include "tests/fuzz/fuzz_target.h"

namespace npud::fuzz {
namespace {

constexpr int kBudget = 3;
constexpr int kTasksEach = 4;
// A worker learns whom it serves from the size of the design.
constexpr uint64_t kHonestSize = 1;
constexpr uint64_t kHostileSize = 2;

std::shared_ptr<Blob> MakeBlob(uint64_t size) {
  return std::make_shared<Blob>(CreateSharedMemory(size).value(), size, true);
}

std::vector<wire::FromWorker> HonestAnswers(const wire::ToWorker& command) {
  wire::FromWorker first;
  if (command.has_prepare()) {
    first.mutable_prepared()->set_slot(command.prepare().slot());
  } else if (command.has_create()) {
    first.mutable_created()->set_slot(command.create());
  } else if (command.has_destroy()) {
    first.set_destroyed(command.destroy());
  } else if (command.route().number() == 1) {
    first.mutable_ring_ended()->set_ring(command.route().ring());
  } else if (command.has_run()) {
    first.set_claimed(command.run().job());
    wire::FromWorker second;
    second.mutable_finished()->set_job(command.run().job());
    second.mutable_finished()->set_state(v1::RUN_STATE_COMPLETED);
    return {first, second};
  } else {
    return {};
  }
  return {first};
}

class Actor {
 public:
  // `claimed` has the hostile domain's jobs that were properly claimed.
  Actor(EventLoop& loop, Puppet puppet, Input& input,
        std::set<uint64_t>& claimed)
      : puppet_(std::move(puppet)),
        pidfd_(static_cast<int>(syscall(SYS_pidfd_open, puppet_.pid, 0))),
        input_(input),
        claimed_(claimed) {
    for (const int fd : {puppet_.contexts.get(), puppet_.runs.get()}) {
      watches_.push_back(
          loop.Watch(fd, EPOLLIN, [this, fd] { OnReadable(fd); }).value());
    }
    wire::FromWorker opened;
    opened.mutable_opened();
    Send(puppet_.contexts.get(), opened.SerializeAsString());
  }

 private:
  void OnReadable(int fd) {
    const auto packet = ReceivePacket(fd, wire::kMaxPacketBytes);
    if (!packet.ok()) return Die();
    if (!packet->has_value()) return;
    wire::ToWorker command;
    Require(command.ParseFromString((*packet)->bytes), "commands parse");
    hostile_ |= command.prepare().size() == kHostileSize;
    Require(!hostile_ || !claimed_.contains(command.run().job()),
            "a claimed run is never sent again");
    for (wire::FromWorker& answer : HonestAnswers(command)) {
      if (hostile_ && !Misbehave(fd, answer)) return Die();
      const bool sent = Send(fd, answer.SerializeAsString());
      if (sent && hostile_ && !lied_ && answer.has_claimed()) {
        claimed_.insert(answer.claimed());
      }
    }
  }

  // Returns whether the true answer follows. It always does or the worker dies,
  // since silence would only make the fuzzer wait for a timeout.
  bool Misbehave(int fd, const wire::FromWorker& truth) {
    const int choice = input_.Byte() % 16;
    if (choice < 12) return choice != 11;
    lied_ = true;
    wire::FromWorker lie = truth;
    for (int i = input_.Byte() % 3; i >= 0; --i) input_.Alter(lie);
    Send(fd, choice == 12 ? input_.Bytes(input_.Byte() % 32)
                          : lie.SerializeAsString());
    return true;
  }

  static bool Send(int fd, const std::string& bytes) {
    return SendPacket(fd, bytes).value_or(false);
  }

  void Die() {
    watches_.clear();
    syscall(SYS_pidfd_send_signal, pidfd_.get(), SIGKILL, nullptr, 0);
  }

  const Puppet puppet_;
  const UniqueFd pidfd_;
  Input& input_;
  std::set<uint64_t>& claimed_;
  bool hostile_ = false;
  bool lied_ = false;
  std::vector<EventLoop::Handle> watches_;
};

class Scene {
 public:
  Scene(EventLoop& loop, Input input)
      : loop_(loop), input_(input), stage_(loop, kBudget, [this](Puppet p) {
          actors_.emplace_back(loop_, std::move(p), input_, claimed_);
        }) {
    for (const uint64_t size : {kHostileSize, kHonestSize}) {
      members_.push_back(stage_.domains().Join({}));
      for (int i = 0; i < kTasksEach; ++i) Start(*members_.back(), size);
    }
  }

 private:
  void Start(const Domains::Membership& member, uint64_t size) {
    const uint8_t choice = input_.Byte();
    Task task;
    task.request.tenant = member.tenant;
    task.request.key = choice % 2 == 0 ? "even" : "odd";
    task.design.blob = MakeBlob(size);
    task.run_timeout = absl::Minutes(1);
    task.submitted = EventLoop::Now();
    task.origin = stage_.arbiter().events().NewJob(std::make_shared<Owner>());
    if (choice % 4 == 3) {
      task.ring = std::make_shared<RingPort>();
      task.ring->blob = MakeBlob(sizeof(ring::Ring));
      task.ring->on_closed = [](const v1::RingClosed& closed) {};
    }
    task.done = [this, size, id = ++started_](const auto& result) {
      Require(ended_.insert(id).second, "a task ends once");
      Require(size == kHostileSize ||
                  (result.ok() && result->state() == v1::RUN_STATE_COMPLETED),
              "another domain's tasks complete");
      const std::string text = result.ok()
                                   ? result->detail()
                                   : std::string(result.status().message());
      Require(text == Printable(text, 1 << 20), "a worker's text stays text");
      if (std::ssize(ended_) == started_) Leave();
    };
    member.domain.Start(std::move(task));
  }

  void Leave() {
    timer_ = loop_.After(absl::Microseconds(100), [this] {
      members_.clear();
      stage_.arbiter().scheduler().ledger().Used() > 0 ? Leave() : loop_.Stop();
    });
  }

  EventLoop& loop_;
  Input input_;
  std::set<uint64_t> claimed_;
  std::list<Actor> actors_;
  Stage stage_;
  std::vector<std::shared_ptr<const Domains::Membership>> members_;
  int started_ = 0;
  std::set<int> ended_;
  EventLoop::Handle timer_;
};

}  // namespace
}  // namespace npud::fuzz

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  npud::fuzz::Play<npud::fuzz::Scene>(npud::fuzz::Input({data, size}));
  return 0;
}
