"""What a process or the machine has used, according to Linux."""

import contextlib
import os
import time
from pathlib import Path


def _status(pid: int | str, key: str) -> int:
    text = Path(f"/proc/{pid}/status").read_text(errors="replace")
    return int(text.partition(f"\n{key}:")[2].split()[0])


def resident_mib(pid: int) -> float:
    return _status(pid, "VmRSS") / 1024


def peak_resident_mib(pid: int) -> float:
    return _status(pid, "VmHWM") / 1024


def cpu_seconds(pid: int) -> float:
    """Over all its threads, and finer than the ticks in /proc."""
    # The id that clock_getcpuclockid would return.
    return time.clock_gettime(~pid << 3 | 2)


def busy_cpus(seconds: float) -> float:
    """How many of this process's CPUs are at work, or stolen, over that time."""
    names = {f"cpu{number}" for number in os.sched_getaffinity(0)}

    def ticks() -> int:
        lines = (line.split() for line in Path("/proc/stat").read_text().splitlines())
        # All but idle and iowait. Guests' time is within the first two.
        return sum(
            int(n) for name, *row in lines if name in names for n in row[:3] + row[5:8]
        )

    before = ticks()
    time.sleep(seconds)
    return (ticks() - before) / os.sysconf("SC_CLK_TCK") / seconds


def children(pid: int) -> list[int]:
    found = []
    for entry in Path("/proc").iterdir():
        with contextlib.suppress(OSError):
            if entry.name.isdigit() and _status(entry.name, "PPid") == pid:
                found.append(int(entry.name))
    return found
