#include "daemon/session/session.h"

#include <unistd.h>

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "common/base/labels.h"
#include "common/base/status_macros.h"
#include "common/base/text.h"
#include "common/os/file.h"

namespace npud::daemon {
namespace {

constexpr size_t kMaxNameBytes = 256;

}  // namespace

Session::Session(SessionEnvironment& environment, const Peer& peer)
    : environment_(environment),
      owner_(std::make_shared<const Owner>(Owner{
          .uid = peer.uid, .pid = peer.pid, .container = peer.container})),
      confined_(peer.confined),
      administrator_(
          !peer.confined &&
          (peer.uid == 0 || peer.uid == geteuid() ||
           std::ranges::count(peer.groups, environment.admin_group) > 0)),
      quotas_(environment.users.Of(peer.user())),
      buffers_(quotas_) {
  JoinCommand("");
}

void Session::JoinCommand(const std::string& untrusted_token) {
  const std::string token =
      CommandOf(user(), untrusted_token.substr(0, kMaxNameBytes));
  if (!token.empty())
    command_ = environment_.machine.arbiter.JoinCommand(owner_->uid, token);
}

absl::Status Session::Hello(const v1::HelloRequest& untrusted) {
  if (membership_ != nullptr || next_kernel_ > 1) {
    return absl::InvalidArgumentError(
        "Hello must come before this connection's first load or job; for "
        "another share group, open another connection");
  }
  const std::string& group = untrusted.share_group();
  if (group.size() > kMaxNameBytes || group != Printable(group)) {
    return absl::InvalidArgumentError(absl::StrCat(
        "the share group ", Quoted(group), " is not usable; choose ",
        "printable text of up to ", kMaxNameBytes, " bytes"));
  }
  wants_exclusivity_ = untrusted.exclusive();
  Owner owner = *owner_;
  owner.label =
      user().in_known_container()
          ? NestLabel(untrusted.host(), untrusted.label(), kMaxNameBytes)
          : Printable(untrusted.label(), kMaxNameBytes);
  owner.share_group = group;
  owner_ = std::make_shared<const Owner>(std::move(owner));
  JoinCommand(untrusted.command());
  return absl::OkStatus();
}

Domain& Session::domain() {
  if (membership_ == nullptr) {
    membership_ = environment_.executor.Join(*owner_);
    Arbiter& arbiter = environment_.machine.arbiter;
    // The rest of its share group must stay out too.
    const core::TenantId tenant = command_             ? *command_
                                  : wants_exclusivity_ ? arbiter.NewTenant()
                                                       : membership_->tenant;
    jobs_.emplace(environment_.machine, tenant);
    if (wants_exclusivity_) {
      jobs_->SetHeld(true);
      exclusivity_.emplace(
          arbiter, *owner_, tenant,
          [this](const std::optional<JobEnd>& denial) {
            denial ? jobs_->EndAllUnstarted(*denial) : jobs_->SetHeld(false);
          },
          std::bind_front(&Session::Refuse, this));
    }
  }
  return membership_->domain;
}

absl::StatusOr<v1::LoadKernelResponse> Session::LoadKernel(
    const v1::KernelSpec& untrusted, const Uploads& uploads) {
  if (kernels_.size() >= kMaxKernels) {
    return absl::ResourceExhaustedError(absl::StrCat(
        "this client has ", kMaxKernels, " kernels already; release some"));
  }
  KernelLoader loader(environment_.store, environment_.target, user(), uploads);
  if (const auto missing = loader.Missing(untrusted); !missing.empty()) {
    v1::LoadKernelResponse response;
    response.mutable_missing()->Assign(missing.begin(), missing.end());
    return response;
  }
  NPUD_ASSIGN_OR_RETURN(Kernel kernel, loader.Load(untrusted));
  if (untrusted.pinned()) kernel.pin = PinFor(kernel);
  v1::LoadKernelResponse response = Describe(kernel);
  response.set_kernel(next_kernel_);
  kernels_[next_kernel_++] = std::make_shared<Kernel>(std::move(kernel));
  return response;
}

std::shared_ptr<Pin> Session::PinFor(const Kernel& kernel) {
  std::erase_if(pins_,
                [](const auto& entry) { return entry.second.expired(); });
  const std::string& design = kernel.design->sha256;
  std::shared_ptr<Pin> pin = pins_[design].lock();
  if (pin == nullptr ||
      (pin->context && pin->context != pin->membership->domain.Find(design))) {
    Owner owner = *owner_;
    owner.share_group.clear();
    pin = std::make_shared<Pin>(Pin{environment_.executor.Join(owner)});
    pins_[design] = pin;
  }
  return pin;
}

absl::StatusOr<JobId> Session::Submit(std::shared_ptr<const v1::Job> untrusted,
                                      const Uploads& uploads, Done done,
                                      RingPorts::ClosedHandler on_ring_closed) {
  NPUD_RETURN_IF_ERROR(refusal_);
  Domain& own = domain();
  // A connection's first job is free, so one client's flood refuses no other.
  const Quota::Charge charge = quotas_.jobs.Take(1);
  if (charge == nullptr && !idle()) {
    return absl::ResourceExhaustedError(absl::StrCat(
        "this user has ", quotas_.jobs.limit(),
        " unfinished jobs; wait for some, or raise npud's --user-jobs"));
  }
  const ExecutorEnvironment& machine = environment_.machine;
  const auto job = std::make_shared<Job>();
  job->request.origin = machine.arbiter.NewJob(owner_);
  job->submitted = machine.loop.Now();
  const auto check = std::make_shared<JobCheck>(kernels_, buffers_, own);
  KernelLoader loader(environment_.store, environment_.target, user(), uploads);
  absl::Status status =
      check->Check(*untrusted, loader, environment_.limits, *job);
  if (status.ok())
    status = OfferRing(*untrusted, *job, std::move(on_ring_closed));
  if (!status.ok()) {
    machine.events.Record(JobEvent(job->request.origin, job->submitted,
                                   machine.loop.Now(), Rejected(status)));
    return status;
  }
  job->on_next = [check](Job& next) { check->RequireContext(next); };
  job->on_end = [this, check, charge, id = job->id(),
                 done = std::move(done)](JobEnd end) {
    if (exclusivity_ && jobs_->size() == 0)
      exclusivity_->WithdrawUnlessGranted();
    end.result.set_job(id);
    end.result.set_simulated(environment_.simulated);
    end.result.set_power_mode(environment_.machine.events.power_mode());
    done(check->Conclude(std::move(end)));
  };
  if (exclusivity_) exclusivity_->Request();
  std::vector<InlineInput> inputs = check->TakeInputs();
  job->filling = !inputs.empty();
  jobs_->Add(job);
  if (job->filling) Fill(job, std::move(inputs), std::move(untrusted));
  return job->id();
}

void Session::Fill(const std::shared_ptr<Job>& job,
                   std::vector<InlineInput> inputs,
                   std::shared_ptr<const v1::Job> request) {
  size_t bytes = 0;
  for (const InlineInput& input : inputs) bytes += input.data.size();
  const auto status = std::make_shared<absl::Status>();
  environment_.machine.loop.Offload(
      bytes,
      [status, inputs = std::move(inputs), request = std::move(request)] {
        for (const InlineInput& input : inputs)
          status->Update(WriteAll(input.memory->get(), input.data));
      },
      // Only the queue keeps a job that is filling, so this session exists too.
      [this, status, weak = std::weak_ptr(job)] {
        const auto filled = weak.lock();
        if (filled == nullptr) return;
        filled->filling = false;
        status->ok() ? jobs_->StartNext()
                     : jobs_->EndUnstarted(filled->id(), Rejected(*status));
      });
}

absl::Status Session::OfferRing(const v1::Job& untrusted, Job& job,
                                RingPorts::ClosedHandler on_closed) {
  if (untrusted.ring() == 0 || !on_closed) return absl::OkStatus();
  auto tell = [simulated = environment_.simulated,
               on_closed = std::move(on_closed)](v1::RingClosed closed) {
    if (closed.has_failure())
      closed.mutable_failure()->set_simulated(simulated);
    on_closed(std::move(closed));
  };
  NPUD_ASSIGN_OR_RETURN(auto port,
                        rings_.For(untrusted, buffers_, std::move(tell)));
  if (port == nullptr) return absl::OkStatus();
  job.route = {.port = std::move(port), .batching = environment_.batching};
  if (untrusted.has_lasting_route())
    job.route->lasting = untrusted.lasting_route();
  return absl::OkStatus();
}

void Session::Cancel(JobId id) {
  if (jobs_)
    jobs_->EndUnstarted(
        id, Cancelled(absl::CancelledError("cancelled while queued")));
}

void Session::Evict(uint64_t id,
                    std::function<void(absl::StatusOr<bool>)> done) {
  const auto it = kernels_.find(id);
  if (it == kernels_.end()) {
    return done(absl::NotFoundError(
        absl::StrCat("this connection has no kernel ", id, "; load it first")));
  }
  const Kernel& kernel = *it->second;
  if (kernel.pin) {
    kernel.pin->context.reset();
    kernel.pin->evicted = true;
  }
  (kernel.pin ? kernel.pin->membership->domain : domain())
      .Evict(kernel.design->sha256, std::move(done));
}

void Session::Release(const v1::ReleaseRequest& untrusted) {
  rings_.Release(untrusted);
  for (const uint64_t id : untrusted.kernels()) kernels_.erase(id);
  for (const uint64_t id : untrusted.buffers()) buffers_.Release(id);
}

void Session::Refuse(const absl::Status& cause) {
  refusal_ = cause;
  rings_.CloseAll();
  if (jobs_) jobs_->EndAllUnstarted(Cancelled(cause));
}

}  // namespace npud::daemon
