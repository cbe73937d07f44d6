// A seeded simulation of a whole machine around the real core.

#ifndef NPUD_TESTS_SIMULATION_SIMULATION_H_
#define NPUD_TESTS_SIMULATION_SIMULATION_H_

#include <cstdint>
#include <string>

namespace npud::simulation {

// Returns the first promise that the core broke, or nothing. Appends each step
// to `trace` if that is given. Both depend on the seed alone.
std::string Simulate(uint64_t seed, std::string* trace = nullptr);

}  // namespace npud::simulation

#endif  // NPUD_TESTS_SIMULATION_SIMULATION_H_
