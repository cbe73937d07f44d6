"""Row 6: what the gate costs a program that has the NPU to itself.

Row 2's direct program runs with and without `npuctl exec`. Then `true` runs with and
without it, and under `flock FILE`.
"""

import shutil
import time
from collections.abc import Iterator
from functools import partial

from tools.bench import design, stats
from tools.bench.contender import Contender
from tools.bench.machine import Command, Machine, installed, output
from tools.bench.plan import Plan
from tools.bench.results import Case

BARE, GATED, FLOCK = "bare", "under npuctl exec", "under flock"


def launch(machine: Machine, command: Command) -> list[float]:
    start = time.perf_counter()
    output(command, machine.env)
    return [(time.perf_counter() - start) * 1e3]


def measure(plan: Plan) -> Iterator[Case]:
    effort = plan.effort
    prefixes = {BARE: [], GATED: [str(installed("bin/npuctl")), "exec", "--"]}
    program = design.command("bench_xrt", plan.adders[1:2])
    with plan.machine() as machine:
        ways = {}
        for name, prefix in prefixes.items():
            contender = Contender(machine, [*prefix, *program])
            contender.await_ready()
            ways[name] = partial(contender.warm, "time", effort.warm_runs)
        runs = stats.interleave(ways, effort.warm_turns)
        true = shutil.which("true") or "true"
        flock = [shutil.which("flock") or "flock", str(machine.folder / "lock")]
        launches = stats.interleave(
            {
                name: partial(launch, machine, [*p, true])
                for name, p in {**prefixes, FLOCK: flock}.items()
            },
            effort.launches * 7,
        )

    case = Case("a warm run")
    bare, gated = (case.add(name, "µs", runs[name]) for name in prefixes)
    case.check("time added", 100 * (gated - bare) / bare, ("≤", 1), unit="%")
    yield case
    case = Case("starting `true`")
    bare, gated, locked = (case.add(name, "ms", launches[name]) for name in launches)
    case.check("time added", gated - bare, ("≤", 10), unit="ms")
    case.check("time ÷ flock", gated / locked, ("≤", 2))
    case.headline("npuctl exec -- true", gated, locked, "ms", "for flock FILE true")
    yield case
