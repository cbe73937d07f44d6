#include <gtest/gtest.h>

#include "daemon/scheduler/core/test_machine.h"

namespace npud::core {
namespace {

void Hold(Machine& machine, int who, int contexts) {
  for (int i = 0; i < contexts; ++i) {
    EXPECT_TRUE(machine.Has(machine.Ask(Gated(who)))) << "holder " << who;
  }
}

TEST(Admission, AnEndingContextKeepsEvenItsOwnCommandFromBeingAlone) {
  Machine m(6);
  const SlotId slot = m.held.at(m.Ask(Gated(1)));
  m.core.Ending(slot);
  const TicketId alone = m.Ask(Within(1, Exclusive(2)));
  EXPECT_FALSE(m.Has(alone));
  EXPECT_EQ(m.core.ledger().Used(), 1);
  m.core.Freed(slot);
  m.Settle();
  EXPECT_TRUE(m.Has(alone));
}

TEST(Admission, OnlyAProgramsOwnFirmContextsMakeTheNpuFull) {
  Machine m(6);
  Hold(m, 1, 1);
  Hold(m, 2, 5);
  const TicketId sixth = m.Ask(Gated(2));
  m.Pass(absl::Hours(1));
  EXPECT_EQ(m.WaitsFor(sixth), Wait::kHeadroom);
  m.Exit(1);
  EXPECT_TRUE(m.Has(sixth));
  EXPECT_EQ(m.Denied(m.Ask(Gated(2))), Denial::kStalled);
}

TEST(Admission, AReservationIsKeptForItsCommand) {
  Machine m(6);
  EXPECT_EQ(m.Denied(m.Ask(Reserve(1, 7))), Denial::kOverBudget);
  EXPECT_TRUE(m.Has(m.Ask(Reserve(1, 5))));
  EXPECT_TRUE(m.Has(m.Ask(Within(1, Reserve(2, 4)))));
  EXPECT_TRUE(m.Has(m.Ask(Job(3))));
  EXPECT_EQ(m.WaitsFor(m.Ask(Job(4))), Wait::kSlot);
  for (int i = 0; i < 5; ++i) EXPECT_TRUE(m.Has(m.Ask(Within(1, Gated(5)))));
}

TEST(Admission, PinsStayAndLeaveThreeSlots) {
  Machine m(6);
  for (int who = 1; who <= 3; ++who) m.Run(Pin(who));
  EXPECT_EQ(m.WaitsFor(m.Ask(Pin(4))), Wait::kHeadroom);
  for (int who = 10; who < 20; ++who) m.Run(Job(who));
  m.Pass(absl::Hours(1));
  Hold(m, 5, 3);
  EXPECT_EQ(m.Keys().count("pin"), 3);
}

TEST(Admission, APinWaitsForOthersPinsButNotForItsOwn) {
  Machine m(5);
  m.Run(Pin(1, "a"));
  m.Run(Pin(1, "b"));
  EXPECT_EQ(m.Denied(m.Ask(Pin(1, "c"))), Denial::kTooManyPins);
  const TicketId other = m.Ask(Pin(2));
  EXPECT_FALSE(m.Has(other));
  m.Exit(1);
  EXPECT_TRUE(m.Has(other));
}

TEST(Admission, AWaitingPinDoesNotHoldUpAnExclusiveCommand) {
  Machine m(4);
  m.Run(Pin(1));
  m.Ask(Pin(2));
  const TicketId exclusive = m.Ask(Exclusive(3));
  m.Pass(absl::Seconds(1));
  EXPECT_TRUE(m.Has(exclusive) || m.SlotsOf(2) == 1);
  EXPECT_EQ(m.SlotsOf(1), 0);
}

TEST(Admission, ATenancyOutlastsTheGapBetweenJobsForItsQuantum) {
  Machine m(6, {.max_tenants = 1});
  const TicketId first = m.Ask(Job(1));
  const TicketId command = m.Ask(Gated(2));
  m.Release(first);
  m.Pass(absl::Milliseconds(50));
  const TicketId second = m.Ask(Job(1));
  EXPECT_TRUE(m.Has(second));
  m.Release(second);
  EXPECT_FALSE(m.Has(command));
  m.Pass(absl::Milliseconds(50));
  EXPECT_TRUE(m.Has(command));
}

TEST(Admission, ATenantBetweenJobsGivesWayToOtherJobsAtOnce) {
  Machine m(6, {.max_tenants = 1});
  m.Release(m.Ask(Job(1)));
  EXPECT_TRUE(m.Has(m.Ask(Job(2))));
}

TEST(Admission, ExclusivityBreaksPinsLast) {
  Machine m(6);
  m.Run(Pin(1));
  Hold(m, 2, 1);
  const TicketId exclusive = m.Ask(Exclusive(3));
  EXPECT_EQ(m.Keys().count("pin"), 1);
  m.Exit(2);
  m.Release(exclusive);
  Request established = Pin(1);
  established.may_create = false;
  EXPECT_EQ(m.Denied(m.Ask(established)), Denial::kNotLoaded);
}

TEST(Admission, APinsHolderPassesThoseWhoWaitForItsSlot) {
  Machine m(6);
  m.Run(Pin(1));
  const TicketId all = m.Ask(Reserve(2, 6));
  m.Ask(Exclusive(3));
  EXPECT_TRUE(m.Has(m.Ask(Pin(1))));
  EXPECT_TRUE(m.Has(m.Ask(Within(1, Pin(4)))));
  m.Exit(1);
  m.Exit(4);
  EXPECT_TRUE(m.Has(all));
}

TEST(Admission, ACommandThatPassesItsReservationIsToldThatTheNpuIsFull) {
  Machine m(3);
  Hold(m, 1, 2);
  m.Ask(Reserve(3, 1));
  m.Ask(Within(3, Gated(2)));
  const TicketId modest = m.Ask(Gated(1));
  EXPECT_EQ(m.Denied(m.Ask(Within(3, Gated(2)))), Denial::kStalled);
  m.Exit(2);
  m.Exit(3);
  EXPECT_TRUE(m.Has(modest));
}

TEST(Admission, ANestedReservationFailsBeforeAModestProgram) {
  Machine m(3);
  Hold(m, 1, 2);
  m.Ask(Reserve(2, 1));
  const TicketId modest = m.Ask(Gated(1));
  EXPECT_EQ(m.Denied(m.Ask(Within(2, Reserve(3, 2)))), Denial::kStalled);
  m.Exit(2);
  EXPECT_TRUE(m.Has(modest));
}

TEST(Admission, AReservationThatIsMakingRoomIsNoDeadlock) {
  Machine m(3);
  Hold(m, 1, 1);
  const TicketId busy = m.Ask(Job(2));
  m.Ask(Reserve(3, 2));
  const TicketId second = m.Ask(Gated(1));
  EXPECT_FALSE(m.Denied(second));
  m.Release(busy);
  m.Exit(3);
  EXPECT_TRUE(m.Has(second));
}

TEST(Admission, ADesignThatAPinKeepsOutLeavesItTheTenancy) {
  for (Request wide : {Gated(2), Job(2)}) {
    Machine m(6, {.max_tenants = 1});
    m.Run(Pin(1));
    wide.columns = 4;
    m.refusals[4] = Refusal::kColumns;
    const TicketId refused = m.Ask(wide);
    EXPECT_TRUE(m.Has(m.Ask(Pin(1))));
    m.Pass(absl::Seconds(10));
    m.refusals.clear();
    m.Exit(1);
    EXPECT_TRUE(m.Has(refused));
  }
}

TEST(Admission, AStoppedCreatorLosesItsTurnButNotItsSlot) {
  Machine m(6);
  m.create_time = absl::InfiniteDuration();
  m.Ask(Gated(1));
  m.create_time = absl::ZeroDuration();
  const TicketId next = m.Ask(Gated(2));
  m.Pass(absl::Milliseconds(5999));
  EXPECT_EQ(m.WaitsFor(next), Wait::kTurn);
  m.Pass(absl::Milliseconds(1));
  EXPECT_TRUE(m.Has(next));
  EXPECT_EQ(m.core.ledger().Used(), 2);
}

TEST(Admission, ADrainServesOnlyCommandsThatMustFinish) {
  Machine m(6);
  m.Run(Job(1));
  Hold(m, 2, 1);
  m.core.SetMode(Mode::kDraining);
  const TicketId job = m.Ask(Job(1));
  EXPECT_EQ(m.WaitsFor(job), Wait::kDevice);
  Hold(m, 2, 1);
  EXPECT_EQ(m.core.ledger().Used(), 2);
  m.core.SetMode(Mode::kSick);
  m.Settle();
  EXPECT_EQ(m.Denied(job), Denial::kSick);
}

TEST(Admission, ALeaseExtendsToItsHoldersContextsWhileNobodyWaits) {
  Machine machine(3);
  const TicketId second = machine.Ask(Job(1, "b"));
  const SlotId own = machine.held.at(second);
  const SlotId foreign = machine.held.at(machine.Ask(Job(2)));
  machine.Release(second);
  const TicketId held = machine.Ask(Job(1));
  EXPECT_FALSE(machine.core.LeaseBeside(held, TicketId{100}, foreign));
  EXPECT_FALSE(machine.core.LeaseBeside(second, TicketId{100}, own));
  ASSERT_TRUE(machine.core.LeaseBeside(held, TicketId{100}, own));

  // It now keeps that context as any lease would.
  const TicketId waiter = machine.Ask(Job(3));
  EXPECT_EQ(machine.WaitsFor(waiter), Wait::kSlot);
  EXPECT_FALSE(machine.core.LeaseBeside(held, TicketId{101}, own));
  machine.core.Release(TicketId{100}, machine.now);
  machine.Settle();
  EXPECT_TRUE(machine.Has(waiter));
}

}  // namespace
}  // namespace npud::core
