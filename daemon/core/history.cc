#include "daemon/core/history.h"

#include <algorithm>
#include <functional>

namespace npud::core {
namespace {

// In a longer loop, even the best choice would save few creations.
constexpr int kRemembered = 128;
// How many of the latest requests may each suggest a period. The very latest
// may be for a context that the loop uses again and again.
constexpr int kSuggestions = 4;
// The odds against chance that a loop must show.
constexpr double kOdds = 10'000;

size_t Hash(std::string_view key) { return std::hash<std::string_view>()(key); }

}  // namespace

void History::Record(std::string_view key) {
  const size_t hash = Hash(key);
  if (!hashes_.empty() && hashes_.back() == hash) return;
  if (size() == 2 * kRemembered) {
    hashes_.erase(hashes_.begin(), hashes_.begin() + kRemembered);
  }
  hashes_.push_back(hash);
}

std::optional<int> History::Period() const {
  std::optional<int> longest;
  for (int age = 0; age < std::min(kSuggestions, size()); ++age) {
    int earlier = age + 1;
    while (earlier < size() && At(earlier) != At(age)) ++earlier;
    const int period = earlier - age;
    if (earlier < size() && period > longest.value_or(0) && Repeats(period)) {
      longest = period;
    }
  }
  return longest;
}

// A key that comes once in a period has about one chance in `period` of falling
// on its old place. Popular keys do so all the time, and prove nothing. Nor
// does the match that suggested the period.
bool History::Repeats(int period) const {
  double odds = 1.0 / period;
  for (int age = 0; age + period < size(); ++age) {
    if (At(age) != At(age + period)) return false;
    if (std::count(hashes_.end() - period, hashes_.end(), At(age)) == 1) {
      odds *= period;
    }
    if (odds >= kOdds) return true;
  }
  return false;
}

int History::NextUse(std::string_view key, int period) const {
  const auto start = hashes_.end() - period;
  return static_cast<int>(std::find(start, hashes_.end(), Hash(key)) - start);
}

}  // namespace npud::core
