"""Boots each kernel over each generation's firmware, and judges the consoles.

tools/dev check driver runs this, with the disks and kernels in one folder.
"""

import argparse
import contextlib
import json
import os
import select
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

DEADLINE_S = 1800
# All of it lies below the PCI hole, so an address is an offset into the memfd.
MEMORY = "2560M"
KERNEL_FLAGS = [
    "console=ttyS0 loglevel=2 mitigations=off oops=panic panic=-1",
    # With interrupt remapping, Linux would claim the IOMMU before it has
    # found the BAR that holds it.
    "intel_iommu=on,sm_on intremap=off",
    "systemd.unit=vm_check.service systemd.mask=getty.target",
    # These only save time.
    "norandmaps init_on_alloc=0 audit=0",
    "systemd.condition_needs_update=0 systemd.show_status=0 cryptomgr.notests",
    "systemd.mask=systemd-udev-trigger.service",
]


class Guest:
    def __init__(self, options, kernel, device):
        self.options, self.kernel, self.device = options, kernel, device
        self.name = f"{device} on Linux {kernel.name}"

    def _qemu(self, path, tables):
        npu = {
            "driver": "vfio-user-pci",
            "addr": "0a.0",
            "socket": {"type": "unix", "path": str(path)},
        }
        selection = f'NPUD_TESTS="{self.options.k}"'
        return [
            # This CPU is quick to emulate, and has the four levels of page
            # tables that the firmware walks.
            *["qemu-system-x86_64", "-accel", "tcg", "-smp", "1", "-cpu", "Nehalem"],
            *f"-m {MEMORY} -machine q35,memory-backend=ram".split(),
            *("-object", f"memory-backend-memfd,id=ram,size={MEMORY},share=on"),
            *[
                "-nodefaults",
                "-nic",
                "none",
                "-display",
                "none",
                "-no-reboot",
                "-serial",
                "stdio",
            ],
            *["-drive", "file=root.img,if=virtio,format=raw,snapshot=on"],
            *["-drive", "file=payload.img,if=virtio,format=raw,snapshot=on"],
            *("-device", json.dumps(npu), *tables),
            *("-kernel", self.kernel / "vmlinuz"),
            *("-initrd", self.kernel / "initrd.img"),
            *("-append", " ".join([*KERNEL_FLAGS, f"systemd.setenv={selection}"])),
        ]

    @contextlib.contextmanager
    def _start(self, firmware_flags=(), tables=()):
        path = self.options.folder / f"{self.kernel.name}-{self.device}.sock"
        path.unlink(missing_ok=True)
        with contextlib.ExitStack() as stack:

            def spawn(command, **options):
                process = stack.enter_context(subprocess.Popen(command, **options))
                stack.callback(process.kill)
                return process

            listener = stack.enter_context(
                socket.create_server(str(path), family=socket.AF_UNIX)
            )
            qemu = spawn(
                self._qemu(path, tables),
                cwd=self.options.folder,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                errors="replace",
            )
            deadline = threading.Timer(DEADLINE_S, qemu.kill)
            deadline.start()
            stack.callback(deadline.cancel)
            while not select.select([listener], [], [], 0.1)[0]:
                if qemu.poll() is not None:
                    sys.exit(f"QEMU did not start: {qemu.stdout.read()}")
            protocol = "6" if self.kernel.name.startswith("6.") else "7"
            command = [
                self.options.firmware,
                "--device",
                self.device,
                "--protocol",
                protocol,
            ]
            with listener.accept()[0] as connection:
                fd = connection.fileno()
                firmware = spawn(
                    [*command, "--fd", str(fd), *firmware_flags], pass_fds=[fd]
                )
            yield firmware, qemu

    def run(self):
        """Returns whether it passed, and a line that says so."""
        began = time.monotonic()
        # The BIOS chooses the IOMMU's address, which an ACPI table must state.
        dmar = self.kernel / f"{self.device}.dmar"
        with self._start(["--write-dmar", dmar]) as (firmware, qemu):
            if firmware.wait() != 0:
                return False, f"{self.name}: QEMU did not start: {qemu.stdout.read()}"
        passed = False
        with self._start(tables=["-acpitable", f"file={dmar}"]) as (_, qemu):
            for line in qemu.stdout:
                when = f"{time.monotonic() - began:3.0f} s"
                sys.stdout.write(f"[{self.kernel.name} {self.device} {when}] {line}")
                sys.stdout.flush()
                passed |= line.startswith("all steps passed")
        seconds = time.monotonic() - began
        return (
            passed,
            f"{self.name}: {'passed' if passed else 'FAILED'} in {seconds:.0f} s",
        )


def main():
    parser = argparse.ArgumentParser(prog="tools/dev check driver")
    parser.add_argument("firmware", help=argparse.SUPPRESS)
    parser.add_argument("folder", type=Path, help=argparse.SUPPRESS)
    parser.add_argument(
        "--device", choices=["npu1", "npu2"], help="only this generation"
    )
    parser.add_argument("--kernel", default="", help="only versions that begin so")
    parser.add_argument("-k", default="", metavar="TESTS", help="as for pytest")
    options = parser.parse_args()
    guests = [
        Guest(options, kernel, device)
        for kernel in sorted(options.folder.glob("kernels/*"), reverse=True)
        for device in ([options.device] if options.device else ["npu2", "npu1"])
        if kernel.name.startswith(options.kernel)
    ]
    if not guests:
        parser.error(f"there is no kernel {options.kernel}")
    # Those that run every test go first.
    guests.sort(key=lambda g: g.kernel.name.startswith("6.") == (g.device == "npu2"))
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = list(pool.map(Guest.run, guests))
    print(*(line for _, line in results), sep="\n")
    print("The driver was Linux's. The firmware was npud's stand-in. There was no NPU.")
    return 0 if all(passed for passed, _ in results) else 1


if __name__ == "__main__":
    sys.exit(main())
