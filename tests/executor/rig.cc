#include "tests/executor/rig.h"

#include "common/os/shared_memory.h"

namespace npud::daemon {

Rig::Rig(int budget, const core::Policy& policy)
    : arbiter(*loop, policy),
      pool(
          *loop, [this] { return npu.Launch(); }, /*spares=*/1,
          [](const auto&) {}) {
  arbiter.set_watcher(&npu);
  loop->Call([&] {
    arbiter.SetBudget(budget);
    arbiter.SetMode(core::Mode::kServing);
  });
}

FakeClient::FakeClient(Rig& rig, bool faulty, const std::string& share_group)
    : rig_(rig),
      owner_(std::make_shared<const Owner>(Owner{.share_group = share_group})),
      design_(std::make_shared<Blob>(
          UniqueFd(), faulty ? FakeNpu::kFaultyDesignSize : 1, false)),
      membership_(rig.executor.Join(*owner_)),
      queue_(rig.executor.environment(), membership_->tenant) {
  ring_->blob = std::make_shared<Blob>(
      CreateSharedMemory(sizeof(ring::Ring)).value(), sizeof(ring::Ring), true);
  mapping_ = Mapping::Create(ring_->blob->fd()->get(), sizeof(ring::Ring),
                             Mapping::Access::kReadWrite)
                 .value();
  ring_->on_closed = [this](const v1::RingClosed& closed) {
    if (on_ring_closed) on_ring_closed(closed);
    ring().Reset();
  };
}

std::shared_ptr<Job> FakeClient::MakeJob(const std::string& design,
                                         bool with_ring) {
  auto job = std::make_shared<Job>();
  job->submitted = rig_.loop->Now();
  job->request = {.origin = rig_.arbiter.NewJob(owner_),

                  .deadline = job->submitted + absl::Minutes(10)};
  job->queue_timeout = absl::Minutes(10);
  job->run_timeout = absl::Minutes(2);
  AddLeg(*job, design);
  if (with_ring) job->route = {.port = ring_, .lasting = v1::LastingRoute()};
  return job;
}

void FakeClient::AddLeg(Job& job, const std::string& design) {
  Leg leg;
  leg.domain = &membership_->domain;
  leg.key = design;
  leg.design.blob = design_;
  if (!job.legs.empty()) leg.run.set_first_step(job.legs.size());
  job.legs.push_back(std::move(leg));
}

}  // namespace npud::daemon
