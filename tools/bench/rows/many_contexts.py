"""Row 9: unchanged programs whose contexts do not all fit.

It has row 1's programs and method, with 4 to 22 contexts each. A program runs its
contexts in order, once or for many passes, and its runs take 20 ms together, apart from
switches. With a lock file, a program with 22 contexts only fails.

The last case is one gated program that creates 22 contexts and loops over them.
Belady's optimum is computed for the same order, creations included. Its CPU time is
then measured while it does nothing.
"""

import functools
import time
from collections import Counter
from collections.abc import Iterator

from tools.bench import caches, design, stats, usage
from tools.bench.contender import Contender
from tools.bench.machine import MODEL, installed
from tools.bench.plan import Plan, Suite
from tools.bench.results import Case
from tools.bench.rows.eviction import LOOP
from tools.bench.rows.suite import NPUD, ONE_LOCK, run_suite

SLOTS = int(MODEL["contexts"])


def measure_suite(plan: Plan, suite: Suite) -> Case:
    passes = "run once" if suite.passes == 1 else f"{suite.passes} passes"
    case = Case(f"{suite.programs} programs, {suite.contexts} contexts, {passes}")
    failed: Counter[str] = Counter()
    # With a lock file, a program with more contexts than slots only fails.
    ways = (ONE_LOCK, NPUD) if suite.contexts <= SLOTS else (NPUD,)
    run = functools.partial(run_suite, plan, suite, failed)
    samples = stats.interleave(
        {way: functools.partial(run, way) for way in ways}, suite.turns
    )
    seconds = {way: case.add(way, "s", turns) for way, turns in samples.items()}
    case.check("failures under npud", failed[NPUD], ("≤", 0), unit="")
    if ONE_LOCK in seconds:
        case.check("time ÷ 1 lock file", seconds[NPUD] / seconds[ONE_LOCK], ("≤", 1.1))
    return case


def measure_loop(plan: Plan) -> Iterator[Case]:
    trace = list(range(LOOP)) * plan.effort.loop_laps
    command = design.command("bench_xrt", plan.adders[:LOOP])
    with plan.machine() as machine:
        program = Contender(machine, [installed("bin/npuctl"), "exec", "--", *command])
        program.ask("trace", *trace)
        created = machine.report()["contexts_created"]
        before = usage.cpu_seconds(program.pid)
        time.sleep(plan.effort.idle_seconds)
        idle = (usage.cpu_seconds(program.pid) - before) / plan.effort.idle_seconds

    case = Case(f"a gated loop over {LOOP}, {len(trace)} runs")
    # The program creates them all first.
    best = caches.belady([*range(LOOP), *trace], SLOTS)
    case.add(NPUD, "creations", [[created]])
    case.add("Belady", "creations", [[best]])
    case.check("creations ÷ Belady", created / best, ("≤", 1.25))
    case.check("its CPU once idle", 100 * idle, ("<", 0.1), unit="%")
    yield case


def measure(plan: Plan) -> Iterator[Case]:
    for suite in plan.effort.large_suites:
        yield measure_suite(plan, suite)
    yield from measure_loop(plan)
