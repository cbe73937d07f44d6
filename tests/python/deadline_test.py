"""The client library keeps a job's deadline even when npud does not answer."""

import signal
import time
from concurrent.futures import ThreadPoolExecutor

import npud
import numpy as np
import pytest

from tests.daemon.rig import Rig, stop
from tests.harness import DESIGNS, PATIENCE, wait_for
from tests.python.support import device_taken

QUEUE_TIMEOUT = 0.2
# How long past a job's deadline the library waits for npud's own answer.
GRACE = 3


@pytest.mark.parametrize("fast_path", [True, False])
def test_a_job_sent_to_a_stopped_npud_times_out_and_never_runs(fast_path):
    with Rig() as rig, npud.connect(rig.socket, fast_path=fast_path) as npu:
        add = npu.load(DESIGNS / "add_1")
        source, before, during, after = npu.zeros((4, 1024), np.int32)
        add(source, before)

        stop(rig.npud.pid)
        try:
            began = time.monotonic()
            job = add.submit(source, during, queue_timeout=QUEUE_TIMEOUT, run_timeout=1)
            with pytest.raises(npud.QueueTimeout):
                job.result(PATIENCE)
            assert time.monotonic() - began >= QUEUE_TIMEOUT + GRACE
        finally:
            rig.npud.send_signal(signal.SIGCONT)

        # Jobs run in order, so npud has dealt with the late one by the end of this.
        add(source, after)
        assert (before[0], during[0], after[0]) == (1, 0, 1)
        assert rig.report()["runs"] == 2


def test_repeated_jobs_are_submitted_without_waiting_for_a_stopped_npud():
    with Rig() as rig, npud.connect(rig.socket, answer_timeout=10 * PATIENCE) as npu:
        add = npu.load(DESIGNS / "add_1")
        total, other = npu.zeros((2, 1024), np.int32)
        add(other, other)

        with ThreadPoolExecutor() as pool:
            stop(rig.npud.pid)
            try:
                submits = pool.submit(
                    lambda: [add.submit(total, total) for _ in range(5)]
                )
                jobs = submits.result(PATIENCE)
            finally:
                rig.npud.send_signal(signal.SIGCONT)
        assert all(job.result(PATIENCE).ok for job in jobs)
        assert total[0] == 5


def test_a_drain_keeps_its_timeout_when_npud_is_stopped():
    with Rig() as rig:
        stop(rig.npud.pid)
        result = rig.npuctl("drain", "--timeout", "2s", expect=69)
        assert "no answer in 2s" in result.stderr


def test_a_timeout_is_named_as_it_was_set_though_part_passed_in_the_client():
    with Rig() as rig, npud.connect(rig.socket) as npu:
        add, data = npu.load(DESIGNS / "add_1"), npu.zeros(1024, np.int32)
        wait_for(lambda: [add(data, data) for _ in range(5)][-1].fast_path, "a route")
        with device_taken(rig):
            # The second has a route, so it waits in the client behind the first.
            first = add.submit(data, data, queue_timeout=0.3)
            second = add.submit(data, data, queue_timeout=0.7)
            for future, text in ((first, "of 300ms;"), (second, "of 700ms;")):
                with pytest.raises(npud.Error, match=text):
                    future.result(PATIENCE)
