"""Shows npud on a simulated NPU: one job, then twelve processes that compete."""

import argparse
import array
import concurrent.futures
import json
import random
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

SIDE = 128
PROCESSES = 12
DESIGNS_EACH = 8
DESIGNS = 32  # add_0 to add_31
NPUSIM = ["npusim", "--device", "npu1"]


def say(text: str = "") -> None:
    print(text, flush=True)


def installed(relative: str) -> Path:
    npuctl = shutil.which("npuctl")
    if npuctl is None:
        sys.exit("demo: npuctl is not on PATH; run `tools/dev demo`")
    return Path(npuctl).parent.parent / relative


def vector_add(folder: Path) -> bool:
    """Runs one job through npud, and returns whether the host agrees with it."""
    numbers = random.Random(0)
    a, b = (
        array.array("f", (numbers.uniform(-1, 1) for _ in range(SIDE * SIDE)))
        for _ in range(2)
    )
    (folder / "a").write_bytes(a.tobytes())
    (folder / "b").write_bytes(b.tobytes())
    command = [*NPUSIM, "--", "npud", "--", "npuctl", "run", "--json"]
    command += [str(installed("share/npud/designs/vector_add"))]
    command += [f"--in=0={folder}/a", f"--in=1={folder}/b", f"--out=2={folder}/sum"]
    process = subprocess.run(command, capture_output=True, text=True)
    if process.returncode != 0:
        say(f"   FAILED with exit code {process.returncode}:\n{process.stderr}")
        return False

    result = json.loads(process.stdout)
    got = array.array("f", (folder / "sum").read_bytes())
    wanted = array.array("f", (x + y for x, y in zip(a, b, strict=True)))
    equal = sum(x == y for x, y in zip(got, wanted, strict=True))
    simulated = "simulated " if result["simulated"] else ""
    say(f"   {result['state']} on a {simulated}{result['generation']}")
    say(f"   {equal} of {len(wanted)} sums equal the host's")
    for stage, meaning in (
        ("queue", "waiting for a slot"),
        ("load", f"worker, buffers and the context, which was {result['context']}"),
        ("sync", "cache flushes"),
        ("npu", "submission to completion"),
        ("total", "the whole call, as the client saw it"),
    ):
        say(f"   {stage:<6}{result['timing'][stage + '_ns'] / 1e6:9.3f} ms  {meaning}")
    return equal == len(wanted)


def run_process(program: str, number: int) -> tuple[bool, str]:
    """Runs one contender to its end. Returns whether it passed, and its line."""
    command = [str(installed(f"libexec/npud/{program}"))]
    for step in range(DESIGNS_EACH):
        addend = (number * 3 + step) % DESIGNS
        command += [str(installed(f"share/npud/designs/add_{addend}/npu1"))]
        command += [str(addend)]
    process = subprocess.run(command, capture_output=True, text=True)
    done = process.stdout.split().count("ok")
    passed = process.returncode == 0 and done == DESIGNS_EACH
    line = f"process {number + 1:2}: {'passed' if passed else 'FAILED'},"
    line += f" {done} of {DESIGNS_EACH} designs"
    if not passed:
        errors = process.stderr.strip().splitlines()
        line += f": {errors[-1] if errors else f'exit code {process.returncode}'}"
    return passed, line


def race(program: str) -> bool:
    """Starts all processes at once, and prints each outcome as it comes."""
    start = time.monotonic()
    passes = 0
    with concurrent.futures.ThreadPoolExecutor(PROCESSES) as pool:
        futures = [pool.submit(run_process, program, n) for n in range(PROCESSES)]
        for future in concurrent.futures.as_completed(futures):
            passed, line = future.result()
            passes += passed
            say(f"   {time.monotonic() - start:5.2f} s  {line}")
    say(f"   {passes} of {PROCESSES} processes passed")
    return passes == PROCESSES


def race_on_new_device(folder: Path, program: str, wrapper: list[str]) -> bool:
    """Runs race() on a device of its own, and prints what that device counted."""
    report = folder / f"{program}.json"
    command = [*NPUSIM, "--report", str(report), "--", *wrapper]
    command += [sys.executable, __file__, "--race", program]
    process = subprocess.run(command, stderr=subprocess.PIPE, text=True)
    if process.returncode != 0 and process.stderr:
        say(process.stderr)
    if report.exists():
        say(
            "   The device counted {runs} runs, {contexts_created} contexts"
            " ({contexts_peak} at once), {creations_refused} refused creations and"
            " {creations_overlapping} overlapping ones.".format_map(
                json.loads(report.read_text())
            )
        )
    return process.returncode == 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--race", help=argparse.SUPPRESS)
    if program := parser.parse_args().race:
        return 0 if race(program) else 1

    say("The device is simulated: the real XRT runs on npusim, a stand-in for the")
    say("driver. Times come from its model, and nothing here touches a physical NPU.")
    with tempfile.TemporaryDirectory(prefix="npud-demo-") as name:
        folder = Path(name)
        say(f"\n1. A {SIDE}x{SIDE} float32 vector add through npud")
        added = vector_add(folder)
        say(
            f"\n2. {PROCESSES} parallel processes with {DESIGNS_EACH} designs each"
            " on npu1, on XRT directly"
        )
        say("   Each caches up to 6 contexts, which is all that the machine has.")
        race_on_new_device(folder, "demo_direct", [])
        say("\n3. The same work through npud")
        shared = race_on_new_device(folder, "demo_through_npud", ["npud", "--"])
    return 0 if added and shared else 1


if __name__ == "__main__":
    sys.exit(main())
