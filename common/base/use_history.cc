#include "common/base/use_history.h"

#include <algorithm>

namespace npud {
namespace {

// How many of the latest requests may each suggest a period. The very latest
// may be for a context that the loop uses again and again.
constexpr int kSuggestions = 4;
// The odds against chance that a loop must show.
constexpr double kOdds = 10'000;

}  // namespace

void UseHistory::Record(uint64_t key) {
  if (size_ > 0 && At(0) == key) return;
  if (size_ == 2 * kRemembered) {
    size_ = kRemembered;
    std::copy_n(keys_.begin() + kRemembered, kRemembered, keys_.begin());
  }
  keys_[size_++] = key;
}

std::optional<int> UseHistory::Period() const {
  std::optional<int> longest;
  for (int age = 0; age < std::min(kSuggestions, size_); ++age) {
    int earlier = age + 1;
    while (earlier < size_ && At(earlier) != At(age)) ++earlier;
    const int period = earlier - age;
    if (earlier < size_ && period > longest.value_or(0) && Repeats(period)) {
      longest = period;
    }
  }
  return longest;
}

// A key that comes once in a period has about one chance in `period` of falling
// on its old place. Popular keys do so all the time, and prove nothing. Nor
// does the match that suggested the period.
bool UseHistory::Repeats(int period) const {
  double odds = 1.0 / period;
  for (int age = 0; age + period < size_; ++age) {
    if (At(age) != At(age + period)) return false;
    if (std::count(end() - period, end(), At(age)) == 1) {
      odds *= period;
    }
    if (odds >= kOdds) return true;
  }
  return false;
}

int UseHistory::NextUse(uint64_t key, int period) const {
  const uint64_t* start = end() - period;
  return static_cast<int>(std::find(start, end(), key) - start);
}

}  // namespace npud
