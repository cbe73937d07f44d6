"""Row 8: a warm call from Python."""

import os
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from tools.bench import stats
from tools.bench.contender import Contender
from tools.bench.machine import installed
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


def measure(plan: Plan) -> Iterator[Case]:
    package = installed("lib/python3/dist-packages")
    path = [package, STAND_IN, os.environ.get("PYTHONPATH", "")]
    env = {"PYTHONPATH": os.pathsep.join(str(entry) for entry in path if entry)}
    files = plan.adders[1].files
    with plan.machine() as machine:
        contenders = {
            name: Contender(machine, [sys.executable, SCRIPT, way, *files], env)
            for name, way in WAYS.items()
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
        case.check(f"{name} ÷ the faster pyxrt", times[name] / best, ("≤", 1.3))
    yield case
