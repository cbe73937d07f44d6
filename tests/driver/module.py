"""Linux's amdxdna module over the stand-in firmware, with npusim's controls."""

import contextlib
import ctypes
import functools
import os
import re
import struct
import subprocess
from pathlib import Path

from tests.harness import wait_for
from tests.npusim import raw_device

ON_MODULE = "NPUD_TEST_MODULE" in os.environ
PCI = Path("/sys/bus/pci/devices/0000:00:0a.0")
MODULE = Path("/sys/module/amdxdna")
# As in tools/firmware/controls.h.
CONTROLS_OFFSET = 0xF00
FAULTS = ["late_runs", "hanging_runs", "failing_runs", "late_ms", "silent"]
COUNTS = ["runs", "contexts_created", "contexts_live", "contexts_peak"]
COUNTS += ["creations_refused", "suspends"]
# These only make npusim quick.
TIMINGS = {"open_ms", "create_ms", "spin_us", "swap_out_ms"}
KERNEL_WARNING = 4
# From a module that amdxdna needs, a call that a kill interrupted, and a slow emulator.
HARMLESS = re.compile(r"tee not present|pin pages ret -4\b|hrtimer: interrupt took")


def load():
    subprocess.run(["modprobe", "amdxdna"], check=True)
    wait_for(Path(raw_device.NODE).exists, "the device node")


def unload():
    """Returns whether it could."""
    return subprocess.run(["rmmod", "amdxdna"], capture_output=True).returncode == 0


def in_use():
    return MODULE.exists() and (MODULE / "refcnt").read_text() != "0\n"


@functools.cache
def identify():
    """The generation, and npusim's name for this driver."""
    load()
    device = raw_device.Device(heap=False)
    minor = device.version()[1]
    os.close(device.fd)
    generation = "npu1" if (PCI / "device").read_text() == "0x1502\n" else "npu2"
    return generation, "mainline-0.1" if minor == 1 else "mainline-0.10"


def _write_controls(first, *values):
    with open(PCI / "config", "r+b", buffering=0) as config:
        config.seek(CONTROLS_OFFSET + 4 * FAULTS.index(first))
        config.write(struct.pack(f"{len(values)}I", *values))


def _reclaim_shared_memory():
    """Asks the kernel to page out every mapped memfd, as it may under pressure."""
    process_madvise, pageout = 440, 21
    libc = ctypes.CDLL(None)
    for maps in Path("/proc").glob("[0-9]*/maps"):
        with (
            contextlib.suppress(OSError),
            open(os.pidfd_open(int(maps.parent.name))) as pidfd,
        ):
            for line in filter(
                lambda line: "/memfd:" in line, maps.read_text().splitlines()
            ):
                start, end = (int(n, 16) for n in line.split()[0].split("-"))
                span = struct.pack("QQ", start, end - start)
                libc.syscall(process_madvise, pidfd.fileno(), span, 1, pageout, 0)


class OnModule:
    """Goes before a harness.Machine among a class's bases, in npusim's place."""

    needs_reload = False

    def connect_device(self, device, npusim_flags, settings):
        self.prefix = ["env"]
        wait_for(lambda: not in_use(), "the last test to let go of the module")
        if self.needs_reload:
            assert unload()
        if not MODULE.exists():
            load()
        _write_controls(FAULTS[0], *[0] * len(FAULTS + COUNTS))
        self._kernel_log = os.open("/dev/kmsg", os.O_RDONLY | os.O_NONBLOCK)
        self._stack.callback(os.close, self._kernel_log)
        os.lseek(self._kernel_log, 0, os.SEEK_END)
        self._kernel_errors = 0
        self.set(**{"autosuspend_ms": 5000} | settings)

    def set(self, **settings):
        for key, value in settings.items():
            if key == "autosuspend_ms":
                (PCI / "power/autosuspend_delay_ms").write_text(str(value or -1))
            elif key == "present":
                assert load() is None if value else unload(), "the module is in use"
            elif key == "reclaim":
                _reclaim_shared_memory()
            elif key not in TIMINGS:
                _write_controls(key, value)

    def report(self):
        with contextlib.suppress(BlockingIOError):
            while line := os.read(self._kernel_log, 8192).decode():
                level = int(line.partition(",")[0])
                if level <= KERNEL_WARNING and not HARMLESS.search(line):
                    print("kernel:", line.partition(";")[2].splitlines()[0])
                    self._kernel_errors += 1
        with open(PCI / "config", "rb", buffering=0) as config:
            config.seek(CONTROLS_OFFSET + 4 * len(FAULTS))
            counts = struct.unpack(f"{len(COUNTS)}I", config.read(4 * len(COUNTS)))
        return dict(zip(COUNTS, counts, strict=True)) | {
            "kernel_errors": self._kernel_errors,
            "in_use": in_use(),
        }
