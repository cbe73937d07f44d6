#ifndef NPUD_DAEMON_JOBS_QUOTA_H_
#define NPUD_DAEMON_JOBS_QUOTA_H_

#include <atomic>
#include <cstdint>
#include <memory>

namespace npud {

// A bounded amount of something. Copies count the same amount.
class Quota {
 public:
  // Gives its amount back when the last copy goes, on any thread.
  using Charge = std::shared_ptr<void>;

  explicit Quota(uint64_t limit) : limit_(limit) {}

  // Null if the limit would be passed.
  Charge Take(uint64_t amount) {
    const uint64_t before = used();
    if (before > limit_ || amount > limit_ - before) return nullptr;
    return Overdraw(amount);
  }

  // For what exists already. It may pass the limit.
  Charge Overdraw(uint64_t amount) {
    *used_ += amount;
    return {used_.get(), [used = used_, amount](void*) { *used -= amount; }};
  }

  uint64_t limit() const { return limit_; }
  uint64_t used() const { return *used_; }

 private:
  uint64_t limit_;
  std::shared_ptr<std::atomic<uint64_t>> used_ =
      std::make_shared<std::atomic<uint64_t>>(0);
};

}  // namespace npud

#endif  // NPUD_DAEMON_JOBS_QUOTA_H_
