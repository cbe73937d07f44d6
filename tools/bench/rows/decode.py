"""Row 10: a model's decode loop, which calls several designs in turn.

A token calls 2 or 15 designs for each of 16 layers, and each call has buffers of its
own. A sample is one token. Direct XRT and pyxrt restart one prebuilt run for each call,
with npud's flushes. Each contender has a device to itself.

- One chain: npud gets the whole token as one job.
- Host work and pauses: the CPU is busy for 1 ms after each call, which counts, and
  sleeps for 50 ms between tokens, which does not. "The calls alone" leaves the work out
  too.
- Beside programs: a loop over 4 designs runs for as long as row 1's programs do, each
  of which makes 100 runs in one context. Either both use XRT directly, or the loop uses
  the library and the programs the gate. A sample is the suite's time, and the mean of
  the tokens meanwhile.
"""

import contextlib
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from tools.bench import design, stats
from tools.bench.contender import Contender
from tools.bench.machine import Machine
from tools.bench.plan import Plan, Suite
from tools.bench.results import BenchError, Case
from tools.bench.rows import python_call, suite

LAYERS = 16  # As in contenders/workload.h.
WORK_US, PAUSE_US = 1000, 50_000
# The first loads the designs, the second gets the routes, and the third uses them.
WARM_UP_TOKENS = 3
BESIDE_DESIGNS = 4

DIRECT, CLIENT, CHAIN = "direct XRT", "npud, C++", "npud, C++, one chain"
PYXRT, PYTHON = "pyxrt, reused runs", "npud, Python"


def start(plan: Plan, machine: Machine, name: str, designs: int) -> Contender:
    adders, calls = plan.adders[1 : designs + 1], LAYERS * designs
    if name in (PYXRT, PYTHON):
        way = "pyxrt-reused" if name == PYXRT else "npud"
        return python_call.start(machine, way, adders, calls)
    program = "bench_xrt" if name == DIRECT else "bench_npud"
    return Contender(machine, design.command(program, adders), calls=calls)


def tokens(contender: Contender, verb: str, *numbers: int) -> list[float]:
    return [us / 1e3 for us in contender.ask(verb, *numbers).microseconds]


def measure_loop(plan: Plan, designs: int) -> Iterator[Case]:
    effort = plan.effort
    with contextlib.ExitStack() as stack:
        # Together they would not fit one device.
        contenders = {
            name: start(
                plan,
                stack.enter_context(plan.machine(name.startswith("npud"))),
                name,
                designs,
            )
            for name in (DIRECT, CLIENT, CHAIN, PYXRT, PYTHON)
        }
        for work, pause in ((0, 0), (WORK_US, PAUSE_US)):
            count = max(
                1, effort.decode_calls // (LAYERS * designs) // (4 if work else 1)
            )
            ways = {}
            for name, contender in contenders.items():
                if name == CHAIN and work:
                    continue
                verb = "chained" if name == CHAIN else "decode"
                tokens(contender, verb, WARM_UP_TOKENS, work, pause)
                ways[name] = partial(tokens, contender, verb, count, work, pause)
            samples = stats.interleave(ways, effort.decode_turns)
            case = Case(
                f"{designs} designs" + (", host work and pauses" if work else "")
            )
            times = {
                name: case.add(
                    name, "ms", turns, Contender.fast_share([contenders[name]])
                )
                for name, turns in samples.items()
            }
            judge(case, times, designs, work)
            yield case


def judge(case: Case, times: dict[str, float], designs: int, work_us: int) -> None:
    what = f"A token of {designs} designs × {LAYERS} layers"
    for language, ours, theirs in (("C++", CLIENT, DIRECT), ("Python", PYTHON, PYXRT)):
        other = "direct XRT" if theirs == DIRECT else "pyxrt"
        case.check(
            f"{language}: time ÷ {other}", times[ours] / times[theirs], ("≤", 1.05)
        )
        if designs > 2 and not (work_us and ours == PYTHON):
            name = (
                "The same with host work and pauses"
                if work_us
                else f"{what} in {language}"
            )
            case.headline(name, times[ours], times[theirs], "ms", f"on {other}")
        if work_us:
            work = LAYERS * designs * work_us / 1e3
            calls = (times[ours] - work) / (times[theirs] - work)
            case.check(f"{language}: the calls alone", calls)
    if CHAIN in times:
        case.check(
            "one chain: time ÷ direct XRT", times[CHAIN] / times[DIRECT], ("≤", 1.05)
        )


def run_beside(plan: Plan, tests: Suite, through_npud: bool) -> Sequence[float]:
    """The seconds of the suite, and the mean milliseconds of a token meanwhile."""
    with plan.machine(through_npud) as machine, ThreadPoolExecutor(1) as pool:
        loop = start(plan, machine, CLIENT if through_npud else DIRECT, BESIDE_DESIGNS)
        tokens(loop, "decode", WARM_UP_TOKENS, 0, 0)
        way = suite.NPUD if through_npud else suite.BARE
        running = pool.submit(suite.run_programs, plan, tests, machine, way)
        times = tokens(loop, "decode", 2, 0, 0)
        while not running.done():
            times += tokens(loop, "decode", 2, 0, 0)
        seconds, failures = running.result()
    if failures:
        raise BenchError(f"{failures} programs failed beside the loop")
    return [seconds, sum(times) / len(times)]


def measure_beside(plan: Plan) -> Case:
    tests = plan.effort.beside_suite
    samples = stats.interleave(
        {
            DIRECT: partial(run_beside, plan, tests, False),
            "npud": partial(run_beside, plan, tests, True),
        },
        tests.turns,
    )
    case = Case(f"{BESIDE_DESIGNS} designs beside {tests.programs} programs")
    for index, (part, unit) in enumerate((("the suite", "s"), ("a token", "ms"))):
        direct, ours = (
            case.add(f"{name}: {part}", unit, [[turn[index]] for turn in turns])
            for name, turns in samples.items()
        )
        case.check(f"{part}: time ÷ direct XRT", ours / direct, ("≤", 1.15))
    case.headline(
        f"A token of {BESIDE_DESIGNS} designs beside a CI suite",
        ours,
        direct,
        "ms",
        "with both on direct XRT",
    )
    return case


def measure(plan: Plan) -> Iterator[Case]:
    for designs in plan.effort.decode_designs:
        yield from measure_loop(plan, designs)
    yield measure_beside(plan)
