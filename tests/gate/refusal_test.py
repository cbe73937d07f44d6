"""What the gate does when the driver refuses a creation that npud granted."""

import errno

import pytest

from tests.gate.bench import Bench, gated
from tests.harness import wait_for

DRIVERS = ["staging", "mainline", "mainline-old", "out-of-tree"]


def inject(bench, fault):
    bench.run(*bench.prefix, "--set", fault, "--", "true", on_device=False)


def await_refusals(bench, count):
    wait_for(lambda: bench.report()["creations_refused"] >= count, "refusals")


@pytest.mark.parametrize("driver", [*DRIVERS, "mainline-0.10"])
def test_a_device_that_outsiders_fill_is_waited_for(driver):
    with Bench("npu1", driver=driver) as bench:
        outsider = bench.outsider().hold(6)
        actor = bench.actor().send("create()")
        bench.await_queue(1)
        wait_for(lambda: bench.status()["budget"]["outsiders"] == 6, "the count")
        assert not actor.answered()
        outsider.end()
        assert actor.result() > 0
        bench.assert_charged(1)


def test_an_exclusive_command_is_told_of_outsiders():
    with Bench() as bench:
        bench.outsider().hold(2)
        wait_for(lambda: bench.status()["budget"]["outsiders"] == 2, "the count")
        said = bench.run(*gated("--exclusive"), "true").stderr
        assert "not alone: programs outside npud hold 2 contexts" in said


@pytest.mark.parametrize("driver", DRIVERS[:3])
def test_columns_are_waited_for(driver):
    with Bench("npu1", ["--max-tenants", "0"], driver) as bench:
        wide = bench.firm_actor()
        assert wide("create(columns=4)") > 0
        narrow = bench.actor().send("create(columns=2)")
        await_refusals(bench, 6)
        assert not narrow.answered()
        wide.end()
        assert narrow.result() > 0
        assert [c["columns"] for c in bench.status()["contexts"]] == [2]


def test_a_program_does_not_wait_for_its_own_columns():
    with Bench("npu1") as bench:
        actor = bench.firm_actor()
        assert actor("create(columns=4)") > 0
        assert actor("create(columns=2)") == -errno.ENODEV
        assert "own firm contexts take the columns" in actor.stderr
        bench.assert_charged(1)


@pytest.mark.parametrize("driver", DRIVERS)
def test_a_width_that_never_fits_fails_at_once_as_it_would_bare(driver):
    with Bench(driver=driver) as bench:
        both = "create(columns=0), create(columns=9)"
        bare = bench.outsider()(both)
        bench.actor("--exclusive").hold()
        actor = bench.actor()
        assert actor(both) == bare and max(bare) < 0
        assert "9 columns never fits this NPU, which has 8" in actor.stderr


# The out-of-tree driver creates contexts even then.
@pytest.mark.parametrize("driver", sorted(set(DRIVERS) - {"out-of-tree"}))
def test_a_sick_device_is_reported_as_sick(driver):
    with Bench(driver=driver) as bench:
        actor = bench.actor()
        actor("open_device()")
        inject(bench, "wedged=1")
        actor.send("create()").end(74)
        diagnosis = bench.status()["device"]["diagnosis"]
        assert diagnosis and f"the NPU is sick: {diagnosis}" in actor.stderr
        assert diagnosis in bench.run(*gated("--exclusive"), "true", expect=74).stderr
        inject(bench, "wedged=0")
        wait_for(lambda: bench.status()["device"]["state"] == "ready", "recovery")
        bench.actor().hold()


def test_a_passing_failure_is_ridden_out():
    with Bench() as bench:
        actor = bench.actor()
        actor("open_device()")
        inject(bench, "leaking_creations=1")
        actor.hold()
        bench.assert_charged(1)


@pytest.mark.parametrize("driver", DRIVERS)
def test_lost_slots_shrink_the_budget(driver):
    with Bench("npu1", ["--max-tenants", "0"], driver, leaked_slots=2) as bench:
        holder = bench.actor("--contexts", "4").hold(4)
        actor = bench.actor().send("create()")
        wait_for(lambda: bench.status()["budget"]["lost"] == 2, "the loss")
        assert not actor.answered()
        holder.end()
        assert actor.result() > 0


@pytest.mark.parametrize("driver", ["staging", "out-of-tree"])
def test_a_missing_heap_is_taken_for_neither_full_nor_sick(driver):
    with Bench(driver=driver) as bench:
        assert bench.actor()("create(fd=open_device(heap=False))") == -errno.ENOENT
        bench.assert_charged(0)
        assert bench.status()["device"]["state"] == "ready"
