"""Contexts that npud did not grant, refusals by the driver, and an idle NPU."""

import pytest

from tests.daemon.client import Code, fails
from tests.daemon.rig import FAMILIES, Rig
from tests.harness import finish, wait_for


@pytest.mark.parametrize("driver", FAMILIES)
def test_outsiders_shrink_the_budget_and_give_it_back(driver):
    with Rig(driver=driver) as rig:
        limit = rig.state().budget.device_limit
        outsider = rig.outsider().hold(limit - 2, columns=8)
        kernels = rig.client().adders(5)
        for kernel in kernels * 2:
            kernel.check()
        budget = rig.state(cached=False).budget
        assert (budget.outsiders, budget.lost) == (limit - 2, 0)
        assert (budget.available, budget.used) == (2, 2)
        # Once it knows, npud stops asking for what the driver would refuse.
        refused = rig.report()["creations_refused"]
        for kernel in kernels:
            kernel.check()
        assert rig.report()["creations_refused"] == refused

        outsider.leave()
        assert rig.state(cached=False).budget.available == budget.limit
        for kernel in kernels:
            kernel.check()
        assert [kernel.check() for kernel in kernels] == ["reused"] * 5


@pytest.mark.parametrize("driver", FAMILIES)
def test_a_full_device_is_waited_for(driver):
    with Rig(driver=driver) as rig:
        outsider = rig.outsider().hold(rig.state().budget.device_limit, columns=8)
        kernel = rig.client().load("add_1")
        job = kernel.start()
        state = rig.until(lambda s: s.budget.available == 0, "the count")
        assert state.device.state == "ready"
        assert state.queue[0].waiting_for in ("slot", "driver")
        with fails(Code.DEADLINE_EXCEEDED):
            rig.client().load("add_2").run(queue_timeout_ms=50)
        outsider.leave()
        kernel.verify(job.result())


def test_outsiders_are_counted_before_the_first_grant():
    with Rig(npud=False, contexts=4) as rig:
        rig.outsider().hold(3)
        rig.start_npud()
        for kernel in rig.client().adders(3):
            kernel.check()
        rig.assert_orderly()


def test_an_idle_context_of_another_width_gives_way():
    with Rig(device="npu1") as rig:
        narrow, wide = rig.client().load("narrow"), rig.client().load("add_1")
        uses = [kernel.check() for kernel in (narrow, wide) * 2]
        assert uses == ["created", "created", "reloaded", "reloaded"]
        assert "checking" not in rig.log


def test_an_outsiders_columns_are_waited_for():
    with Rig(device="npu1") as rig:
        outsider = rig.outsider().hold(1, columns=1)
        kernel = rig.client().load("add_1")
        job = kernel.start()
        state = rig.until(
            lambda s: s.queue and s.queue[0].waiting_for == "driver", "a refusal"
        )
        assert state.device.state == "ready"
        outsider.leave()
        kernel.verify(job.result())


@pytest.mark.parametrize("driver", FAMILIES)
def test_what_never_fits_is_refused_even_by_a_full_device(driver):
    with Rig(device="npu1", driver=driver) as rig:
        rig.outsider().hold(6, columns=4)
        assert "columns" in finish(rig.npuctl_run("wide"), expect=2).stderr
        assert rig.report()["creations_refused"] == 0


def test_on_npu1_a_workers_contexts_are_evicted_together():
    with Rig("--budget", 4, device="npu1", eviction_bug=1) as rig:
        mine, other = rig.client("mine").adders(3), rig.client("other").adders(2)
        for kernel in mine + other:
            kernel.check()
        assert [c.owner.label for c in rig.state().contexts] == ["other"] * 2
        assert [k.check() for k in (mine[2], other[0])] == ["reloaded", "reused"]


def test_idle_contexts_are_released_with_their_worker():
    with Rig("--idle-timeout", "100ms") as rig:
        kernel = rig.client().load("add_1")
        kernel.check()
        rig.until_used(0)
        assert rig.report()["contexts_live"] == 0
        assert kernel.check() == "reloaded"


def test_an_idle_npu_is_left_to_suspend():
    # Longer than the time between two counts of a busy NPU.
    with Rig(autosuspend_ms=1500) as rig:
        rig.outsider().hold(1)
        before = rig.report()["suspends"]
        rig.client().load("add_1").check()

        def suspended():
            assert rig.state(cached=True).budget.used == 1
            return rig.report()["suspends"] > before

        wait_for(suspended, "the NPU to suspend")


def test_a_pin_keeps_the_npu_awake():
    with Rig() as rig:
        rig.client().load("accumulator", pinned=True).run()
        before = rig.report()["queries"]
        wait_for(lambda: rig.report()["queries"] >= before + 2, "further counts")
