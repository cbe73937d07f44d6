// Two bytes for each job, through which the client can tell whether it started
// without hearing from npud. Before it starts a job, npud sets the mark and
// then reads the bar. So if the client sets the bar and then finds no mark, the
// job has not run and never will, whether npud is dead, stopped or merely slow.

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
  static constexpr uint32_t kSize = 2 << 16;

  StartMarks(Mapping mapping, uint64_t buffer, bool npud_reads_bars)
      : mapping_(std::move(mapping)),
        buffer_(buffer),
        npud_reads_bars_(npud_reads_bars) {}

 private:
  friend class StartMark;

  const Mapping mapping_;
  const uint64_t buffer_;
  const bool npud_reads_bars_;
  uint32_t never_used_ = 0;
  std::vector<uint32_t> returned_;
};

// One job's bytes, or none.
class StartMark {
 public:
  // Stays empty if `marks` is null or used up.
  void Take(std::shared_ptr<StartMarks> marks) {
    Return();
    if (marks == nullptr) return;
    if (!marks->returned_.empty()) {
      offset_ = marks->returned_.back();
      marks->returned_.pop_back();
    } else if (marks->never_used_ < StartMarks::kSize) {
      offset_ = std::exchange(marks->never_used_, marks->never_used_ + 2);
    } else {
      return;
    }
    marks_ = std::move(marks);
    byte(offset_).store(std::byte{0}, std::memory_order_release);
    byte(bar_offset()).store(std::byte{0}, std::memory_order_release);
  }
  void Return() {
    if (marks_) std::exchange(marks_, nullptr)->returned_.push_back(offset_);
  }

  // Sets the bar, unless the job has started. Returns whether it is certain
  // that the job never will. npud may read the bar until it has answered the
  // job, so do not Return before that.
  bool Bar() {
    if (empty() || IsSet()) return false;
    byte(bar_offset()) = std::byte{1};
    return !IsSet() && marks_->npud_reads_bars_;
  }

  bool empty() const { return marks_ == nullptr; }
  bool IsSet() const {
    return !empty() && byte(offset_).load() != std::byte{0};
  }
  bool IsBarred() const {
    return !empty() && byte(bar_offset()).load() != std::byte{0};
  }
  uint64_t buffer() const { return marks_->buffer_; }
  uint32_t offset() const { return offset_; }
  uint32_t bar_offset() const { return offset_ + 1; }

 private:
  std::atomic_ref<std::byte> byte(uint32_t offset) const {
    return std::atomic_ref(marks_->mapping_.bytes()[offset]);
  }

  std::shared_ptr<StartMarks> marks_;
  uint32_t offset_ = 0;
};

}  // namespace npud::client

#endif  // NPUD_CLIENT_CPP_START_MARK_H_
