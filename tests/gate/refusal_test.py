"""What the gate does when the driver refuses a creation that npud granted."""

import errno

import pytest

from tests.gate.bench import Bench
from tests.harness import wait_for


def await_refusals(bench, count):
    wait_for(lambda: bench.report()["creations_refused"] >= count, "refusals")


@pytest.mark.parametrize("driver", ["staging", "mainline-old", "out-of-tree"])
def test_a_device_that_outsiders_fill_is_waited_for(driver):
    with Bench("npu1", driver=driver) as bench:
        outsider = bench.outsider().hold(6)
        actor = bench.actor().send("create()")
        await_refusals(bench, 6)
        assert not actor.answered()
        outsider.end()
        assert actor.result() > 0
        bench.assert_charged(1)


def test_columns_are_waited_for():
    with Bench("npu1", ["--max-tenants", "0"]) as bench:
        wide = bench.actor()
        assert wide("create(columns=4)") > 0
        narrow = bench.actor().send("create(columns=2)")
        await_refusals(bench, 6)
        assert not narrow.answered()
        wide.end()
        assert narrow.result() > 0
        assert [c["columns"] for c in bench.status()["contexts"]] == [2]


def test_a_program_does_not_wait_for_its_own_columns():
    with Bench("npu1", ["--stall-time", "1h"]) as bench:
        actor = bench.actor()
        assert actor("create(columns=4)") > 0
        assert actor("create(columns=2)") == -errno.ENODEV
        bench.assert_charged(1)


@pytest.mark.parametrize("driver", ["staging", "out-of-tree"])
def test_a_width_that_never_fits_fails_at_once_as_it_would_bare(driver):
    with Bench(driver=driver) as bench:
        both = "create(columns=0), create(columns=9)"
        bare = bench.outsider()(both)
        bench.actor("--exclusive").hold()
        assert bench.actor()(both) == bare and max(bare) < 0


@pytest.mark.parametrize(
    "fault, error, calls",
    [("wedged=1", errno.EINVAL, 4), ("leaking_creations=1", errno.EBUSY, 1)],
)
def test_other_failures_reach_the_program(fault, error, calls):
    with Bench() as bench:
        actor = bench.actor()
        actor("open_device()")
        bench.run(*bench.prefix, "--set", fault, "--", "true", on_device=False)
        assert actor("create()") == -error
        assert bench.report()["creations_refused"] == calls
        bench.assert_charged(0)


def test_a_missing_heap_is_not_taken_for_a_full_device():
    with Bench() as bench:
        assert bench.actor()("create(fd=open_device(heap=False))") == -errno.ENOENT
        bench.assert_charged(0)


def test_retries_are_bounded_where_the_driver_has_no_count():
    with Bench("npu1", driver="mainline-old") as bench:
        bench.outsider().hold(6)
        assert bench.actor()("create()") == -errno.EINVAL
        bench.await_used(0)
