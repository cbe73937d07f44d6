#ifndef NPUD_DAEMON_WORKER_LRU_CACHE_H_
#define NPUD_DAEMON_WORKER_LRU_CACHE_H_

#include <cstdint>
#include <list>
#include <map>
#include <optional>
#include <utility>

namespace npud::worker {

// Keeps the most recently used values whose costs fit a budget. Values are
// shared handles, so dropping one here does not disturb a run that has it.
template <typename Key, typename Value>
class LruCache {
 public:
  explicit LruCache(uint64_t budget) : budget_(budget) {}

  std::optional<Value> Find(const Key& key) {
    const auto it = index_.find(key);
    if (it == index_.end()) return std::nullopt;
    entries_.splice(entries_.begin(), entries_, it->second);
    return it->second->value;
  }

  // `key` must be absent. A value that alone passes the budget is not kept.
  void Insert(const Key& key, Value value, uint64_t cost) {
    if (cost > budget_) return;
    while (used_ + cost > budget_) Erase(std::prev(entries_.end()));
    entries_.push_front({key, std::move(value), cost});
    index_[key] = entries_.begin();
    used_ += cost;
  }

  template <typename Predicate>
  void EraseIf(Predicate matches) {
    for (auto it = entries_.begin(); it != entries_.end();) {
      it = matches(it->key) ? Erase(it) : std::next(it);
    }
  }

 private:
  struct Entry {
    Key key;
    Value value;
    uint64_t cost;
  };
  using Position = typename std::list<Entry>::iterator;

  Position Erase(Position entry) {
    used_ -= entry->cost;
    index_.erase(entry->key);
    return entries_.erase(entry);
  }

  const uint64_t budget_;
  uint64_t used_ = 0;
  std::list<Entry> entries_;
  std::map<Key, Position> index_;
};

}  // namespace npud::worker

#endif  // NPUD_DAEMON_WORKER_LRU_CACHE_H_
