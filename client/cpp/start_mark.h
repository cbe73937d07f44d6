// Bytes that npud sets before it starts a job, and that outlast its death.

#ifndef NPUD_CLIENT_CPP_START_MARK_H_
#define NPUD_CLIENT_CPP_START_MARK_H_

#include <atomic>
#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "common/os/shared_memory.h"

namespace npud::client {

// Hands out the bytes of one attached buffer. Not thread-safe.
class StartMarks {
 public:
  static constexpr uint32_t kCount = 1 << 16;
  // The last byte is no job's. It keeps npud from starting any more of them.
  static constexpr uint32_t kBar = kCount - 1;

  StartMarks(Mapping mapping, uint64_t buffer)
      : mapping_(std::move(mapping)), buffer_(buffer) {}

 private:
  friend class StartMark;

  const Mapping mapping_;
  const uint64_t buffer_;
  uint32_t never_used_ = 0;
  std::vector<uint32_t> returned_;
};

// One job's byte, or none.
class StartMark {
 public:
  // Stays empty if `marks` is null or used up.
  void Take(std::shared_ptr<StartMarks> marks) {
    Return();
    if (marks == nullptr) return;
    if (!marks->returned_.empty()) {
      offset_ = marks->returned_.back();
      marks->returned_.pop_back();
    } else if (marks->never_used_ < StartMarks::kBar) {
      offset_ = marks->never_used_++;
    } else {
      return;
    }
    marks_ = std::move(marks);
    byte() = std::byte{0};
  }
  void Return() {
    if (marks_) std::exchange(marks_, nullptr)->returned_.push_back(offset_);
  }

  // From now on, no job whose mark is among these and not yet set can start.
  void BarAll() {
    if (marks_)
      std::atomic_ref(marks_->mapping_.bytes()[StartMarks::kBar]) =
          std::byte{1};
  }

  bool empty() const { return marks_ == nullptr; }
  bool IsSet() const { return !empty() && byte().load() != std::byte{0}; }
  uint64_t buffer() const { return marks_->buffer_; }
  uint32_t offset() const { return offset_; }

 private:
  std::atomic_ref<std::byte> byte() const {
    return std::atomic_ref(marks_->mapping_.bytes()[offset_]);
  }

  std::shared_ptr<StartMarks> marks_;
  uint32_t offset_ = 0;
};

}  // namespace npud::client

#endif  // NPUD_CLIENT_CPP_START_MARK_H_
