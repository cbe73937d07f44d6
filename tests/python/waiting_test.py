"""Futures, the GIL, Ctrl-C, fork, and the end of npud or of Python."""

import signal
from concurrent.futures import ThreadPoolExecutor

import npud
import numpy as np
import pytest

from tests.harness import DESIGNS, PATIENCE, Machine, finish
from tests.python.support import device_taken, python, wait_for_queue

SETUP = """
npu = npud.connect()
add = npu.load(DESIGNS + "/add_1")
a, b = npu.zeros((2, 1024), np.int32)
"""


@pytest.fixture(scope="module")
def machine():
    with Machine(create_ms=0) as machine:
        yield machine.start_npud()


@pytest.fixture
def work(machine):
    with npud.connect(machine.socket) as npu:
        yield npu.load(DESIGNS / "add_1"), npu.zeros((4, 1024), np.int32)


def test_futures_time_out_and_are_cancelled(machine, work):
    add, rows = work
    with device_taken(machine):
        kept, dropped = add.submit(rows[0], rows[1]), add.submit(rows[0], rows[2])
        for timeout in (-1, 0, 0.06):
            with pytest.raises(TimeoutError):
                kept.result(timeout)
        assert not kept.done()
        dropped.cancel()
        with pytest.raises(npud.Cancelled):
            dropped.result(PATIENCE)
        with pytest.raises(npud.QueueTimeout):
            add(rows[0], rows[3], queue_timeout=0.1)
    assert kept.result().ok and kept.done() and kept.result(0).queue_ns > 10**8
    assert list(rows[:, 0]) == [0, 1, 0, 0]


def test_other_threads_run_during_a_wait(machine, work):
    add, rows = work
    with ThreadPoolExecutor(1) as pool:
        with device_taken(machine):
            waiting = pool.submit(add, rows[0], rows[1])
            wait_for_queue(machine, 1)
            assert not waiting.done()
        assert waiting.result(PATIENCE).ok


def test_closing_ends_another_threads_wait(machine):
    with ThreadPoolExecutor(1) as pool, device_taken(machine):
        with npud.connect(machine.socket) as npu:
            add, rows = npu.load(DESIGNS / "add_1"), npu.zeros((2, 1024), np.int32)
            waiting = pool.submit(add, *rows)
            wait_for_queue(machine, 1)
        assert isinstance(waiting.exception(PATIENCE), npud.RunFailed)


@pytest.mark.parametrize(
    ("wait", "runs"),
    [
        ("add(a, b)", 0),
        ("add.submit(a, b).result()", 1),
        ("add.submit(a, b); add.evict()", 1),
    ],
)
def test_ctrl_c_interrupts_a_wait(machine, wait, runs):
    script = f"""{SETUP}
import signal
signal.signal(signal.SIGINT, signal.default_int_handler)
try:
    {wait}
except KeyboardInterrupt:
    print("interrupted")
input()
add(a, npu.zeros(1024, np.int32))
print(b[0])
"""
    with device_taken(machine):
        process = python(machine, script)
        wait_for_queue(machine, 1)
        process.send_signal(signal.SIGINT)
        assert process.stdout.readline() == "interrupted\n"
        wait_for_queue(machine, runs)
    assert finish(process, input="\n").stdout == f"{runs}\n"


def test_a_forked_child_fails_clearly_and_leaves_its_parent_alone(machine):
    script = f"""{SETUP}
import os, sys
for _ in range(20):
    add(a, b)
future = add.submit(a, b)
if os.fork() == 0:
    calls = lambda: add(a, b), lambda: npu.zeros(1, "i4"), add.evict, npud.connect
    for call in calls:
        try:
            call()
        except npud.Unavailable as error:
            print("forked" in str(error), b[0])
    assert future.done()
    sys.exit()
assert os.wait()[1] == 0
print(future.result().ok, add(b, a).ok, a[0])
"""
    assert finish(python(machine, script)).stdout == "True 1\n" * 4 + "True True 2\n"


def test_children_forked_before_connecting_work(machine):
    script = """
        import multiprocessing
        def work(n):
            npu = npud.connect()
            a, b = npu.zeros((2, 1024), np.int32)
            npu.load(f"{DESIGNS}/add_{n}")(a, b)
            return int(b[0])
        with multiprocessing.get_context("fork").Pool(2) as pool:
            print(pool.map(work, range(4)))
    """
    assert finish(python(machine, script)).stdout == "[0, 1, 2, 3]\n"


def test_a_process_can_connect_over_and_over(machine):
    # With Abseil's deadlock detector on, about the 40th connection aborts.
    finish(python(machine, "for _ in range(200): npud.connect().close()"))


def test_python_exits_quietly_with_jobs_unfinished(machine):
    script = f"""{SETUP}
import threading
future = add.submit(a, b)
threading.Thread(target=add, args=(a, b), daemon=True).start()
"""
    with device_taken(machine):
        assert finish(python(machine, script)).stderr == ""


def test_arrays_survive_npud():
    with Machine(create_ms=0) as machine:
        npu = npud.connect(machine.start_npud().socket, reconnect_timeout=0)
        add, rows = npu.load(DESIGNS / "add_1"), npu.zeros((2, 1024), np.int32)
        add(*rows)
        machine.npud.kill()
        machine.npud.wait()
        with pytest.raises((npud.Unavailable, npud.RunFailed)):
            add(*rows)
    rows += 1
    assert (rows[1] == 2).all()


@pytest.mark.parametrize("wait", ["add(a, b)", "npu.zeros(1, np.int8)"])
def test_ctrl_c_interrupts_the_wait_for_a_restart_and_the_client_goes_on(wait):
    script = f"""
import signal
{SETUP.replace("connect()", "connect(reconnect_timeout=600, answer_timeout=600)")}
add(a, b)
input("ready\\n")
signal.signal(signal.SIGALRM, signal.default_int_handler)
try:
    signal.setitimer(signal.ITIMER_REAL, 0.3)
    while True:
        try:
            {wait}
        except npud.RunFailed:  # It was sent before npud's death was noticed.
            pass
except KeyboardInterrupt:
    input("interrupted\\n")
add(b, a)
print(a[0])
"""
    with Machine(create_ms=0) as machine:
        process = python(machine.start_npud(), script)
        assert process.stdout.readline() == "ready\n"
        machine.npud.kill()
        machine.npud.wait()
        print(file=process.stdin, flush=True)
        assert process.stdout.readline() == "interrupted\n"
        machine.start_npud()
        assert finish(process, input="\n").stdout == "2\n"
