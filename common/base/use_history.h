// The contexts that one holder has asked for, and whether it is in a loop.
//
// It remembers keys whose contexts are long gone, in a fixed amount of memory.
// It sees a loop only where chance is a poor explanation, so that for any other
// pattern eviction stays least-recently-used. The gate uses it too, so it needs
// only the language.

#ifndef NPUD_COMMON_BASE_USE_HISTORY_H_
#define NPUD_COMMON_BASE_USE_HISTORY_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>

namespace npud {

class UseHistory {
 public:
  // Requests in a row for one key count as one.
  void Record(uint64_t key);

  // The length of the sequence that the latest requests repeat, if they do.
  std::optional<int> Period() const;

  // How many requests come before the next for `key`, if the last `period` are
  // repeated; `period` if it is not among them.
  int NextUse(uint64_t key, int period) const;

 private:
  // In a longer loop, even the best choice would save few creations.
  static constexpr int kRemembered = 128;

  const uint64_t* end() const { return keys_.data() + size_; }
  // The latest request has age 0.
  uint64_t At(int age) const { return keys_[size_ - 1 - age]; }
  bool Repeats(int period) const;

  std::array<uint64_t, size_t{2} * kRemembered> keys_ = {};
  int size_ = 0;
};

}  // namespace npud

#endif  // NPUD_COMMON_BASE_USE_HISTORY_H_
