#include <gtest/gtest.h>

#include <utility>
#include <vector>

#include "daemon/scheduler/core/test_machine.h"

namespace npud::core {
namespace {

using Tickets = std::vector<TicketId>;

// Ends the latest lease again and again, and returns who got the next ones.
Tickets Serve(Machine& machine, size_t count) {
  Tickets served;
  while (served.size() < count) {
    machine.Release(machine.grants.back());
    served.push_back(machine.grants.back());
  }
  return served;
}

Request Urgent(Request request, int priority) {
  request.priority = priority;
  return request;
}

TEST(Fairness, UsersTakeTurns) {
  Machine m(1);
  m.Ask(Job(99));
  Tickets a, b;
  for (int i = 0; i < 3; ++i) a.push_back(m.Ask(As(1, Job(10 + i))));
  for (int i = 0; i < 2; ++i) b.push_back(m.Ask(As(2, Job(20 + i))));
  const TicketId c = m.Ask(As(3, Job(30)));
  EXPECT_EQ(Serve(m, 6), (Tickets{a[0], b[0], c, a[1], b[1], a[2]}));
}

TEST(Fairness, PriorityPassesOnlyTheSameUser) {
  Machine m(1);
  m.Ask(Job(99));
  const TicketId other = m.Ask(As(2, Urgent(Job(1), -2)));
  const TicketId plain = m.Ask(As(1, Job(2)));
  const TicketId urgent = m.Ask(As(1, Urgent(Job(3), 2)));
  EXPECT_EQ(Serve(m, 3), (Tickets{other, urgent, plain}));
}

TEST(Fairness, PrioritiesAge) {
  Machine m(1);
  m.Ask(Job(99));
  const TicketId plain = m.Ask(Job(1));
  m.Pass(absl::Seconds(9));
  const TicketId early = m.Ask(Urgent(Job(2), 2));
  m.Pass(absl::Seconds(2));
  const TicketId late = m.Ask(Urgent(Job(3), 2));
  EXPECT_EQ(Serve(m, 3), (Tickets{early, plain, late}));
}

TEST(Fairness, AFloodDelaysAnotherUserByOneJob) {
  Machine m(1);
  m.Ask(Job(99));
  m.core.SetMode(Mode::kPaused);
  for (int i = 0; i < 10'000; ++i) {
    Request request = As(1, Urgent(Job(100 + i), 2));
    request.ticket = static_cast<TicketId>(100'000 + i);
    m.core.Submit(request, m.now);
  }
  m.core.SetMode(Mode::kServing);
  const TicketId single = m.Ask(As(2, Job(2)));
  EXPECT_EQ(Serve(m, 2).back(), single);
}

TEST(Fairness, AFloodOnAResidentContextYieldsAfterAQuantum) {
  Machine m(1);
  TicketId flood = m.Ask(Job(1));
  const TicketId single = m.Ask(Job(2));
  int runs = 0;
  for (; !m.Has(single) && runs < 10'000; ++runs) {
    m.Pass(absl::Milliseconds(1));
    // The context is never idle.
    m.Release(std::exchange(flood, m.Ask(Job(1))));
  }
  EXPECT_EQ(runs, 100);
}

TEST(Fairness, AStuckWaiterDoesNotUseUpItsUsersTurns) {
  Machine m(4);
  for (int i = 0; i < 3; ++i) m.Ask(Gated(1));
  m.Ask(Job(99));
  const TicketId stuck = m.Ask(As(1, Reserve(2, 4)));
  const TicketId job = m.Ask(As(1, Job(3)));
  for (int i = 0; i < 3 && !m.Has(job); ++i) {
    m.Ask(As(2, Job(10 + i)));
    Serve(m, 1);
  }
  EXPECT_TRUE(m.Has(job));
  EXPECT_FALSE(m.Has(stuck));
}

TEST(Fairness, NobodyOvertakesAnExclusiveCommand) {
  Machine m(16);
  m.Run(Job(2));
  m.Ask(Gated(1));
  const TicketId exclusive = m.Ask(Exclusive(3));
  const Tickets later = {m.Ask(As(7, Urgent(Job(2), 2))), m.Ask(Gated(4)),
                         m.Ask(Reserve(5, 1))};
  // The program that it waits for must be able to finish.
  EXPECT_TRUE(m.Has(m.Ask(Gated(1))));
  EXPECT_FALSE(m.Has(exclusive));
  m.Exit(1);
  EXPECT_TRUE(m.Has(exclusive));
  EXPECT_EQ(m.core.ledger().Used(), 0);
  EXPECT_TRUE(m.Has(m.Ask(Within(3, Job(6)))));
  for (const TicketId t : later) EXPECT_EQ(m.WaitsFor(t), Wait::kExclusive);
  m.Release(exclusive);
  for (const TicketId t : later) EXPECT_TRUE(m.Has(t));
}

TEST(Fairness, ATenancyIsRevokedAfterAQuantum) {
  Machine m(6, {.max_tenants = 1});
  const TicketId first = m.Ask(Job(1));
  const TicketId second = m.Ask(Job(2));
  m.Pass(absl::Milliseconds(99));
  EXPECT_TRUE(m.revoked.empty());
  m.Pass(absl::Milliseconds(1));
  EXPECT_TRUE(m.revoked.contains(first));
  const TicketId again = m.Ask(Job(1));
  m.Release(first);
  EXPECT_TRUE(m.Has(second));
  EXPECT_EQ(m.WaitsFor(again), Wait::kTenancy);
}

TEST(Fairness, ALoweredCapRevokesLeasesButSparesPrograms) {
  Machine m(6);
  m.Ask(Gated(1));
  const TicketId job = m.Ask(Job(2));
  m.core.SetPolicy({.max_tenants = 1});
  m.Settle();
  EXPECT_TRUE(m.revoked.contains(job));
  m.Release(job);
  EXPECT_EQ(m.WaitsFor(m.Ask(Job(2))), Wait::kTenancy);
  EXPECT_TRUE(m.Has(m.Ask(Gated(1))));
}

TEST(Fairness, JobsDoNotStarveARequestBehindStuckPrograms) {
  for (const Request& request : {Gated(1), Job(4)}) {
    Machine m(3);
    m.Ask(As(1, Gated(1)));
    m.Ask(As(1, Gated(1)));
    const TicketId busy = m.Ask(As(2, Job(5)));
    for (const int who : {2, 3}) {
      ASSERT_EQ(m.WaitsFor(m.Ask(As(1, Reserve(who, 3)))), Wait::kHeadroom);
    }
    const TicketId behind = m.Ask(As(1, request));
    m.Pass(absl::Seconds(1));
    m.Ask(As(2, Job(5)));
    m.Release(busy);
    EXPECT_TRUE(m.Has(behind));
  }
}

TEST(Fairness, JobsDoNotStarveAPinThatAReservationWaitsFor) {
  Machine m(6, {.max_tenants = 1});
  m.Run(As(1, Pin(1)));
  TicketId busy = m.Ask(As(2, Job(2)));
  m.Ask(As(1, Reserve(3, 6)));
  const TicketId pinned = m.Ask(As(1, Pin(1)));
  // The first round shows that the reservation is stuck.
  for (int round = 0; round < 2; ++round) {
    m.Pass(absl::Seconds(1));
    m.Release(std::exchange(busy, m.Ask(As(2, Job(2)))));
  }
  EXPECT_TRUE(m.Has(pinned));
}

// Example 1 of docs/how-it-works/scheduling.md.
TEST(Fairness, TheManualsTwoUsersAndAPriority) {
  Machine m(6, {.max_tenants = 1, .partitions = true});
  m.Ask(As(3, Gated(99)));
  const TicketId a1 = m.Ask(As(1, Swappable(1)));
  m.Pass(absl::Seconds(6));
  const TicketId a2 = m.Ask(As(1, Swappable(2)));
  const TicketId a3 = m.Ask(As(1, Swappable(3)));
  const TicketId b1 = m.Ask(As(2, Swappable(4)));
  const TicketId b2 = m.Ask(As(2, Swappable(5)));
  m.Pass(absl::Seconds(1));
  const TicketId a4 = m.Ask(As(1, Urgent(Swappable(6), 1)));
  m.grants.clear();
  for (const int who : {99, 1, 4, 6, 5, 2}) m.Exit(who);
  EXPECT_EQ(m.grants, (Tickets{a1, b1, a4, b2, a2, a3}));
}

// Example 3.
TEST(Fairness, TheManualsBenchmarkBehindALongTest) {
  Machine m(16);
  const TicketId long_test = m.Ask(Reserve(1, 4));
  const TicketId benchmark = m.Ask(Exclusive(2));
  const TicketId early = m.Ask(Swappable(3));
  m.Pass(absl::Milliseconds(1999));
  EXPECT_FALSE(m.Has(early));
  m.Pass(absl::Milliseconds(1));
  EXPECT_TRUE(m.Has(early));

  m.busy.insert(HolderId{3});
  m.Pass(absl::Seconds(58));
  m.Release(long_test);
  const TicketId late = m.Ask(Swappable(4));
  m.Pass(absl::Milliseconds(3999));
  EXPECT_FALSE(m.Has(late));
  m.Exit(3);
  EXPECT_TRUE(m.Has(benchmark));
}

}  // namespace
}  // namespace npud::core
