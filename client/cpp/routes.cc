#include "client/cpp/routes.h"

#include <algorithm>
#include <cstring>

#include "common/ring/ring.h"

namespace npud::client {
namespace {

// About as long as npud leaves an idle ring open.
constexpr auto kRepeatWindow = std::chrono::milliseconds(20);
constexpr size_t kMaxShapes = 4 * size_t{ring::kMaxRoutes};
// A ring that carried fewer jobs cost more than it saved.
constexpr uint64_t kWorthwhileJobs = 2;
constexpr uint32_t kMinBackoff = 4;
constexpr uint32_t kMaxBackoff = 256;
constexpr auto kBackoffMemory = std::chrono::seconds(1);

template <typename... Words>
void Append(std::vector<uint64_t>& key, Words... words) {
  (key.push_back(static_cast<uint64_t>(words)), ...);
}

// Every list is preceded by its length, so different steps differ here too.
void AppendStep(std::vector<uint64_t>& key, const StepView& step) {
  const Artifact* own = Private::InstructionsOf(*step.kernel);
  Append(key, Private::HandleOf(*step.kernel)->serial, own != nullptr,
         step.arguments.size());
  if (own != nullptr) {
    const size_t words = own->sha256.size() / sizeof(uint64_t);
    key.resize(key.size() + words);
    std::memcpy(&key[key.size() - words], own->sha256.data(),
                words * sizeof(uint64_t));
  }
  for (const Argument& argument : step.arguments) {
    const Memory* memory = Private::MemoryOf(argument.buffer);
    Append(key, memory == nullptr ? 0 : memory->serial,
           reinterpret_cast<uintptr_t>(argument.buffer.data()),
           argument.buffer.size(), argument.access,
           argument.dirty ? argument.dirty->size() + 1 : 0);
    if (!argument.dirty) continue;
    for (const Range& range : *argument.dirty)
      Append(key, range.offset, range.size);
  }
}

}  // namespace

std::shared_ptr<Shape> Routes::ShapeOf(const PendingJob& job) {
  const RunOptions& options = job.options;
  if (options.fresh_context) return nullptr;
  key_.clear();
  // The client itself applies the queue timeout on the ring.
  Append(key_, options.priority, options.run_timeout.count(),
         options.fail_on_error, options.only_if_loaded, options.preflight);
  for (const StepView& step : job.steps) AppendStep(key_, step);
  if (const auto known = shapes_.find(key_); known != shapes_.end()) {
    return known->second;
  }
  if (shapes_.size() >= kMaxShapes) {
    std::erase_if(shapes_, [this](const auto& entry) {
      return entry.second->opening != opening_;
    });
  }
  return shapes_[key_] = std::make_shared<Shape>();
}

bool Routes::OnSend(const PendingJob& job, Clock::time_point now) {
  if (job.shape == nullptr) return false;
  const bool repeated = job.shape->seen >= now - kRepeatWindow;
  job.shape->seen = now;
  if (!repeated || RouteOf(job) != 0) return false;
  if (now > backoff_end_) backoff_ = jobs_to_skip_ = 0;
  if (jobs_to_skip_ == 0) return true;
  --jobs_to_skip_;
  return false;
}

bool Routes::OnAnswer(const PendingJob& job, uint32_t route,
                      Clock::time_point now) {
  if (route == 0 || route > ring::kMaxRoutes) {
    BackOff(now);
    return false;
  }
  job.shape->opening = opening_;
  job.shape->route = route;
  return true;
}

void Routes::OnRingEnd(uint64_t carried, Clock::time_point now) {
  ++opening_;
  if (carried < kWorthwhileJobs) return BackOff(now);
  backoff_ = jobs_to_skip_ = 0;
}

void Routes::BackOff(Clock::time_point now) {
  jobs_to_skip_ = backoff_ = std::clamp(2 * backoff_, kMinBackoff, kMaxBackoff);
  backoff_end_ = now + kBackoffMemory;
}

}  // namespace npud::client
