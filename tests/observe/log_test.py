"""npud's log on standard error: a reader that stalls, and clients' text in it."""

import fcntl
import os
import shlex

import pytest

from tests.daemon.rig import Rig
from tests.harness import PATIENCE, wait_for
from tests.observe.views import metrics

DROPPED = "npud_log_lines_dropped_total"


@pytest.fixture
def unread_pipe():
    """The writing end of a pipe that holds one page."""
    reader, writer = os.pipe()
    fcntl.fcntl(writer, fcntl.F_SETPIPE_SZ, 4096)
    yield writer
    os.close(reader)
    os.close(writer)


def test_lines_that_nobody_reads_are_dropped_and_counted(unread_pipe):
    with Rig(npud=False) as rig:
        rig.launch_npud("--log-level", "debug", stderr=unread_pipe)
        # At this level each job has a line, which the label makes long.
        client = rig.client("x" * 250)
        job, stream = client.load("add_1").job(), client.stream()

        def dropped_after_more_jobs():
            for _ in range(250):
                stream.send(job)
            for _ in range(250):
                assert next(stream).HasField("result")
            return metrics(rig)[DROPPED]

        dropped = wait_for(dropped_after_more_jobs, "a dropped line")
        assert dropped_after_more_jobs() > dropped
        rig.client().load("add_2").check()
        rig.npud.terminate()
        assert rig.npud.wait(PATIENCE) == 0


def test_a_log_that_is_read_loses_nothing():
    with Rig("--log-level", "debug") as rig:
        kernel = rig.client().load("add_1")
        lines = [f"job={kernel.run().job} outcome=completed" for _ in range(100)]
        log = rig.await_log(lines[-1])
        assert [line for line in lines if line not in log] == []
        assert metrics(rig)[DROPPED] == 0


def test_a_quote_in_a_label_forges_no_field():
    with Rig() as rig:
        job = rig.client("a' uid=7 outcome=lost note='b").load("add_1").run().job
        start = f"job={job} outcome="
        (line,) = (line for line in rig.await_log(start).splitlines() if start in line)
        assert r" label='a\x27 uid=7 outcome=lost note=\x27b' " in line
        fields = dict(word.split("=", 1) for word in shlex.split(line) if "=" in word)
        assert (fields["uid"], fields["outcome"]) == (str(os.geteuid()), "completed")
        assert "note" not in fields
