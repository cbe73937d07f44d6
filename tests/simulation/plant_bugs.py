"""Shows that the simulations catch bugs, by planting them in the core and the executor.

Run it as `tools/dev shell python3 tests/simulation/plant_bugs.py`, once both tests are
built. It exits with 1 unless the untouched code passes and each bug fails, on the seeds
that CI runs. A changed file is linked first, and so takes the built one's place.
"""

import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

TOP = Path(__file__).resolve().parents[2]
BUILT = TOP / "bazel-bin"


class Bug(NamedTuple):
    """In `file`, `right` becomes `wrong`."""

    name: str
    file: str
    right: str
    wrong: str


CORE_BUGS = [
    Bug(
        "a slot counts as free before its context is destroyed",
        "admission.cc",
        "push_back(name);\n    return free_ > 0",
        "push_back(name);\n    return free_ + evicting_ > 0",
    ),
    Bug(
        "a restart forgets who has the turn",
        "scheduler.cc",
        "if (creating) state_.turn =",
        "if (false) state_.turn =",
    ),
    Bug(
        "a gate swaps out a context that is busy",
        "../../../common/gate/swap_order.cc",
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

EXECUTOR_BUGS = [
    Bug(
        "a job that was running is sent again after its worker's death",
        "domain.cc",
        "sent_->job.state = State::kRunning;",
        "{}",
    ),
    Bug(
        "a job ends with its worker, before the driver has let go",
        "context_host.cc",
        "if (ending_ == nullptr && observer_.MayBeRunning()) {",
        "if (false) {",
    ),
    Bug(
        "a dead share group's run goes on",
        "active_run.cc",
        "expendable_ = true;",
        "",
    ),
    Bug(
        "any context of the design will do",
        "domain.cc",
        "present.only_in && present.only_in != job.lease.slot",
        "false",
    ),
    Bug(
        "a refusal beside a ring stands",
        "domain.cc",
        "if (!job.beside_rings) return",
        "if (true) return",
    ),
    Bug(
        "a job behind its client's others has no deadline",
        "job_queue.cc",
        "ExpireAt(id, job->deadline());\n  queued_",
        "queued_",
    ),
    Bug(
        "another context's run keeps the tile state",
        "../scheduler/tile_state.cc",
        "!= slot) tiles.Switch(kOtherContext);",
        "!= slot) {}",
    ),
]

SUITES = [
    ("tests/simulation/simulation_test", "daemon/scheduler/core", CORE_BUGS),
    ("tests/executor/simulate", "daemon/executor", EXECUTOR_BUGS),
]


def plant(bug: Bug, source: Path, program: str, folder: Path) -> Path:
    """Returns a copy of `program` that has the bug."""
    text = source.read_text()
    if text.count(bug.right) != 1:
        sys.exit(f"{source.name} no longer has `{bug.right}` once; update {__file__}")
    copy, planted = folder / source.name, folder / "planted"
    copy.write_text(text.replace(bug.right, bug.wrong))
    flags = ["-std=c++20", "-w", "-DNDEBUG", "-fPIC", f"-I{TOP}", f"-I{BUILT}"]
    # Bazel's own link command, whose paths start at its execution root.
    link = f"@{BUILT / program}-2.params"
    command = ["g++", *flags, str(copy), link, "-o", str(planted)]
    subprocess.run(command, cwd=BUILT.resolve().parents[2], check=True)
    return planted


def simulate(program: Path) -> int:
    return subprocess.call([program], stdout=subprocess.DEVNULL)


def main() -> int:
    passed = True
    with tempfile.TemporaryDirectory() as folder:
        for program, sources, bugs in SUITES:
            status = simulate(BUILT / program)
            print(f"{program}, with no bug: exits {status}", flush=True)
            passed &= status == 0
            for bug in bugs:
                planted = plant(bug, TOP / sources / bug.file, program, Path(folder))
                # A crash is no verdict.
                caught = simulate(planted) == 1
                print(f"  {'caught' if caught else 'MISSED'}: {bug.name}", flush=True)
                passed &= caught
    print("every bug was caught" if passed else "FAILED")
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
