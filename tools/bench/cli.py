"""Compares npud with the alternatives. Each file in rows/ gives its method.

It exits with 0 whether or not the targets are met, with 1 if a row could not be
measured, and with 2 for bad usage.
"""

import argparse
import os
import platform
import re
import shlex
import signal
import sys
import tempfile
import time
from pathlib import Path

from tools.bench import design, manual, table, usage
from tools.bench.machine import MODEL, Machine
from tools.bench.plan import FULL, QUICK, Plan
from tools.bench.results import BenchError, Results, Row
from tools.bench.rows import (
    decode,
    eviction,
    gate,
    many_contexts,
    one_shot,
    pipeline,
    python_call,
    scale,
    suite,
    warm,
)

ROWS = {
    "1": ("1. CI suite", suite.measure),
    "2": ("2. Warm run", warm.measure),
    "3": ("3. One-job process", one_shot.measure),
    "4": ("4. Eviction", eviction.measure),
    "5": ("5. Pipelining", pipeline.measure),
    "6": ("6. The gate", gate.measure),
    "7": ("7. Scale", scale.measure),
    "8": ("8. Python call", python_call.measure),
    "9": ("9. Many contexts", many_contexts.measure),
    "10": ("10. Decode loop", decode.measure),
}
# Others' work below this share of a CPU counts as none.
IDLE_CPUS = 0.2
ANY_DESIGN = ["2", "3", "5"]
PAGE = Path(__file__).absolute().parents[2] / "docs/how-it-works/performance.md"


def row_list(text: str) -> list[str]:
    keys = {"8" if key == "python" else key for key in text.replace(" ", "").split(",")}
    if not keys <= set(ROWS):
        raise argparse.ArgumentTypeError(f"{text!r} is not a list of 1 to 10, like 2,5")
    return sorted(keys, key=int)


def buffer_size(text: str) -> tuple[int, int]:
    if not (match := re.fullmatch("([0-9]{1,3})=([0-9]{1,12})", text)):
        raise argparse.ArgumentTypeError(f"{text!r} is not N=BYTES, like 2=4096")
    return int(match[1]), int(match[2])


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="tools/dev bench",
        description=__doc__,
        epilog="Rows: " + "; ".join(title for title, _ in ROWS.values()),
    )
    add = parser.add_argument
    add("--rows", type=row_list, metavar="N,N", help="only these rows")
    add("--quick", action="store_true", help="a rough look, in about a minute")
    add("--json", action="store_true", help="print JSON instead of tables")
    add = parser.add_argument_group("your own design, for rows 2, 3 and 5").add_argument
    add("--design", type=Path, help="an xclbin, a full ELF or a design's folder")
    add("--instructions", type=Path, metavar="FILE", help="for an xclbin")
    add("--kernel", metavar="NAME", help="by default the first NPU kernel")
    add(
        "--size",
        type=buffer_size,
        action="append",
        default=[],
        metavar="N=BYTES",
        help="the size of buffer N, if the instructions do not show it",
    )
    add("--real", action="store_true", help="use this machine's NPU, not npusim")
    add = parser.add_argument_group("the manual").add_argument
    add("--render", type=Path, metavar="JSON", help="only put saved results there")
    add("--page", type=Path, default=PAGE, help="by default the manual's")

    options = parser.parse_args()
    if options.design is None:
        if options.real:
            parser.error("--real needs --design: the test designs run only on npusim")
        if options.instructions or options.kernel or options.size:
            parser.error("--instructions, --kernel and --size need --design")
    elif not set(options.rows or ()) <= set(ANY_DESIGN):
        parser.error("only rows 2, 3 and 5 take --design")
    options.rows = options.rows or (ANY_DESIGN if options.design else list(ROWS))
    return options


def say(text: str) -> None:
    print(f"bench: {table.printable(text)}", file=sys.stderr, flush=True)


def describe_host() -> str:
    cpu = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    name = cpu[1] if cpu else platform.machine()
    return (
        f"{len(os.sched_getaffinity(0))} CPUs ({name}),"
        f" Linux {platform.release().partition('-')[0]},"
        f" load average {os.getloadavg()[0]:.1f} at the start"
    )


def others_work() -> float:
    """How many CPUs others keep busy. It warns unless that is 0."""
    # Twice, since the last row's processes may still be ending.
    if any((busy := usage.busy_cpus(0.25)) < IDLE_CPUS for _ in range(2)):
        return 0
    say(f"warning: this machine is not idle ({busy:.1f} CPUs busy); stop other work")
    return busy


def prepare(options: argparse.Namespace, folder: Path) -> tuple[Plan, Results]:
    model = None if options.real else MODEL
    with Machine(model) as machine:
        device = machine.status()["device"]
    adders = [] if options.real else design.adders(range(design.ADDERS), folder)
    if options.design:
        paths = [path for path in (options.design, options.instructions) if path]
        chosen = design.inspect(
            paths, device["generation"], folder, options.kernel, dict(options.size)
        )
    else:
        chosen = adders[1]
    plan = Plan(QUICK if options.quick else FULL, options.real, chosen, adders)
    return plan, Results(
        command=shlex.join(["tools/dev", "bench", *sys.argv[1:]]),
        machine=describe_host(),
        device=device["generation"],
        simulated=device["simulated"],
        model=dict(model or {}),
    )


def measure(options: argparse.Namespace, folder: Path) -> Results:
    start = time.monotonic()
    plan, results = prepare(options, folder)
    busy = others_work()
    for key in options.rows:
        title, cases = ROWS[key]
        results.rows.append(row := Row(key, title, busy_cpus=busy))
        # One row's trouble does not cost the others' minutes.
        try:
            for case in cases(plan):
                row.cases.append(case)
                say(f"{time.monotonic() - start:4.0f} s  {title}: {case.name}")
        except (BenchError, OSError) as error:
            row.error = str(error)
            say(f"row {key}: {error}")
        busy = others_work()
        row.busy_cpus = max(row.busy_cpus, busy)
    results.seconds = time.monotonic() - start
    return results


def main() -> int:
    options = parse()
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda number, _: sys.exit(128 + number))
    try:
        if options.render:
            manual.render(options.render, options.page)
            return 0
        with tempfile.TemporaryDirectory(prefix="npud-bench-") as folder:
            results = measure(options, Path(folder))
    except (BenchError, OSError) as error:
        say(str(error))
        return 2
    parts = (table.measurements, table.comparisons, table.conditions)
    if options.json:
        print(results.to_json())
    else:
        print("\n\n".join(part(results) for part in parts))
    return 1 if any(row.error for row in results.rows) else 0
