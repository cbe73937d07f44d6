"""Shows that the simulation catches bugs, by planting them in a copy of the core.

Run it as `tools/dev shell python3 tests/simulation/plant_bugs.py`. It exits with 1
unless the untouched core passes and each bug fails, on the seeds that CI runs.
"""

import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

TOP = Path(__file__).resolve().parents[2]
CORE = TOP / "daemon/scheduler/core"
SOURCES = [
    *CORE.glob("*.cc"),
    *(TOP / "tests/simulation").glob("*.cc"),
    TOP / "common/base/use_history.cc",
    TOP / "common/gate/swap_order.cc",
]
SEEDS = 1000


class Bug(NamedTuple):
    """In the core's `file`, `right` becomes `wrong`."""

    name: str
    file: str
    right: str
    wrong: str


BUGS = [
    Bug(
        "a slot counts as free before its context is destroyed",
        "admission.cc",
        "return free_ > 0 ? GrantSlot(waiter)",
        "return free_ + evicting_ > 0 ? GrantSlot(waiter)",
    ),
    Bug(
        "a restart forgets who has the turn",
        "scheduler.cc",
        "if (creating) state_.turn =",
        "if (false) state_.turn =",
    ),
    Bug(
        "a gate swaps out a context that is busy",
        "../../common/gate/swap_order.cc",
        "if (busy) return",
        "if (false) return",
    ),
    Bug(
        "a program on npu1 loses the device before it is idle",
        "swapping.cc",
        "if (idle_after > absl::ZeroDuration() || !slices_over) {",
        "if (!slices_over) {",
    ),
    Bug(
        "nobody may pass a request that waits for ever",
        "passing.cc",
        "waiter.passable_while = holders;",
        "",
    ),
    Bug(
        "a stopped program is granted a slot",
        "admission.cc",
        "Kind::kTurn || it->stopped) continue;",
        "Kind::kTurn) continue;",
    ),
    Bug(
        "later commands may pass an exclusive one",
        "admission.cc",
        "exclusive_ahead_ |= it->request.exclusive;",
        "",
    ),
    Bug(
        "a dead process's slots are free before its run has ended",
        "scheduler.cc",
        "if (slot.state < Slot::State::kCreating) return state_.Erase(id);",
        "return state_.Erase(id);",
    ),
    Bug(
        "a tenancy is never revoked",
        "admission.cc",
        "return IsOverdue(l.tenant);",
        "return false;",
    ),
]


def compile_source(source: Path, folder: Path) -> Path:
    output = folder / f"{source.parent.name}_{source.stem}.o"
    subprocess.run(
        ["g++", "-std=c++20", "-I", TOP, "-c", source, "-o", output], check=True
    )
    return output


def simulate(objects: dict[Path, Path], folder: Path) -> tuple[int, list[str]]:
    """Returns the exit status and the lines of a sweep."""
    libraries = subprocess.check_output(
        ["pkg-config", "--libs", "absl_strings", "absl_time"], text=True
    ).split()
    program = folder / "simulate"
    subprocess.run(["g++", *objects.values(), *libraries, "-o", program], check=True)
    run = subprocess.run(
        [program, str(SEEDS)], stdout=subprocess.PIPE, text=True, check=False
    )
    return run.returncode, run.stdout.splitlines()


def plant(bug: Bug, folder: Path) -> Path:
    text = (CORE / bug.file).read_text()
    if text.count(bug.right) != 1:
        sys.exit(
            f"{bug.file} no longer has `{bug.right}` once; update {Path(__file__).name}"
        )
    copy = folder / Path(bug.file).name
    copy.write_text(text.replace(bug.right, bug.wrong))
    return copy


def main() -> int:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        objects = {
            source: compile_source(source, folder)
            for source in SOURCES
            if not source.stem.endswith(("_test", "_benchmark"))
        }
        status, lines = simulate(objects, folder)
        print("no bug:", *lines, sep="\n  ", flush=True)
        passed = status == 0
        for bug in BUGS:
            planted = compile_source(plant(bug, folder), folder)
            source = (CORE / bug.file).resolve()
            status, lines = simulate(objects | {source: planted}, folder)
            print(f"{bug.name}:", *lines[:-1][:1], *lines[-1:], sep="\n  ", flush=True)
            # A crash is no verdict.
            passed &= status == 1
    print("every bug was caught" if passed else "FAILED")
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
