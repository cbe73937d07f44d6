"""Row 1: a CI suite of unchanged XRT programs, under each way of sharing the NPU.

C++ programs run 12 at a time. Each opens the device, creates its contexts, runs once in
each and exits, and dispatch_us makes its runs take 20 ms together. A sample is the
whole suite on a new device. A bare program fails if the device is full, which shortens
the suite. With lock files, a program holds one from start to exit; any one of 8 is
tried every 10 ms. The runner takes the locks itself, so unlike `npuctl exec` they cost
no wrapper process.

The bound is what the device allows on an infinitely fast host. For N programs with k
contexts each, it is the largest of:

  serial creations     open + N*k*create + 20 ms
  serial runs          open + k*create + N*20 ms + (N*k - 1)*switch
  12 programs at once  ceil(N/12) * (open + k*create + 20 ms)
"""

import contextlib
import fcntl
import functools
import math
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tools.bench import design, stats
from tools.bench.machine import MODEL, Machine, attempt, failure, installed
from tools.bench.plan import Plan, Suite
from tools.bench.results import Case

JOBS = 12
WORK_MS = 20
POLL_SECONDS = 0.010
WRONG_OUTPUT = 3  # The exit code.

BARE, ONE_LOCK, EIGHT_LOCKS, NPUD = "bare", "1 lock file", "8 lock files", "npud"


def bound(suite: Suite) -> float:
    """Seconds that no way of sharing can beat, even on an infinitely fast host."""
    contexts = suite.programs * suite.contexts
    setup = MODEL["open_ms"] + suite.contexts * suite.create_ms
    creations = MODEL["open_ms"] + contexts * suite.create_ms + WORK_MS
    runs = setup + suite.programs * WORK_MS + (contexts - 1) * MODEL["switch_us"] / 1e3
    waves = math.ceil(suite.programs / JOBS) * (setup + WORK_MS)
    return max(creations, runs, waves) / 1e3


@contextlib.contextmanager
def one_lock(folder: Path) -> Iterator[None]:
    with open(folder / "lock", "w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


@contextlib.contextmanager
def eight_locks(folder: Path) -> Iterator[None]:
    while True:
        for number in range(8):
            with open(folder / f"lock.{number}", "w") as file:
                try:
                    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                except BlockingIOError:
                    continue
                yield
                return
        time.sleep(POLL_SECONDS)


def run_programs(
    plan: Plan, suite: Suite, machine: Machine, way: str
) -> tuple[float, int]:
    """Runs the suite once. Returns the seconds that it took, and how many failed."""
    lock = {ONE_LOCK: one_lock, EIGHT_LOCKS: eight_locks}.get(way)
    prefix = [str(installed("bin/npuctl")), "exec", "--"] if way == NPUD else []

    def passes(number: int) -> bool:
        addends = range(number, number + suite.contexts)
        designs = [plan.adders[addend % design.ADDERS] for addend in addends]
        command = design.command("bench_xrt", designs, f"--passes={suite.passes}")
        with lock(machine.folder) if lock else contextlib.nullcontext():
            result = attempt([*prefix, *command], machine.env)
        # Only a full device is a failure that a contender may have.
        if result.returncode == WRONG_OUTPUT or (
            result.returncode and way != NPUD and "CREATE_HWCTX" not in result.stderr
        ):
            raise failure(command, result.returncode, result.stderr)
        return result.returncode == 0

    with ThreadPoolExecutor(JOBS) as pool:
        start = time.monotonic()
        passed = sum(pool.map(passes, range(suite.programs)))
        return time.monotonic() - start, suite.programs - passed


def run_suite(plan: Plan, suite: Suite, failed: Counter[str], way: str) -> list[float]:
    """Runs the suite once on a new device, and returns the seconds that it took."""
    run_us = WORK_MS * 1e3 / (suite.contexts * suite.passes)
    machine = plan.machine(way == NPUD, create_ms=suite.create_ms, dispatch_us=run_us)
    with machine:
        seconds, failures = run_programs(plan, suite, machine, way)
    failed[way] += failures
    return [seconds]


def measure_suite(plan: Plan, suite: Suite) -> Case:
    usual = suite.create_ms == MODEL["create_ms"]
    contexts = "1 context" if suite.contexts == 1 else f"{suite.contexts} contexts"
    name = f"{suite.programs} programs, {contexts}, {suite.create_ms:g} ms creation"
    case = Case(name, judged=usual)
    failed: Counter[str] = Counter()
    run = functools.partial(run_suite, plan, suite, failed)
    ways = (BARE, ONE_LOCK, EIGHT_LOCKS, NPUD)
    samples = stats.interleave(
        {way: functools.partial(run, way) for way in ways}, suite.turns
    )
    seconds = {}
    for way, turns in samples.items():
        note = f"{failed[way]} of {suite.programs * suite.turns} failed"
        seconds[way] = case.add(way, "s", turns, note if failed[way] else "")
    case.add("the bound", "s", [[bound(suite)]])

    npud = seconds[NPUD]
    case.check("failures under npud", failed[NPUD], ("≤", 0), unit="")
    case.check("time ÷ the bound", npud / bound(suite), ("≤", 1.1))
    if failed[EIGHT_LOCKS]:
        case.check("time ÷ 8 lock files, which fail", npud / seconds[EIGHT_LOCKS])
    else:
        case.check("time ÷ 8 lock files", npud / seconds[EIGHT_LOCKS], ("≤", 1.05))
    speedup = 1.8 if suite.contexts == 1 else 1.2
    case.check("speed ÷ 1 lock file", seconds[ONE_LOCK] / npud, ("≥", speedup))
    if usual and suite.contexts == 1:
        what = f"A CI suite of {suite.programs} unchanged programs"
        case.headline(what, npud, seconds[ONE_LOCK], "s", "with a lock file")
    return case


def measure(plan: Plan) -> Iterator[Case]:
    for suite in plan.effort.suites:
        yield measure_suite(plan, suite)
