"""--contexts and --exclusive."""

import os
import signal

import pytest

from tests.gate.bench import Actor, Bench, gated
from tests.harness import finish, wait_for


@pytest.fixture
def bench():
    with Bench(contexts=6, flags=["--pass-after", "1h"]) as bench:
        yield bench
        bench.assert_orderly()


def inside(actor):
    """A prefix that makes a program part of the actor's command."""
    return ["env", "NPUD_COMMAND=" + actor("os.environ['NPUD_COMMAND']")]


def test_a_reservation_is_taken_before_the_command_and_never_waits(bench):
    holder = bench.firm_actor().hold(2)
    reserving = bench.actor("--contexts", "5").send("'started'")
    bench.await_queue(1)
    assert not reserving.answered()
    holder.end()
    assert reserving.result() == "started"
    bench.await_used(5)
    bench.firm_actor().send("[create() for _ in range(3)]")
    bench.await_queue(1)
    for _ in range(3):
        reserving("[destroy(h) for h in [create() for _ in range(5)]]")
    assert reserving.stderr == ""


def test_a_reservation_covers_a_program_that_the_gate_does_not_reach(bench):
    ungate = ["sh", "-c", 'LD_PRELOAD=${LD_PRELOAD#*:} exec "$@"', "sh"]
    unreached = Actor(bench, gated("--contexts", "6") + ungate).hold(6)
    assert bench.status()["contexts"] == []
    waiter = bench.firm_actor().send("create()")
    bench.await_queue(1)
    unreached.end()
    assert waiter.result() > 0


def test_exclusive_is_alone_and_is_not_overtaken(bench):
    finish(bench.job("--share", "group"))
    holder = bench.firm_actor().hold()
    exclusive = bench.actor("--exclusive", "--label", "x").send("'started'")
    bench.await_queue(1)
    later = bench.actor("--label", "later").send("create()")
    bench.await_queue(2)
    job = bench.job(prefix=["env", "NPUD_LABEL=job"])
    assert bench.await_queue(3) == ["x", "later", "job"]
    # A command that holds contexts must be able to finish.
    holder.hold().end()
    assert exclusive.result() == "started"
    assert bench.report()["contexts_live"] == 0
    exclusive.hold(2)
    bench.assert_charged(2)
    exclusive.end()
    assert later.result() > 0
    finish(job)


@pytest.mark.parametrize("flags", [["--exclusive"], ["--contexts", "6"]])
def test_a_thin_client_joins_its_command(bench, flags):
    finish(bench.job(prefix=gated(*flags)))
    assert bench.report()["runs"] == 1


@pytest.mark.parametrize("device", ["npu1", "npu2"])
def test_nesting_joins_the_outer_command(device):
    kinds = [[], ["--exclusive"], ["--contexts", "2"], ["--contexts", "6"]]
    with Bench(device, ["--pass-after", "1h"], contexts=6) as bench:
        for outer in kinds:
            parent = bench.firm_actor(*outer).hold()
            waiter = bench.actor("--exclusive")
            bench.await_queue(1)
            for inner in kinds:
                Actor(bench, inside(parent) + gated(*inner)).hold().end()
            parent.end()
            waiter.end()
        Actor(bench, [word for kind in kinds for word in gated(*kind)]).hold(6)
        bench.assert_orderly()


@pytest.mark.parametrize("more", [["--exclusive"], ["--contexts", "5"]])
def test_two_commands_that_both_enlarge_their_reservations_finish(bench, more):
    outers = [bench.actor("--contexts", "2") for _ in range(2)]
    for outer in outers:
        outer("'started'")
    nested = [*gated(*more), "true"]
    for outer in outers:
        outer.send(f"os._exit(os.spawnvp(os.P_WAIT, 'npuctl', {nested}))")
    for outer in outers:
        outer.end()
    bench.await_used(0)


def test_two_holders_that_both_nest_exclusive_do_not_deadlock(bench):
    first, second = bench.firm_actor().hold(), bench.firm_actor().hold()
    earlier = bench.start(*inside(first), *gated("--exclusive"), "true")
    bench.await_queue(1)
    later = bench.run(*inside(second), *gated("--exclusive"), "true", expect=75)
    assert "outermost" in later.stderr
    second.end()
    finish(earlier)


@pytest.mark.parametrize("exclusive", [[], ["--exclusive"]])
def test_a_killed_command_keeps_only_what_its_descendants_hold(bench, exclusive):
    command = bench.actor("--contexts", "6", *exclusive).hold()
    descendant = Actor(bench, inside(command) + gated()).hold(2)
    waiter = bench.firm_actor().send("create()")
    bench.await_queue(1)
    os.kill(command("os.getpid()"), signal.SIGKILL)
    if exclusive:
        bench.assert_charged(2)
        assert not waiter.answered(0.3)
        descendant("os.close(device)")
    assert waiter.result() > 0
    bench.assert_charged(1 if exclusive else 3)
    wait_for(lambda: not bench.status()["reservations"], "the reservation to end")


def test_a_command_that_is_killed_while_it_waits_reserves_nothing(bench):
    bench.firm_actor().hold()
    waiting = bench.actor("--exclusive", on_device=False)
    bench.await_queue(1)
    waiting.process.send_signal(signal.SIGTERM)
    waiting.end(-signal.SIGTERM)
    bench.await_queue(0)
    bench.firm_actor().hold()
