"""What npud's own end does to jobs, workers and gated programs."""

import os
import signal

import pytest

from tests.daemon.client import Code, fails, words
from tests.daemon.rig import Rig, children, is_alive, stop
from tests.harness import PATIENCE, wait_for


@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_after_sigterm_running_work_finishes_and_the_rest_is_refused(send):
    with Rig("--budget", 1, watchdog_ms=0) as rig:
        client = rig.client("a")
        kernel, data = client.load("add_1"), client.buffer(words(0))
        kernel.check()
        worker = rig.worker_of("a")
        rig.set(dispatch_us=1_000_000)
        running = rig.running(kernel, data, data)
        # A stopped worker keeps the run from ending too early.
        stop(worker)
        late = rig.client().load("add_2")
        queued = late.start()
        rig.until_queued(1)
        send(rig.npud.pid, signal.SIGTERM)
        for job in (queued.result, late.run):
            with fails(Code.UNAVAILABLE, "stopping"):
                job()
        assert rig.npud.poll() is None
        os.kill(worker, signal.SIGCONT)
        running.result()
        assert data.bytes[:] == words(1)
        assert rig.npud.wait(PATIENCE) == 0
        report = rig.report()
        assert (report["runs"], report["contexts_live"]) == (2, 0)


def test_a_second_sigterm_does_not_wait_for_a_hang():
    with Rig("--run-timeout", "1h", watchdog_ms=0) as rig:
        hung = rig.running(rig.client().load("hang"))
        rig.npud.terminate()
        rig.await_log("stopping")
        rig.npud.terminate()
        rig.npud.wait(PATIENCE)
        assert hung.exception() is not None
        assert rig.report()["contexts_live"] == 0


def test_after_sigkill_workers_die_and_gated_programs_run_on():
    with Rig(watchdog_ms=0) as rig:
        holder = rig.gated().hold(2)
        rig.client("stopped").load("add_1").check()
        stop(rig.worker_of("stopped"))
        hung = rig.running(rig.client().load("hang"))
        workers = children(rig.npud.pid)
        rig.npud.kill()
        wait_for(lambda: not any(map(is_alive, workers)), "the workers to die")
        assert hung.exception() is not None
        wait_for(lambda: rig.report()["contexts_live"] == 2, "their contexts to go")
        assert holder("1 + 1") == 2


def test_the_start_mark_tells_which_jobs_may_have_run():
    with Rig(watchdog_ms=0) as rig:
        client = rig.client()
        kernel, marks, stream = client.load("hang"), client.buffer(), client.stream()
        for offset in range(3):
            stream.send(kernel.job(start_mark={"buffer": marks.id, "offset": offset}))
        stream.flush()
        rig.until_runs(1)
        rig.npud.kill()
        rig.npud.wait()
        assert marks.bytes[:3] == b"\1\0\0"


def test_a_job_whose_client_has_barred_it_does_not_start():
    with Rig() as rig:
        client = rig.client()
        kernel, marks = client.load("add_1"), client.buffer()
        mark = {"buffer": marks.id, "offset": 0, "bar_offset": 1}
        kernel.check(start_mark=mark)
        marks.bytes[1] = 1
        with fails(Code.CANCELLED, "withdrawn"):
            kernel.run(start_mark=mark)
        assert rig.report()["runs"] == 1
