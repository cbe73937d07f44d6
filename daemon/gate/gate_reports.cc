#include "daemon/gate/gate_reports.h"

#include <algorithm>
#include <cstring>
#include <memory>
#include <utility>

#include "absl/strings/str_cat.h"
#include "common/base/text.h"

namespace npud::daemon {

void GateReports::Suspect(const Owner& owner, int64_t untrusted_errno) {
  const auto error =
      static_cast<int>(std::clamp<int64_t>(untrusted_errno, 0, 4095));
  const auto raise =
      [this, symptom = absl::StrCat("the driver refused a context to ",
                                    Quoted(owner.label), " (pid ", owner.pid,
                                    ") with: ", std::strerror(error))] {
        next_probe_ = loop_.Now() + absl::Seconds(1);
        arbiter_.watcher().OnSuspicion(symptom);
      };
  if (loop_.Now() >= next_probe_) return raise();
  deferred_ = loop_.At(next_probe_, raise);
}

void GateReports::NoteRetry(Owner owner, const gate::Request& untrusted) {
  const absl::Time now = loop_.Now();
  if (now < next_retry_) return;
  next_retry_ =
      std::max(next_retry_, now - absl::Seconds(10)) + absl::Milliseconds(100);
  events_.Record(
      {.type = EventType::kRetried,
       .start = now,
       .end = now,
       .origin = {.owner = std::make_shared<const Owner>(std::move(owner))},
       .kind = untrusted.id == 0 ? "open" : "query",
       .count = static_cast<uint64_t>(
           std::clamp<int64_t>(untrusted.count, 0, 4095))});
}

int GateReports::BelievableLoss(int64_t untrusted_slots) const {
  // Less the slot that was refused.
  const int64_t contexts = std::ssize(arbiter_.scheduler().ledger().slots) - 1 +
                           arbiter_.watcher().OutsiderCount();
  return untrusted_slots > 0 && untrusted_slots <= contexts
             ? static_cast<int>(untrusted_slots)
             : 0;
}

}  // namespace npud::daemon
