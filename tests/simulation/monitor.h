// Drives the real daemon::Health as npud's monitor does, and counts outsiders.

#ifndef NPUD_TESTS_SIMULATION_MONITOR_H_
#define NPUD_TESTS_SIMULATION_MONITOR_H_

#include <optional>

#include "absl/time/time.h"
#include "daemon/device/health.h"
#include "tests/simulation/world.h"

namespace npud::simulation {

class Monitor : public Actor {
 public:
  Monitor(World& world, bool has_recovery);

  void Start() override { OnRestart(); }
  void OnRestart() override;

  // Carries out the health's plan. Returns whether the core's mode changed.
  bool Advance();
  void CountAfter(absl::Duration delay);
  daemon::Health& health() { return *health_; }

 private:
  daemon::Health::Facts Facts() const;
  void Probe();
  void Recover();

  World& world_;
  const bool has_recovery_;
  std::optional<daemon::Health> health_;
  absl::Time wake_time_;
  bool recovering_ = false;
};

}  // namespace npud::simulation

#endif  // NPUD_TESTS_SIMULATION_MONITOR_H_
