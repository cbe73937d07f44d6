"""What a process has used, according to Linux."""

import contextlib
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


def children(pid: int) -> list[int]:
    found = []
    for entry in Path("/proc").iterdir():
        with contextlib.suppress(OSError):
            if entry.name.isdigit() and _status(entry.name, "PPid") == pid:
                found.append(int(entry.name))
    return found
