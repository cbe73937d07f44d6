// `npuctl cancel`, `evict`, `drain` and `resume`. Each function prints what it
// did, or an error, and returns the exit code.

#ifndef NPUD_TOOLS_NPUCTL_CONTROL_CONTROL_H_
#define NPUD_TOOLS_NPUCTL_CONTROL_CONTROL_H_

#include <cstdint>
#include <string>
#include <vector>

namespace npud {

struct CancelOptions {
  std::vector<uint64_t> jobs;
  uint32_t pid = 0;
  // A name or a number.
  std::string user;
  bool json = false;
};
int Cancel(const CancelOptions& options);

struct EvictOptions {
  std::vector<uint64_t> contexts;
  bool all = false;
  bool json = false;
};
// Returns once the contexts are gone.
int Evict(const EvictOptions& options);

struct DrainOptions {
  // Empty for none.
  std::string timeout;
  bool json = false;
};
int Drain(const DrainOptions& options);

struct ResumeOptions {
  bool json = false;
};
// Returns once npud has checked the device.
int Resume(const ResumeOptions& options);

}  // namespace npud

#endif  // NPUD_TOOLS_NPUCTL_CONTROL_CONTROL_H_
