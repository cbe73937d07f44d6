"""Row 8: a warm call from Python.

It is row 2's run. pyxrt does it in two ways, and the faster is the baseline: restarting
one run with npud's flushes, and calling the kernel with one flush each way. npud.iron
calls an NPUKernel, which loads and then runs.
"""

import os
import sys
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from tools.bench import stats
from tools.bench.contender import Contender
from tools.bench.design import Design
from tools.bench.machine import Machine, installed
from tools.bench.plan import Plan
from tools.bench.results import Case

TOP = Path(__file__).absolute().parents[3]
SCRIPT = TOP / "tools/bench/contenders/from_python.py"
# Takes the place of mlir-aie's base classes.
STAND_IN = TOP / "tests/python/stand_in"

WAYS = {
    "pyxrt, reused run": "pyxrt-reused",
    "pyxrt, kernel call": "pyxrt-call",
    "npud": "npud",
    "npud.iron": "iron",
}


def start(
    machine: Machine, way: str, adders: Sequence[Design], calls: int = 1
) -> Contender:
    """The adders must begin with add_1, and follow in order."""
    package = installed("lib/python3/dist-packages")
    path = [package, STAND_IN, os.environ.get("PYTHONPATH", "")]
    env = {"PYTHONPATH": os.pathsep.join(str(entry) for entry in path if entry)}
    files = [file for adder in adders for file in adder.files]
    return Contender(machine, [sys.executable, SCRIPT, way, *files], env, calls=calls)


def measure(plan: Plan) -> Iterator[Case]:
    with plan.machine() as machine:
        contenders = {
            name: start(machine, way, plan.adders[1:2]) for name, way in WAYS.items()
        }
        ways = {}
        for name, contender in contenders.items():
            contender.await_ready()
            ways[name] = partial(contender.warm, "time", plan.effort.warm_runs)
        samples = stats.interleave(ways, plan.effort.warm_turns)

    case = Case("a warm call")
    times = {
        name: case.add(name, "µs", samples[name], Contender.fast_share([contender]))
        for name, contender in contenders.items()
    }
    best = min(time for name, time in times.items() if name.startswith("pyxrt"))
    for name in ("npud", "npud.iron"):
        case.check(f"{name} ÷ the faster pyxrt", times[name] / best, ("≤", 1.15))
    case.headline(
        "A call through npud.iron", times["npud.iron"], best, "µs", "on pyxrt"
    )
    yield case
