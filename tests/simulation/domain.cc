// A domain: clients with jobs, and a worker that takes one order at a time.

#include <algorithm>
#include <map>
#include <string>
#include <vector>

#include "tests/simulation/actors.h"

namespace npud::simulation {
namespace {

using core::SlotId;
using Type = core::Decision::Type;

class Domain : public Actor {
 public:
  Domain(World& world, const DomainPlan& plan)
      : world_(world), random_(world.random), plan_(plan) {
    lingers = plan.hog;
  }

  void Start() override {
    clients_.resize(plan_.clients, {.jobs_left = plan_.jobs});
    for (Client& client : clients_) NextJob(client);
  }

  void OnDecision(const core::Decision& decision) override {
    const SlotId slot = decision.slot;
    if (decision.type == Type::kTurnExpired) return Kill();
    if (decision.type == Type::kCreate) return Create(slot);
    if (decision.type == Type::kEvict) return Evict(slot);
    Client& client =
        *std::ranges::find(clients_, decision.ticket, &Client::ticket);
    if (decision.type == Type::kPrepare) return Prepare(client, slot);
    if (decision.type == Type::kLease) return Run(client, slot);
    if (decision.type == Type::kDeny) return EndJob(client);
    if (plan_.hog) EndJobAfter(client, random_.UpToMs(20));
  }

  void OnRestart() override {
    DropWorker();
    for (Client& client : clients_) {
      if (client.ticket != core::TicketId{}) Ask(client);
    }
  }

  void Kill() override {
    world_.Note(this, "loses its worker");
    const bool runs_on =
        !done && std::ranges::any_of(clients_, &Client::running);
    for (auto& [slot, loaded] : slots_) {
      if (runs_on && loaded.context && !loaded.context->creating) {
        world_.Ending(*this, slot, std::exchange(loaded.context, nullptr));
      } else {
        world_.Freed(*this, slot);
      }
    }
    if (runs_on)
      world_.After(nullptr, random_.UpToMs(8000),
                   [this] { world_.LetGo(*this); });
    DropWorker();
    for (Client& client : clients_) {
      if (client.slot != SlotId{} || (done && plan_.hog)) EndJob(client);
    }
  }

 private:
  struct Client {
    int jobs_left = 0;
    core::Request request;
    core::TicketId ticket{};
    SlotId slot{};
    bool running = false;
  };

  struct Loaded {
    core::Request request;
    Context* context = nullptr;
  };

  bool pinned() const { return plan_.base.kind == core::Kind::kPinned; }

  void NextJob(Client& client) {
    if (done) return;
    if (!plan_.hog && client.jobs_left-- == 0) {
      if (++finished_ < plan_.clients) return;
      // A share group's contexts outlive its clients.
      if (pinned() || random_.OneIn(2)) {
        DropWorker();
        world_.RemoveHolder(*this);
      }
      return world_.Done(*this);
    }
    client.request = plan_.base;
    client.request.key = std::to_string(random_.Between(1, plan_.designs));
    if (!plan_.hog) {
      if (random_.OneIn(4)) client.request.priority = random_.Between(-2, 2);
      client.request.may_create = !random_.OneIn(30);
      // A client of the share group that belongs to another command.
      if (plan_.clients > 1 && random_.OneIn(10)) {
        client.request.tenant = world_.NewTenant();
      }
    }
    Ask(client);
    if (!plan_.hog && random_.OneIn(15)) {
      EndJobAfter(client, random_.UpToMs(60));  // The client cancels.
    }
  }

  void Ask(Client& client) {
    core::Request request = client.request;
    if (!plan_.hog && random_.OneIn(15)) {
      request.deadline = world_.now() + random_.UpToMs(200);
    }
    client.slot = {};
    client.running = false;
    client.ticket = world_.Submit(*this, request);
  }

  void EndJobAfter(Client& client, absl::Duration delay) {
    world_.After(this, delay, [this, &client, ticket = client.ticket] {
      if (client.ticket != ticket) return;
      if (client.running && random_.OneIn(20)) {
        world_.Discard(*this, client.slot);  // The run failed.
      }
      EndJob(client);
    });
  }

  void EndJob(Client& client) {
    world_.Release(*this, std::exchange(client.ticket, {}));
    client.slot = {};
    client.running = false;
    int pause_ms = random_.OneIn(2) ? 0 : 50;
    if (random_.OneIn(pinned() ? 4 : 40)) pause_ms = 8000;
    if (plan_.hog) pause_ms = world_.mode() == core::Mode::kSick ? 2000 : 0;
    world_.After(this, random_.UpToMs(pause_ms),
                 [this, &client] { NextJob(client); });
  }

  void Run(Client& client, SlotId slot) {
    const auto it = slots_.find(slot);
    const Context* context = it == slots_.end() ? nullptr : it->second.context;
    if (!world_.Require(context != nullptr && !context->creating &&
                            it->second.request.key == client.request.key,
                        "a lease is on no context, or on the wrong one")) {
      return;
    }
    world_.Require(!context->broken, "a lease is on a broken context");
    client.slot = slot;
    client.running = true;
    if (plan_.hog) return;
    EndJobAfter(client, random_.UpToMs(random_.OneIn(8) ? 400 : 10));
  }

  // The worker's next task. It is void if the worker dies first.
  template <typename Task>
  void Work(absl::Duration time, Task task) {
    busy_until_ = std::max(busy_until_, world_.now()) + time;
    world_.After(this, busy_until_ - world_.now(),
                 [this, task, worker = worker_] {
                   if (worker == worker_) task();
                 });
  }

  void Prepare(Client& client, SlotId slot) {
    client.slot = slot;
    slots_[slot].request = client.request;
    Work(random_.UpToMs(10), [this, slot] {
      if (!random_.OneIn(40)) return world_.Prepared(*this, slot);
      world_.Freed(*this, slot);
      OnLoadFailed(slot);
    });
  }

  void Create(SlotId slot) {
    Loaded& loaded = slots_.at(slot);
    loaded.context = world_.device.Begin({.holder = id,
                                          .tenant = loaded.request.tenant,
                                          .columns = loaded.request.columns});
    // A stopped worker, which the end of its turn kills. Not a hog's, whose
    // absence would rescue those that it starves.
    if (!plan_.hog && random_.OneIn(200)) return;
    Work(random_.UpToMs(40), [this, slot, &loaded] {
      const auto outcome = world_.FinishCreation(*this, slot, loaded.context);
      if (outcome != Device::Outcome::kCreated) loaded.context = nullptr;
      if (outcome == Device::Outcome::kFault) OnLoadFailed(slot);
    });
  }

  void OnLoadFailed(SlotId slot) {
    slots_.erase(slot);
    for (Client& client : clients_) {
      if (client.slot == slot) EndJob(client);
    }
  }

  void Evict(SlotId slot) {
    Work(random_.UpToMs(10), [this, slot] {
      const Context* context = slots_.at(slot).context;
      slots_.erase(slot);
      world_.device.Remove(context);
      world_.Freed(*this, slot);
      if (context == nullptr || !world_.policy.partitions) return;
      for (auto& [other, loaded] : slots_) {
        if (loaded.context) loaded.context->broken = !loaded.context->creating;
      }
      world_.Require(std::ranges::none_of(clients_, &Client::running),
                     "an eviction breaks a context that is in use");
    });
  }

  void DropWorker() {
    for (auto& [slot, loaded] : slots_) world_.device.Remove(loaded.context);
    slots_.clear();
    busy_until_ = world_.now();
    ++worker_;
  }

  World& world_;
  Random& random_;
  const DomainPlan plan_;
  std::vector<Client> clients_;
  int finished_ = 0;
  std::map<SlotId, Loaded> slots_;
  int worker_ = 0;
  absl::Time busy_until_;
};

}  // namespace

std::unique_ptr<Actor> NewDomain(World& world, const DomainPlan& plan) {
  return std::make_unique<Domain>(world, plan);
}

}  // namespace npud::simulation
