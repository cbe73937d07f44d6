#include "client/cpp/routes.h"

#include <algorithm>
#include <chrono>
#include <cstring>
#include <utility>

namespace npud::client {
namespace {

// About as long as npud leaves an idle ring open.
constexpr auto kBusyWindow = std::chrono::milliseconds(100);
// Enough for twice a table's routes, with five buffers each.
constexpr size_t kMaxWords = 64 * size_t{ring::kMaxRoutes};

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
  const std::optional<size_t> ring = RingFor(job);
  if (!ring) return nullptr;
  if (words_ >= kMaxWords) DropShapes();
  words_ += key_.size();
  return shapes_[key_] = std::make_shared<Shape>(Shape{.ring = *ring});
}

std::optional<size_t> Routes::RingFor(const PendingJob& job) {
  const auto pin_of = [](const StepView& step) {
    return Private::HandleOf(*step.kernel)->pin;
  };
  if (job.steps.empty()) return std::nullopt;
  const std::shared_ptr<ContextEpoch> pin = pin_of(job.steps.front());
  if (std::ranges::count(job.steps, pin, pin_of) != std::ssize(job.steps))
    return std::nullopt;
  if (pin == nullptr) return 0;
  std::optional<size_t> free;
  for (size_t ring = tables_.size() - 1; ring > 0; --ring) {
    if (tables_[ring].pin.lock() == pin) return ring;
    if (tables_[ring].pin.expired()) free = ring;
  }
  if (free) tables_[*free].pin = pin;
  return free;
}

// Those without a route go first.
void Routes::DropShapes() {
  std::erase_if(shapes_, [this](const auto& entry) {
    const Shape& shape = *entry.second;
    if (shape.generation == tables_[shape.ring].generation) return false;
    words_ -= entry.first.size();
    return true;
  });
  if (words_ < kMaxWords * 3 / 4) return;
  shapes_.clear();
  words_ = 0;
}

bool Routes::HasRoute(const PendingJob& job) const {
  if (job.shape == nullptr ||
      job.shape->generation != tables_[job.shape->ring].generation)
    return false;
  const std::vector<uint64_t>& contexts = job.shape->placement.contexts;
  // A kernel that has run in another context since has lost this one.
  return contexts.empty() ||
         std::ranges::equal(contexts, job.steps, {}, {},
                            [](const StepView& step) {
                              return Private::HandleOf(*step.kernel)->context;
                            });
}

bool Routes::CanUseRoute(const PendingJob& job) const {
  return HasRoute(job) &&
         std::ranges::all_of(job.shape->placement.contexts,
                             [&](uint64_t context) {
                               return std::ranges::binary_search(
                                   tables_[job.shape->ring].contexts, context);
                             });
}

bool Routes::IsWorthARoute(const PendingJob& job, Clock::time_point now) const {
  return job.shape != nullptr && job.shape->sent &&
         (last_traffic_ >= now - kBusyWindow || tables_[job.shape->ring].paid ||
          !tables_[job.shape->ring].contexts.empty());
}

void Routes::OnSend(const PendingJob& job, Clock::time_point now) {
  last_traffic_ = now;
  if (job.shape != nullptr) job.shape->sent = true;
}

bool Routes::OnCompleted(const PendingJob& job, Placement placement,
                         Clock::time_point now) {
  last_traffic_ = now;
  if (placement.contexts.size() == job.steps.size() &&
      !job.options.fresh_context) {
    for (auto context = placement.contexts.begin();
         const StepView& step : job.steps)
      Private::HandleOf(*step.kernel)->context = *context++;
  }
  if (job.shape == nullptr || placement.route == 0) return false;
  Table& table = tables_[job.shape->ring];
  if (std::exchange(table.npuds_id, placement.route_table) !=
      placement.route_table)
    ++table.generation;
  table.contexts = std::exchange(placement.ring_contexts, {});
  std::ranges::sort(table.contexts);
  job.shape->generation = table.generation;
  job.shape->placement = std::move(placement);
  return true;
}

void Routes::OnRingEnd(size_t ring, uint64_t carried) {
  Table& table = tables_[ring];
  table.contexts.clear();
  table.paid = carried > 0;
  // An older npud forgets its routes.
  if (table.npuds_id == 0) ++table.generation;
}

void Routes::OnDisconnected() {
  for (Table& table : tables_)
    table = {.generation = table.generation + 1, .pin = table.pin};
}

}  // namespace npud::client
