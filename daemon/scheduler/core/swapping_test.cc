#include <gtest/gtest.h>

#include <vector>

#include "daemon/scheduler/core/test_machine.h"

namespace npud::core {
namespace {

constexpr Policy kNpu1 = {.max_tenants = 1, .partitions = true};

// The program creates its contexts, and then does not use them.
void Fill(Machine& m, int who, int contexts) {
  for (int i = 1; i <= contexts; ++i) {
    const TicketId ticket = m.Ask(Swappable(who, i));
    m.Pass(absl::Milliseconds(1));
    EXPECT_TRUE(m.Has(ticket));
  }
}

TEST(Swapping, AnIdleProgramGivesWayAfterAQuantum) {
  for (const Request& request :
       {Swappable(2), Gated(2), Job(2), Reserve(2, 1)}) {
    Machine m(3);
    Fill(m, 1, 3);
    const TicketId newcomer = m.Ask(request);
    m.Pass(absl::Milliseconds(90));
    EXPECT_FALSE(m.Has(newcomer));
    m.Pass(absl::Milliseconds(10));
    EXPECT_TRUE(m.Has(newcomer));
    EXPECT_EQ(m.evictions, std::vector{Eviction::kRoom});
  }
}

TEST(Swapping, AProgramThatIsAloneMakesItsOwnRoom) {
  Machine m(3);
  Fill(m, 1, 10);
  EXPECT_EQ(m.own_swaps, 7);
  EXPECT_EQ(m.SlotsOf(1), 3);
}

TEST(Swapping, ABusyProgramKeepsItsContextsForItsSlice) {
  Machine m(3);
  m.create_time = absl::Milliseconds(35);
  m.busy.insert(HolderId{1});
  for (int i = 1; i <= 3; ++i) {
    m.Ask(Swappable(1, i));
    m.Pass(m.create_time);
  }
  const TicketId junior = m.Ask(Swappable(2));
  m.Pass(absl::Seconds(1));
  EXPECT_EQ(m.SlotsOf(1), 3);
  m.Pass(absl::Milliseconds(300));
  EXPECT_TRUE(m.Has(junior));
}

TEST(Swapping, ASeniorProgramTakesFromABusyJunior) {
  Machine m(3);
  m.busy = {HolderId{1}, HolderId{2}};
  Fill(m, 1, 1);
  Fill(m, 2, 2);
  EXPECT_TRUE(m.Has(m.Ask(Swappable(1, 2))));
  EXPECT_FALSE(m.Has(m.Ask(Swappable(2, 2))));
}

TEST(Swapping, ASeniorsSlowLoopDoesNotLookIdle) {
  Machine m(3);
  Fill(m, 1, 2);
  Request returning = Swappable(1, 3);
  returning.returning = true;
  const SlotId running = m.held.at(m.Ask(returning));
  const TicketId junior = m.Ask(Swappable(2));
  for (int step = 0; step < 10; ++step) {
    m.core.Used(running, m.now, /*has_run=*/true);
    m.Pass(absl::Milliseconds(20));
  }
  EXPECT_FALSE(m.Has(junior));
  m.Pass(absl::Milliseconds(100));
  EXPECT_TRUE(m.Has(junior));
}

TEST(Swapping, AJobDoesNotEndAProgramsSlice) {
  Machine m(8);
  m.busy.insert(HolderId{1});
  Fill(m, 1, 8);
  const TicketId job = m.Ask(Job(3));
  const TicketId junior = m.Ask(Swappable(2));
  m.Pass(absl::Milliseconds(150));
  EXPECT_TRUE(m.Has(job));
  m.Ask(Swappable(4));
  m.Pass(absl::Milliseconds(1));
  EXPECT_FALSE(m.Has(junior));
  EXPECT_EQ(m.SlotsOf(1), 7);
}

TEST(Swapping, OnNpu1AProgramGoesWholeAndOnlyAfterItsIdleTime) {
  Machine m(6, kNpu1);
  Fill(m, 1, 2);
  m.busy.insert(HolderId{1});
  const TicketId other = m.Ask(Swappable(2));
  m.Pass(absl::Minutes(1));
  EXPECT_EQ(m.SlotsOf(1), 2);
  m.busy.clear();
  m.Pass(kDefaultIdleAfter);
  EXPECT_TRUE(m.Has(other));
  EXPECT_EQ(m.evictions, std::vector(2, Eviction::kTenancy));
}

TEST(Swapping, AFirmContextIsNeverTaken) {
  Machine m(1);
  m.core.MakeFirm(m.held.at(m.Ask(Swappable(1))));
  const TicketId other = m.Ask(Swappable(2));
  m.Pass(absl::Hours(1));
  EXPECT_EQ(m.WaitsFor(other), Wait::kHeadroom);
}

TEST(Swapping, AStoppedHolderStaysChargedUntilItContinues) {
  Machine m(1);
  Fill(m, 1, 1);
  m.core.SetStopped(HolderId{1}, true);
  const TicketId other = m.Ask(Job(2));
  m.Pass(absl::Hours(1));
  EXPECT_FALSE(m.Has(other));
  m.core.SetStopped(HolderId{1}, false);
  m.Settle();
  EXPECT_TRUE(m.Has(other));
}

TEST(Swapping, AStoppedWaiterKeepsItsPlaceAndHoldsNothing) {
  Machine m(1);
  m.Ask(Gated(1));
  const TicketId stopped = m.Ask(Gated(2));
  const TicketId passer = m.Ask(Gated(3));
  const TicketId last = m.Ask(Gated(4));
  m.core.SetStopped(HolderId{2}, true);
  m.Exit(1);
  EXPECT_TRUE(m.Has(passer));
  m.core.SetStopped(HolderId{2}, false);
  m.Exit(3);
  EXPECT_TRUE(m.Has(stopped));
  EXPECT_FALSE(m.Has(last));
}

TEST(Passing, OthersPassAnExclusiveCommandOnlyWhileAFirmHolderKeepsItOut) {
  Machine m(6);
  m.Ask(Gated(1));
  const TicketId exclusive = m.Ask(Exclusive(2));
  const TicketId passer = m.Ask(Gated(3));
  EXPECT_FALSE(m.Has(passer));
  m.Pass(Policy().patience);
  EXPECT_TRUE(m.Has(passer));
  m.Exit(1);
  EXPECT_EQ(m.WaitsFor(m.Ask(Gated(4))), Wait::kExclusive);
  m.Exit(3);
  EXPECT_TRUE(m.Has(exclusive));
}

TEST(Turn, AFirstSubmitKeepsCreationsOut) {
  Machine m(6);
  Request submit = Gated(1);
  submit.slot = m.held.at(m.Ask(submit));
  submit.kind = Kind::kTurn;
  const TicketId turn = m.Ask(submit);
  const TicketId creation = m.Ask(Gated(2));
  EXPECT_TRUE(m.Has(turn));
  EXPECT_FALSE(m.Has(creation));
  m.Release(turn);
  EXPECT_TRUE(m.Has(creation));
}

// Example 2 of docs/how-it-works/scheduling.md.
TEST(Swapping, TheManualsTwoProgramsThatDoNotBothFit) {
  Machine m(16);
  m.create_time = absl::Milliseconds(35);
  m.busy = {HolderId{1}, HolderId{2}};
  const absl::Time start = m.now;
  const auto create = [&](int who, int from, int to) {
    for (int i = from; i <= to; ++i) {
      const TicketId ticket = m.Ask(Swappable(who, i));
      while (!m.Has(ticket) && m.now < start + absl::Minutes(1)) {
        m.Pass(absl::Milliseconds(5));
      }
    }
    return absl::ToDoubleSeconds(m.now - start);
  };
  create(1, 1, 12);
  m.Pass(start + absl::Seconds(1) - m.now);
  EXPECT_LT(create(2, 1, 4), 1.3);
  EXPECT_NEAR(create(2, 5, 5), 6.7, 0.1);
  EXPECT_LT(create(2, 6, 8), 7);
  EXPECT_EQ(m.SlotsOf(1), 8);
  EXPECT_NEAR(create(1, 12, 12), 2 * 6.7, 0.3);
}

}  // namespace
}  // namespace npud::core
