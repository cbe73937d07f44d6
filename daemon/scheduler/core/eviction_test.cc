// Eviction, judged by counts of creations against LRU and Belady's optimum.

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <random>
#include <set>
#include <string>
#include <vector>

#include "daemon/scheduler/core/test_machine.h"

namespace npud::core {
namespace {

using Keys = std::multiset<std::string>;
using Trace = std::vector<int>;

int Lru(const Trace& trace, size_t slots) {
  Trace resident;
  int misses = 0;
  for (const int design : trace) {
    misses += std::erase(resident, design) == 0;
    resident.push_back(design);
    if (resident.size() > slots) resident.erase(resident.begin());
  }
  return misses;
}

int Belady(const Trace& trace, size_t slots) {
  Trace resident;
  int misses = 0;
  for (auto now = trace.begin(); now != trace.end(); ++now) {
    if (std::ranges::count(resident, *now) > 0) continue;
    ++misses;
    if (resident.size() == slots) {
      resident.erase(std::ranges::max_element(resident, {}, [&](int design) {
        return std::find(now, trace.end(), design);
      }));
    }
    resident.push_back(*now);
  }
  return misses;
}

int Npud(const Trace& trace, int slots) {
  Machine m(slots);
  for (const int design : trace) m.Run(Job(1, std::to_string(design)));
  return m.creations();
}

Trace Loop(int designs, int passes, int first = 0) {
  Trace trace;
  for (int i = 0; i < designs * passes; ++i)
    trace.push_back(first + i % designs);
  return trace;
}

Trace Zipf(int designs, double exponent, int length, int seed) {
  std::vector<double> weights(designs);
  for (int i = 0; i < designs; ++i) weights[i] = std::pow(i + 1, -exponent);
  std::discrete_distribution<int> pick(weights.begin(), weights.end());
  std::mt19937 random(seed);
  Trace trace(length);
  for (int& design : trace) design = pick(random);
  return trace;
}

TEST(Eviction, ALoopCostsLittleMoreThanTheOptimum) {
  for (const auto& [designs, slots, passes] : {std::tuple{22, 16, 2},
                                               {22, 16, 3},
                                               {22, 16, 10},
                                               {22, 16, 100},
                                               {17, 16, 10},
                                               {64, 16, 10},
                                               {8, 6, 20}}) {
    const Trace trace = Loop(designs, passes);
    const int ours = Npud(trace, slots);
    const int best = Belady(trace, slots);
    std::printf("%d passes over %d on %d slots: %d, Belady %d, LRU %d\n",
                passes, designs, slots, ours, best, Lru(trace, slots));
    EXPECT_LE(ours, 1.25 * best);
  }
}

TEST(Eviction, ALoopMayRepeatEachDesignAndReturnToOne) {
  Trace trace;
  for (const int design : Loop(22, 10)) {
    trace.insert(trace.end(), {design, design, 100});
  }
  EXPECT_LE(Npud(trace, 16), 1.25 * Belady(trace, 16));
}

TEST(Eviction, ALoopThatEndsLeavesNothingBehind) {
  Trace trace = Loop(22, 5);
  const int before = Npud(trace, 16);
  for (const int design : Loop(16, 5, 100)) trace.push_back(design);
  EXPECT_EQ(Npud(trace, 16), before + 16);
}

TEST(Eviction, ADisturbedLoopCostsNoMoreThanLru) {
  for (const size_t every : {7, 30, 100}) {
    Trace trace;
    for (const int design : Loop(22, 30)) {
      if (trace.size() % every == 0) trace.push_back(100 + trace.size());
      trace.push_back(design);
    }
    // With a stray in every 7 the loop goes unseen.
    const int saved = Lru(trace, 16) - Npud(trace, 16);
    EXPECT_GE(saved, every == 7 ? 0 : 1) << "a stray in " << every;
  }
}

TEST(Eviction, AnotherHoldersRequestsDoNotHideALoop) {
  Machine m(18);
  const Trace loop = Loop(22, 10);
  std::mt19937 random(1);
  for (const int design : loop) {
    m.Run(Job(1, std::to_string(design)));
    for (int n = random() % 3; n > 0; --n) m.Run(Job(2, n == 1 ? "a" : "b"));
  }
  EXPECT_LE(m.creations() - 2, 1.25 * Belady(loop, 16));
}

TEST(Eviction, ARandomMixCostsNoMoreThanLru) {
  for (const auto& [designs, slots] :
       {std::pair{17, 16}, {22, 16}, {64, 16}, {8, 6}}) {
    for (const double exponent : {0.0, 0.8, 1.0, 1.5}) {
      for (int seed = 0; seed < 5; ++seed) {
        const Trace trace = Zipf(designs, exponent, 1000, seed);
        EXPECT_LE(Npud(trace, slots), Lru(trace, slots))
            << designs << " designs, exponent " << exponent << ", seed "
            << seed;
      }
    }
  }
}

// 32 clients of one share group each ask for their next job as the last ends.
TEST(Eviction, AShareGroupBeatsLruAndStarvesNobody) {
  for (const Trace& trace : {Loop(22, 100), Zipf(22, 1, 2000, 1),
                             Zipf(64, 1, 2000, 2), Zipf(64, 0, 2000, 3)}) {
    Machine m(16);
    m.create_time = absl::Milliseconds(35);
    std::map<TicketId, absl::Time> asked;
    absl::Duration longest;
    for (auto next = trace.begin(); next != trace.end() || !asked.empty();) {
      while (next != trace.end() && asked.size() < 32) {
        asked[m.Ask(Job(1, std::to_string(*next++)))] = m.now;
      }
      m.Pass(absl::Milliseconds(1));
      if (m.grants.empty()) continue;
      const TicketId ticket = m.grants.front();
      m.grants.erase(m.grants.begin());
      longest = std::max(longest, m.now - asked.extract(ticket).mapped());
      m.Release(ticket);
    }
    std::printf("share group: %d, LRU %d\n", m.creations(), Lru(trace, 16));
    EXPECT_LE(m.creations(), Lru(trace, 16));
    // At worst, each of the others needs a creation first.
    EXPECT_LE(longest, 32 * m.create_time + m.core.policy().quantum);
  }
}

TEST(Eviction, AContextThatTheQueueWantsGoesLast) {
  Machine m(2);
  m.Run(Job(1, "old"));
  m.Run(Job(1, "new"));
  m.core.SetMode(Mode::kPaused);
  m.Ask(Job(1, "third"));
  m.Ask(Job(1, "old"));
  m.core.SetMode(Mode::kServing);
  m.Settle();
  EXPECT_EQ(m.Keys(), (Keys{"old", "third"}));
  EXPECT_EQ(m.creations(), 3);
}

TEST(Eviction, WaitersForOneContextMakeRoomOnce) {
  Machine m(2);
  m.Ask(Job(1));
  m.Ask(Job(2));
  m.Ask(Job(3));
  m.Ask(Job(3));
  m.Pass(absl::Seconds(1));
  EXPECT_EQ(m.revoked.size(), 1);
}

TEST(Eviction, IdleContextsExpire) {
  Machine m(2);
  m.Run(Job(1, "idle"));
  m.Ask(Job(2, "busy"));
  m.Pass(absl::Seconds(59));
  EXPECT_EQ(m.Keys(), (Keys{"busy", "idle"}));
  m.Pass(absl::Seconds(1));
  EXPECT_EQ(m.Keys(), (Keys{"busy"}));
  EXPECT_EQ(m.core.wake_time(), absl::InfiniteFuture());
}

TEST(Eviction, AnExclusiveUsersContextIsNeverIdleForTooLong) {
  Machine m(3);
  const TicketId exclusive = m.Ask(Exclusive(1));
  m.Run(Job(1, "state"));
  m.Pass(absl::Hours(1));
  EXPECT_EQ(m.Keys(), (Keys{"state"}));
  m.Release(exclusive);
  EXPECT_EQ(m.Keys(), Keys());
}

TEST(Eviction, OnNpu1AWorkersContextsGoTogether) {
  Machine m(3, {.partitions = true});
  m.Run(Job(1, "idle"));
  const TicketId busy = m.Ask(Job(1, "busy"));
  m.Run(Job(2, "other"));
  m.Ask(Job(3, "new"));
  EXPECT_TRUE(m.revoked.contains(busy));
  EXPECT_EQ(m.Keys(), (Keys{"busy", "idle", "other"}));
  m.Release(busy);
  EXPECT_EQ(m.Keys(), (Keys{"new", "other"}));
}

}  // namespace
}  // namespace npud::core
