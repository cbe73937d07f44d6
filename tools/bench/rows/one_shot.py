"""Row 3: a process that runs one job and exits.

It is timed from its start to its exit. The direct program opens the device and creates
a context. The library's client and `npuctl run` find npud running and the design
stored. In a private domain each needs a new context, and in a share group it finds one.
"""

import json
import time
from collections.abc import Iterator
from functools import partial

from tools.bench import design, stats
from tools.bench.contender import Referee
from tools.bench.machine import MODEL, Command, Machine, installed, output
from tools.bench.pattern import digest, pattern
from tools.bench.plan import Plan
from tools.bench.results import Case

DIRECT = "direct XRT"
SHARE = "--share=bench"
# So that no process pays for the teardown of the one before.
PAUSE_SECONDS = 0.05
# How much faster each is to be, and its words in the manual.
TARGETS = {
    "client, private": (1, ""),
    "client, share group": (4, "A one-job program on the library, in a share group,"),
    "npuctl run, private": (1, ""),
    "npuctl run, share group": (5, "One job through npuctl run --share"),
}


class Launcher:
    """Each method runs a process, and returns its milliseconds as one sample."""

    def __init__(self, plan: Plan, machine: Machine):
        self._design, self._machine = plan.design, machine
        self._referee = Referee()
        for buffer in plan.design.buffers:
            path = machine.folder / f"in.{buffer.index}"
            path.write_bytes(pattern(buffer.index, buffer.size))

    def program(self, name: str, *flags: str) -> list[float]:
        command = design.command(name, [self._design], "--passes=1", *flags)
        milliseconds, text = self._time(command)
        self._referee.judge("one job", json.loads(text)["digest"])
        return [milliseconds]

    def npuctl(self, *flags: str) -> list[float]:
        command = [str(installed("bin/npuctl")), "run", *self._design.files, *flags]
        command.append(f"--kernel={self._design.kernel}")
        folder, outputs = self._machine.folder, []
        for buffer in self._design.buffers:
            command.append(f"--in={buffer.index}={folder}/in.{buffer.index}")
            if buffer.written:
                outputs.append(folder / f"out.{buffer.index}")
                outputs[-1].unlink(missing_ok=True)
                command.append(f"--out={buffer.index}={outputs[-1]}")
        milliseconds, _ = self._time(command)
        self._referee.judge("one job", digest(path.read_bytes() for path in outputs))
        return [milliseconds]

    def _time(self, command: Command) -> tuple[float, str]:
        time.sleep(PAUSE_SECONDS)
        start = time.perf_counter()
        text = output(command, self._machine.env)
        return (time.perf_counter() - start) * 1e3, text


def measure_at(plan: Plan, create_ms: float) -> Case:
    usual = create_ms == MODEL["create_ms"]
    with plan.machine(create_ms=create_ms) as machine:
        launch = Launcher(plan, machine)
        ways = {
            DIRECT: partial(launch.program, "bench_xrt"),
            "client, private": partial(launch.program, "bench_npud"),
            "client, share group": partial(launch.program, "bench_npud", SHARE),
        }
        if usual:
            ways["npuctl run, private"] = partial(launch.npuctl)
            ways["npuctl run, share group"] = partial(launch.npuctl, SHARE)
        # Stores the design, makes the group's context and fills the page cache.
        stats.interleave(ways, 1)
        samples = stats.interleave(ways, plan.effort.launches)

    case = Case("one job" if plan.real else f"{create_ms:g} ms creation", usual)
    times = {name: case.add(name, "ms", turns) for name, turns in samples.items()}
    direct = times.pop(DIRECT)
    for name, milliseconds in times.items():
        speedup, what = TARGETS[name]
        case.check(f"{name}: speed ÷ direct XRT", direct / milliseconds, ("≥", speedup))
        if usual and what:
            case.headline(what, milliseconds, direct, "ms", "for a program on XRT")
    return case


def measure(plan: Plan) -> Iterator[Case]:
    for create_ms in (MODEL["create_ms"], *(() if plan.real else (4, 150))):
        yield measure_at(plan, create_ms)
