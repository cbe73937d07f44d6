"""Runs that hang or fail: how they end, and who is blamed."""

import errno

import pytest

from tests.daemon.client import Code, fails, words
from tests.daemon.rig import FAMILIES, Rig, is_alive
from tests.daemon.stubs import api


@pytest.mark.parametrize("driver", FAMILIES)
def test_a_run_past_its_deadline_ends_with_its_worker(driver):
    with Rig(driver=driver, watchdog_ms=0) as rig, rig.bystander():
        client = rig.client("a")
        kernel = client.load("one_shot")
        kernel.check()
        worker = rig.worker_of("a")
        result = kernel.run(run_timeout_ms=50, allow_failure=True)
        assert (result.state, result.blame) == (
            api.RUN_STATE_TIMEOUT,
            api.BLAME_CERTAIN,
        )
        assert "50ms" in result.detail and not is_alive(worker)
        assert kernel.check() == "reloaded"


@pytest.mark.parametrize("driver", FAMILIES)
def test_a_lone_hang_is_certainly_the_cause(driver):
    with Rig(driver=driver, watchdog_ms=50, hanging_runs=1) as rig:
        kernel = rig.client().load("add_1")
        result = kernel.run(allow_failure=True)
        # The oldest driver leaves the command as if it had never started.
        silent = driver == "mainline-old"
        assert result.state == (
            api.RUN_STATE_ERROR if silent else api.RUN_STATE_TIMEOUT
        )
        assert "watchdog" in result.detail
        if not silent:
            assert result.blame == api.BLAME_CERTAIN and "certainly" in result.detail
        if driver == "staging":
            assert result.HasField("health") and "context PC" in result.detail
        # What it wrote can still be read.
        assert silent or result.outputs[0].data[:1024] == words(1)[:1024]
        assert kernel.check() == "reloaded"


@pytest.mark.parametrize("driver", FAMILIES)
def test_a_hung_chain_is_never_a_success(driver):
    with Rig(driver=driver, watchdog_ms=50, hanging_runs=1) as rig:
        client = rig.client()
        step = client.load("add_1").step()
        result = client.call("Run", steps=[step, step], allow_failure=True)
        assert result.state in (api.RUN_STATE_ABORT, api.RUN_STATE_TIMEOUT)


def test_a_bystander_of_a_reset_is_told_so_and_is_not_run_again():
    with Rig(driver="out-of-tree", watchdog_ms=0) as rig:
        innocent = rig.client().load("add_1")
        innocent.check()
        hung = rig.running(rig.client().load("hang"), allow_failure=True)
        queued = innocent.start(allow_failure=True)
        rig.until(lambda s: {c.state for c in s.contexts} == {"busy"}, "both")
        rig.set(watchdog_ms=1000)
        assert hung.result().blame == api.BLAME_POSSIBLE
        result = queued.result()
        assert (result.state, result.blame) == (
            api.RUN_STATE_TIMEOUT,
            api.BLAME_POSSIBLE,
        )
        assert "bystander" in result.detail
        assert rig.report()["runs"] == 2
        assert innocent.check() == "reloaded"


@pytest.mark.parametrize("other", ["outsider", "gated"])
def test_beside_a_program_that_npud_cannot_watch_blame_is_uncertain(other):
    with Rig(watchdog_ms=50) as rig:
        getattr(rig, other)().hold(1)
        rig.state(cached=False)
        result = rig.client().load("hang").run(allow_failure=True)
        assert result.blame == api.BLAME_POSSIBLE


def test_a_refused_submission_passes_on_the_errno_and_is_not_repeated():
    with Rig(failing_submits=1) as rig:
        kernel = rig.client().load("add_1")
        result = kernel.run(allow_failure=True)
        assert (result.state, result.driver_errno) == (api.RUN_STATE_ERROR, errno.EIO)
        assert "EXEC_CMD" in result.detail
        assert rig.report()["runs"] == 0
        assert kernel.check() == "reloaded"


def test_a_context_is_not_reused_after_an_error():
    with Rig(failing_runs=1) as rig:
        client = rig.client()
        kernel, stream = client.load("add_1"), client.stream()
        for _ in range(2):
            stream.send(kernel.job())
        assert "ERROR" in next(stream).error.message
        assert kernel.verify(next(stream).result) == "reloaded"


def test_a_pin_that_hung_reports_its_state_as_lost():
    with Rig(watchdog_ms=50) as rig:
        kernel = rig.client().load("one_shot", pinned=True)
        kernel.check()
        with fails(Code.ABORTED, "TIMEOUT"):
            kernel.run()
        with fails(Code.DATA_LOSS, "state lost"):
            kernel.run()
