// The holders. Each answers the core as its namesake in npud does, and checks
// the promises that only it can judge.

#ifndef NPUD_TESTS_SIMULATION_ACTORS_H_
#define NPUD_TESTS_SIMULATION_ACTORS_H_

#include <memory>

#include "daemon/scheduler/core/types.h"
#include "tests/simulation/world.h"

namespace npud::simulation {

// In each plan, `base` has the tenant, user and width for all requests.

struct DomainPlan {
  core::Request base;
  int clients = 1;
  int jobs = 1;  // For each client, one after another.
  int designs = 1;
  // It never runs out of work, and keeps each lease until that is revoked.
  bool hog = false;
};
std::unique_ptr<Actor> NewDomain(World& world, const DomainPlan& plan);

// A wait for firm slots ends only at its deadline, so whoever may hold some
// while it waits has one. Nobody else need.
inline constexpr absl::Duration kFirmTimeout = absl::Minutes(1);

struct ProgramPlan {
  // Its `swappable` is false for a program that opts out, or has an old gate.
  core::Request base;
  // It keeps each while it asks for the next, and then runs them in turn.
  int contexts = 1;
  int runs = 0;
  // Holding them all, it waits for a job of the client library.
  bool runs_job = false;
  // It has its contexts from before npud started, and never lets go.
  bool squats = false;
  // Whether its command has a reservation, and one that is enough for it.
  bool reserved = false;
  bool covered = false;
};
std::unique_ptr<Actor> NewProgram(World& world, const ProgramPlan& plan);

// `npuctl exec`, with random flags and children.
struct CommandPlan {
  core::Request base;
  // A firm holder never leaves, so a reservation may wait to its deadline.
  bool beside_squatter = false;
  bool reserved = false;  // By an outer command.
  bool nested = false;
};
std::unique_ptr<Actor> NewCommand(World& world, const CommandPlan& plan);

}  // namespace npud::simulation

#endif  // NPUD_TESTS_SIMULATION_ACTORS_H_
