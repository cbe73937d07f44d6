#include "daemon/worker/routes.h"

#include <algorithm>
#include <utility>

namespace npud::worker {
namespace {

constexpr auto kRouteDelay = std::chrono::milliseconds(20);

bool Uses(const wire::Run& leg, uint64_t blob) {
  for (const wire::Step& step : leg.steps()) {
    if (step.module() == blob || step.scratchpad().blob() == blob) return true;
    for (const wire::Binding& binding : step.bindings()) {
      if (binding.instructions() == blob || binding.buffer().blob() == blob)
        return true;
    }
  }
  return false;
}

}  // namespace

void Routes::Add(wire::Route request) {
  const auto shared = std::make_shared<const wire::Route>(std::move(request));
  const Locked lock(mutex_);
  Table& table = tables_[shared->blob()];
  if (table.latest != nullptr && table.latest->table() != shared->table())
    table.routes.clear();
  table.latest = shared;
  std::shared_ptr<Route>& route = table.routes[shared->number()];
  if (route == nullptr) route = std::make_shared<Route>(Route{shared});
  added_.notify_all();
}

std::shared_ptr<Route> Routes::Find(uint64_t blob, uint32_t untrusted_number) {
  std::optional<std::chrono::steady_clock::time_point> limit;
  const Locked lock(mutex_);
  while (tables_.contains(blob)) {
    const Table& table = tables_.at(blob);
    const auto leased = [&](const wire::Run& leg) {
      return std::ranges::count(table.latest->slots(), leg.slot()) > 0;
    };
    const auto found = table.routes.find(untrusted_number);
    if (found != table.routes.end() &&
        std::ranges::all_of(found->second->request->legs(), leased))
      return found->second;
    const auto now = std::chrono::steady_clock::now();
    if (!limit) limit = now + kRouteDelay;
    if (now >= *limit) break;
    mutex_.Wait(added_, *limit);
  }
  return nullptr;
}

uint32_t Routes::KnownContexts(uint64_t blob) {
  const Locked lock(mutex_);
  const auto table = tables_.find(blob);
  return table == tables_.end() ? 0 : table->second.latest->known_contexts();
}

void Routes::ForgetBlob(uint64_t blob) {
  Forget([=](const wire::Run& leg) { return Uses(leg, blob); });
  const Locked lock(mutex_);
  tables_.erase(blob);
}

void Routes::ForgetContext(uint64_t slot) {
  Forget([=](const wire::Run& leg) { return leg.slot() == slot; });
}

void Routes::Forget(absl::FunctionRef<bool(const wire::Run&)> uses_it) {
  const Locked lock(mutex_);
  for (auto& [blob, table] : tables_) {
    std::erase_if(table.routes, [&](const auto& entry) {
      return std::ranges::any_of(entry.second->request->legs(), uses_it);
    });
  }
}

void Routes::DropPlans() {
  const Locked lock(mutex_);
  for (auto& [blob, table] : tables_) {
    for (auto& [number, route] : table.routes)
      route = std::make_shared<Route>(Route{route->request});
  }
}

}  // namespace npud::worker
