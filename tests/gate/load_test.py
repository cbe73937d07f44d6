"""Many unchanged XRT programs at once. NPUD_FULL_LOAD=1 runs the full size."""

import contextlib
import os
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.gate.bench import PROGRAMS, SCRIPTS, Bench, gated
from tests.harness import DESIGNS, Machine, finish, wait_for

FULL = os.environ.get("NPUD_FULL_LOAD") == "1"
PROGRAM_COUNT = 200 if FULL else 16
# npusim's own timings; the creation's is what makes bare programs overlap.
TIMINGS = {"open_ms": 12, "create_ms": 35}
PYXRT = [sys.executable, SCRIPTS / "pyxrt_hold.py"]
MACHINES = {
    "npu1": {"device": "npu1", "contexts": 6},
    "6 slots": {"device": "npu2", "contexts": 6},
    "16 slots": {"device": "npu2", "contexts": 16},
}
MIXES = {
    "1 to 3": lambda index: (1 + index % 3, 0),
    "3 for 200 ms": lambda index: (3, 200),
}


def run_programs(machine, prefix, mix):
    """Runs the programs at -j12, 3 in 10 in Python, and returns the failures."""

    def run(index):
        program = PYXRT if index % 10 < 3 else [PROGRAMS / "xrt_hold"]
        command = [*prefix, *program, DESIGNS, machine.device, *MIXES[mix](index)]
        return machine.run(*command, expect=None)

    start = time.monotonic()
    with ThreadPoolExecutor(12) as pool:
        results = list(pool.map(run, range(PROGRAM_COUNT)))
    failures = [r.stderr for r in results if (r.returncode, r.stdout) != (0, "PASS!\n")]
    report = machine.report()
    keys = ("contexts_peak", "creations_refused", "creations_overlapping")
    print(
        f"FIGURES {len(failures)} of {PROGRAM_COUNT} failed",
        f"in {time.monotonic() - start:.0f} s;",
        *(f"{key} {report[key]}" for key in keys),
    )
    return failures


def run_caches(bench):
    command = [*gated(), *PYXRT, DESIGNS, bench.device, "cache", 20, 2 if FULL else 1]
    for process in [bench.start(*command) for _ in range(5)]:
        assert finish(process).stdout == "PASS!\n"


@contextlib.contextmanager
def thin_clients(bench):
    """Keeps a private and a sharing client busy, each for at least one job."""
    stop = threading.Event()

    def submit(*flags):
        jobs = 0
        while jobs == 0 or not stop.is_set():
            finish(bench.job(*flags, n=jobs % 8))
            jobs += 1
        return jobs

    with ThreadPoolExecutor(2) as pool:
        clients = [pool.submit(submit), pool.submit(submit, "--share", "load")]
        try:
            yield
        finally:
            stop.set()
    print("FIGURES thin clients' jobs:", sum(client.result() for client in clients))


def check_exclusive(bench):
    wait_for(lambda: bench.report()["contexts_live"] >= 2, "the load to begin")
    exclusive = bench.actor("--exclusive")
    exclusive("'started'")
    before = bench.report()
    assert before["contexts_live"] == 0
    wait_for(lambda: bench.status()["queue"], "others to wait")
    exclusive.hold(2)
    after = bench.report()
    assert after["contexts_live"] == 2
    assert after["contexts_created"] == before["contexts_created"] + 2
    assert after["runs"] == before["runs"]
    exclusive.end()


@pytest.mark.parametrize("mix", MIXES if FULL else ["3 for 200 ms"])
@pytest.mark.parametrize("name", MACHINES)
def test_bare_programs_collide(name, mix):
    with Machine(**MACHINES[name], **TIMINGS) as machine:
        failures = run_programs(machine, [], mix)
        assert machine.report()["creations_overlapping"] > 0
        assert all("CREATE_HWCTX" in failure for failure in failures)
        assert failures or mix == "1 to 3"


@pytest.mark.parametrize("mix", MIXES)
@pytest.mark.parametrize("name", MACHINES)
def test_gated_programs_all_pass(name, mix):
    with Bench(**MACHINES[name], **TIMINGS, wedge_on_overlap=1) as bench:
        assert run_programs(bench, gated(), mix) == []
        contexts = [MIXES[mix](index)[0] for index in range(PROGRAM_COUNT)]
        report = bench.assert_orderly()
        assert report["runs"] == sum(contexts)
        if name == "npu1":
            assert report["contexts_peak"] == 3
        bench.assert_charged(0)


@pytest.mark.parametrize("name", MACHINES if FULL else ["npu1", "6 slots"])
def test_programs_beside_thin_clients_and_an_exclusive_command(name):
    with Bench(**MACHINES[name], **TIMINGS) as bench, ThreadPoolExecutor(1) as pool:
        with thin_clients(bench):
            load = pool.submit(run_programs, bench, gated(), "3 for 200 ms")
            check_exclusive(bench)
            assert load.result() == []
        bench.assert_orderly()


def cache_bench(name):
    return Bench(**MACHINES[name], **(TIMINGS if FULL else {}))


@pytest.mark.parametrize(
    "name, idle", [("npu1", 0), ("6 slots", 1), ("16 slots", 0), ("16 slots", 4)]
)
def test_caches_of_contexts_all_finish(name, idle):
    with cache_bench(name) as bench:
        if idle:
            bench.actor().hold(idle)
        run_caches(bench)
        assert bench.assert_orderly()["runs"] == (200 if FULL else 100)
        bench.assert_charged(0)


@pytest.mark.parametrize("idle", [0, 2])
def test_caches_beside_thin_clients(idle):
    with cache_bench("16 slots") as bench, ThreadPoolExecutor(1) as pool:
        if idle:
            bench.actor().hold(idle)
        with thin_clients(bench):
            load = pool.submit(run_caches, bench)
            if not idle:
                check_exclusive(bench)
            load.result()
        bench.assert_orderly()


def test_programs_that_mix_the_client_with_xrt_finish_on_npu1():
    with Bench("npu1") as bench:
        command = [*gated(), PROGRAMS / "xrt_and_client", DESIGNS, "npu1"]
        for process in [bench.start(*command) for _ in range(3)]:
            assert finish(process).stdout == "PASS!\n"
        assert bench.assert_orderly()["runs"] == 18
