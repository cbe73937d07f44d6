"""A device that stops working, the ways back, and a planned driver reload."""

import shlex

import pytest

from tests.daemon.client import Code, fails, words
from tests.daemon.rig import FAMILIES, Rig, children
from tests.daemon.stubs import api
from tests.harness import PATIENCE, finish, wait_for


def reload_driver(rig):
    rig.set(present=0)
    rig.set(present=1)


def start_with_recovery(rig, mends=True):
    """Returns a file to which each recovery adds npud's children at the time."""
    record = rig.dir / "recoveries"
    script = f"echo $(cat /proc/$PPID/task/*/children) >>{record}"
    if mends:
        script += "; " + shlex.join([*map(str, rig.prefix), "--set=wedged=0"])
    rig.start_npud("--recovery-command", script)
    return record


def test_a_sick_device_refuses_at_once_is_closed_and_comes_back():
    with Rig() as rig:
        client = rig.client()
        old, new = client.adders(2)
        old.check()
        rig.set(wedged=1)
        with fails(Code.INTERNAL, "sick", "dmesg"):
            new.run()
        assert "errno 22" in rig.until_device("sick").device.diagnosis
        with fails(Code.INTERNAL, "sick"):
            old.run()
        finish(rig.gated_xrt_run("copy"), expect=74)
        wait_for(lambda: not children(rig.npud.pid), "the device to be closed")
        rig.set(wedged=0)
        assert rig.until_device("ready").device.diagnosis == ""
        assert [old.check(), new.check()] == ["reloaded", "created"]


def test_a_gated_program_finds_the_sickness_for_npud():
    with Rig() as rig:
        rig.set(wedged=1)
        assert rig.gated_xrt_run("copy").wait(PATIENCE) != 0
        rig.until_device("sick")


def test_a_wedge_under_a_full_cache_is_not_taken_for_a_full_device():
    with Rig(contexts=6) as rig:
        *resident, last = rig.client().adders(7)
        for kernel in resident:
            kernel.check()
        rig.set(wedged=1)
        with fails(Code.INTERNAL, "sick"):
            last.run()
        rig.set(wedged=0)
        budget = rig.until_device("ready").budget
        assert (budget.lost, budget.available) == (0, 6)
        last.check()


def test_a_wedge_in_mid_run_fails_the_run_and_its_waiters():
    with Rig("--budget", 1, watchdog_ms=0) as rig:
        running = rig.running(rig.client().load("hang"), allow_failure=True)
        waiters = [rig.client().load("copy").start() for _ in range(3)]
        rig.until_queued(3)
        rig.set(wedged=1)
        assert running.result().state == api.RUN_STATE_ABORT
        for waiter in waiters:
            with fails(Code.INTERNAL, "sick"):
                waiter.result()


def test_the_recovery_command_runs_once_everyone_has_let_go():
    with Rig(npud=False) as rig:
        record = start_with_recovery(rig)
        holder = rig.gated().hold(1)
        old, new = rig.client().adders(2)
        old.check()
        rig.set(wedged=1)
        with fails(Code.INTERNAL, "sick"):
            new.run()
        refused = rig.report()["creations_refused"]
        wait_for(lambda: rig.report()["creations_refused"] > refused, "a probe")
        assert not record.exists()
        holder.leave()
        rig.until_device("ready")
        # npud's only child was the command's own shell.
        assert len(record.read_text().split()) == 1
        new.check()


def test_a_recovery_that_does_not_help_is_not_run_in_a_loop():
    with Rig(npud=False) as rig:
        record = start_with_recovery(rig, mends=False)
        rig.set(wedged=1)
        finish(rig.npuctl_run("copy"), expect=74)
        wait_for(record.exists, "the recovery")
        refused = rig.report()["creations_refused"]
        wait_for(lambda: rig.report()["creations_refused"] > refused + 3, "probes")
        assert len(record.read_text().splitlines()) == 1


def test_a_device_that_disappears_is_sick_until_it_returns():
    with Rig() as rig:
        old, new = rig.client().adders(2)
        old.check()
        rig.set(present=0)
        for kernel in (old, new):
            with fails(Code.INTERNAL, "sick"):
                kernel.run()
        rig.set(present=1)
        rig.until_device("ready")
        assert [old.check(), new.check()] == ["reloaded", "created"]


@pytest.mark.parametrize("buffers", ["new", "wrapped"])
def test_a_driver_reloaded_behind_npuds_back(buffers):
    with Rig() as rig:
        client = rig.client()
        kernel, data = client.load("add_1"), client.buffer(words(0))
        kernel.run(data, data)
        reload_driver(rig)
        if buffers == "new":
            assert kernel.check() == "reloaded"
        else:
            # A failed submission is never repeated.
            state = kernel.run(data, data, allow_failure=True).state
            assert data.bytes[:] == words(2 if state == api.RUN_STATE_COMPLETED else 1)
            kernel.check()
        rig.client().load("add_2").check()


@pytest.mark.parametrize("driver", FAMILIES)
def test_drain_and_resume_allow_a_driver_reload(driver):
    with Rig(driver=driver) as rig:
        admin, client = rig.client(), rig.client()
        kernel, data = client.load("add_1"), client.buffer(words(0))
        holder = rig.gated().hold(1, columns=8)
        rig.set(dispatch_us=300_000)
        running = rig.running(kernel, data, data)
        drain = admin.start("Drain")
        rig.until_device("draining")
        rig.set(dispatch_us=50)
        assert running.result().state == api.RUN_STATE_COMPLETED
        queued = kernel.start(data, data)
        assert rig.until_queued(1)[0].waiting_for == "device"
        # A command that holds a context is served, so that it can finish.
        holder.hold(1, columns=8)
        assert not drain.done()
        holder.leave()
        drain.result()
        assert rig.state().device.state == "drained"
        assert not children(rig.npud.pid) and rig.report()["contexts_live"] == 0

        reload_driver(rig)
        assert not queued.done()
        admin.call("Resume")
        queued.result()
        assert data.bytes[:] == words(2)


def test_a_resume_ends_a_drain_that_is_still_waiting():
    with Rig() as rig:
        rig.gated().hold(1)
        admin = rig.client()
        drain = admin.start("Drain")
        rig.until_device("draining")
        admin.call("Resume")
        with fails(Code.CANCELLED, "resumed"):
            drain.result()
        admin.load("add_1").check()


def test_a_sick_device_can_be_drained_and_is_checked_on_resuming():
    with Rig() as rig:
        admin = rig.client()
        rig.set(wedged=1)
        finish(rig.npuctl_run("copy"), expect=74)
        admin.call("Drain")
        admin.call("Resume")
        rig.until_device("sick")
        admin.call("Drain")
        reload_driver(rig)
        admin.call("Resume")
        admin.load("add_1").check()


def test_a_reload_brings_lost_slots_back():
    with Rig(contexts=4, leaked_slots=1) as rig:
        admin = rig.client()
        kernels = admin.adders(4)
        for kernel in kernels:
            kernel.check()
        assert rig.state().budget.lost == 1
        admin.call("Drain")
        reload_driver(rig)
        admin.call("Resume")
        for kernel in kernels:
            kernel.check()
        assert rig.state().budget.used == 4


def test_resume_returns_lost_slots_on_an_idle_device():
    with Rig(contexts=2, leaked_slots=1) as rig:
        admin = rig.client()
        for kernel in admin.adders(2):
            kernel.check()
        assert rig.state().budget.available == 1
        rig.set(leaked_slots=0)
        admin.call("Resume")
        assert (rig.state().budget.lost, rig.state().budget.available) == (0, 2)


def test_after_the_device_returns_kernels_reload_and_pins_are_lost():
    with Rig() as rig:
        client = rig.client()
        plain, pin = client.load("add_1"), client.load("add_2", pinned=True)
        data = client.buffer(words(0))
        for kernel in (plain, pin):
            kernel.run(data, data)
        rig.set(present=0)
        rig.until_device("sick")
        rig.set(present=1)
        rig.until_device("ready")
        assert plain.run(data, data).context == api.CONTEXT_USE_RELOADED
        with fails(Code.DATA_LOSS):
            pin.run(data, data)
        assert data.bytes[:] == words(4)
