#ifndef NPUD_TESTS_PROGRAMS_GATE_ADDER_H_
#define NPUD_TESTS_PROGRAMS_GATE_ADDER_H_

#include <functional>
#include <string>

namespace npud {

inline constexpr int kAdderElements = 1024;

// The folder of the design add_`n`, below `designs`.
std::string AdderFolder(const std::string& designs,
                        const std::string& generation, int n);

// Creates a context for add_`n` through XRT, as the users' tests do. The result
// keeps it, and runs and checks the design when called. Both throw on failure.
std::function<void()> LoadAdder(const std::string& folder, int n);

}  // namespace npud

#endif  // NPUD_TESTS_PROGRAMS_GATE_ADDER_H_
