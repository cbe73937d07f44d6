// `npuctl doctor`: checks the machine and npud, and gives the fix for each
// fault.

#ifndef NPUD_TOOLS_NPUCTL_DOCTOR_DOCTOR_H_
#define NPUD_TOOLS_NPUCTL_DOCTOR_DOCTOR_H_

#include <string>

namespace npud {

struct DoctorOptions {
  std::string device;  // --device; by default npud's, or the only one.
  // As typed.
  std::string long_wait = "30s";
  bool json = false;
};

// Returns 1 if any check failed.
int Doctor(const DoctorOptions& options);

}  // namespace npud

#endif  // NPUD_TOOLS_NPUCTL_DOCTOR_DOCTOR_H_
