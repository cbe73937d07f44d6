"""A run outlives its process, so nothing is reported as ended while it lasts."""

import contextlib
import os
import signal

import pytest

from tests.daemon.rig import is_alive
from tests.driver.product import NEW, RAMP, Rig, only, unhealthy

pytestmark = unhealthy


@pytest.mark.parametrize("path", ["grpc", "ring"])
@pytest.mark.parametrize("cause", ["timeout", "worker", "npud"])
def test_a_job_ends_only_when_nothing_can_write_its_buffers(start, path, cause):
    rig = start(Rig, "--batching", "false")
    npu = rig.npu(label="late", fast_path=path == "ring", reconnect_timeout=0)
    timeout = 1 if cause == "timeout" else 60
    job, _ = rig.adder(npu, fail_on_error=False, run_timeout=timeout)
    rig.set(late_ms=50, late_runs=1000)
    futures = [job.submit() for _ in range(200)]
    next(f for f in futures if f.result().fast_path == (path == "ring"))
    rig.set(late_ms=1900)
    started = rig.report()["runs"]
    # The latest run may be the late one already, and then no other follows it.
    with contextlib.suppress(TimeoutError):
        futures[started - 1].result(0.5)
        rig.until_runs(started + 1)
    if cause != "timeout":
        victim = rig.worker_of("late") if cause == "worker" else rig.state().pid
        os.kill(victim, signal.SIGKILL)
    # So that no later job gets a context.
    for future in reversed(futures):
        future.cancel()
    failed = next(f.result() for f in futures if not f.result().ok)
    assert failed.state == ("timeout" if cause == "timeout" else "lost")
    assert rig.report()["contexts_live"] == 0


def kill_in_a_hang(rig):
    """Returns the pid of a gated program that has died and left a run."""
    program = rig.gated_xrt_run("hang")
    rig.until_runs(1)
    (context,) = rig.state().contexts
    os.kill(context.holder_pid, signal.SIGKILL)
    program.wait()
    return context.holder_pid


@only(NEW)
@pytest.mark.parametrize("waiter", ["Hello", "Drain"])
def test_being_alone_and_draining_wait_for_a_dead_programs_run(start, waiter):
    rig = start(Rig)
    admin = rig.connect()
    pid = kill_in_a_hang(rig)
    state = rig.until(lambda s: s.contexts[0].state == "ending", "an ending context")
    assert (state.budget.used, state.contexts[0].holder_pid) == (1, pid)
    assert rig.state(cached=False).budget.outsiders == 0
    if waiter == "Hello":
        admin.hello(exclusive=True).load("add_1").check()
        assert rig.report()["contexts_peak"] == 1
    else:
        admin.hello().call("Drain")
        assert not rig.report()["in_use"]


@only(NEW)
def test_npud_pauses_its_traffic_so_that_the_watchdog_can_end_such_a_run(start):
    rig = start(Rig, "--max-tenants", 0)
    npu = rig.npu()
    kill_in_a_hang(rig)
    rig.until(lambda s: s.contexts[0].state == "ending", "an ending context")
    job, data = rig.adder(npu)
    job.run()
    assert (data == RAMP + 1).all()
    assert [context.kind for context in rig.state().contexts] == ["cached"]


def test_a_client_that_leaves_takes_its_run_along(start):
    rig = start(Rig)
    client = rig.client("a")
    rig.running(client.load("hang"))
    worker = rig.worker_of("a")
    client.close()
    rig.until_used(0)
    assert rig.report()["contexts_live"] == 0 and not is_alive(worker)
    rig.check()
