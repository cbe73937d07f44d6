// The contexts that one holder has asked for, and whether it is in a loop.
//
// It remembers keys whose contexts are long gone, in a fixed amount of memory.
// It sees a loop only where chance is a poor explanation, so that for any other
// pattern eviction stays least-recently-used.

#ifndef NPUD_DAEMON_CORE_HISTORY_H_
#define NPUD_DAEMON_CORE_HISTORY_H_

#include <cstddef>
#include <optional>
#include <string_view>
#include <vector>

namespace npud::core {

class History {
 public:
  // Requests in a row for one key count as one.
  void Record(std::string_view key);

  // The length of the sequence that the latest requests repeat, if they do.
  std::optional<int> Period() const;

  // How many requests come before the next for `key`, if the last `period` are
  // repeated; `period` if it is not among them.
  int NextUse(std::string_view key, int period) const;

 private:
  int size() const { return static_cast<int>(hashes_.size()); }
  // The latest request has age 0.
  size_t At(int age) const { return hashes_[size() - 1 - age]; }
  bool Repeats(int period) const;

  // A collision can only make for a poorer choice of victim.
  std::vector<size_t> hashes_;
};

}  // namespace npud::core

#endif  // NPUD_DAEMON_CORE_HISTORY_H_
