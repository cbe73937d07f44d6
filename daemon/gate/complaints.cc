#include "daemon/gate/complaints.h"

#include <algorithm>
#include <cstring>

#include "absl/strings/str_cat.h"
#include "common/base/text.h"

namespace npud::gate {

void Complaints::Suspect(const Owner& owner, int64_t untrusted_errno) {
  const auto error =
      static_cast<int>(std::clamp<int64_t>(untrusted_errno, 0, 4095));
  const auto raise =
      [this, symptom = absl::StrCat("the driver refused a context to ",
                                    Quoted(owner.label), " (pid ", owner.pid,
                                    ") with: ", std::strerror(error))] {
        next_probe_ = EventLoop::Now() + absl::Seconds(1);
        arbiter_.watcher().OnSuspicion(symptom);
      };
  if (EventLoop::Now() >= next_probe_) return raise();
  deferred_ = loop_.At(next_probe_, raise);
}

int Complaints::BelievableLoss(int64_t untrusted_slots) const {
  // Less the slot that was refused.
  const int64_t contexts = std::ssize(arbiter_.scheduler().ledger().slots) - 1 +
                           arbiter_.watcher().OutsiderCount();
  return untrusted_slots > 0 && untrusted_slots <= contexts
             ? static_cast<int>(untrusted_slots)
             : 0;
}

}  // namespace npud::gate
