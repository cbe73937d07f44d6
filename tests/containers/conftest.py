"""The images, and the watch on the host. `tools/dev check` runs these tests."""

import shutil
import signal
import tempfile
from pathlib import Path

import pytest

from tests.containers.machine import CACHE, PAYLOAD, Machine

# What engines and the kubelet write if they can.
SETTINGS = [
    "kernel/hostname",
    "kernel/keys/root_maxbytes",
    "kernel/keys/root_maxkeys",
    "kernel/panic",
    "kernel/panic_on_oops",
    "net/ipv4/ip_forward",
    "vm/overcommit_memory",
    "vm/panic_on_oom",
]


def pytest_configure():
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport():
    report = (yield).get_result()
    if report.failed:
        for machine in Machine.running:
            report.sections.extend(machine.log_ends().items())


def host_state():
    return {
        "settings": [Path("/proc/sys", name).read_text() for name in SETTINGS],
        "interfaces": sorted(Path("/sys/class/net").iterdir()),
        "mounts": Path("/proc/self/mounts").read_text(),
    }


@pytest.fixture(scope="session", autouse=True)
def the_host_stays_as_it_was():
    before = host_state()
    yield
    assert host_state() == before


@pytest.fixture(scope="session")
def images():
    """The share that has NAME.tar for each image of make_images.sh."""
    glibc = CACHE / "glibc-2.28"
    with tempfile.TemporaryDirectory(dir=PAYLOAD) as folder:
        Path(folder).chmod(0o755)
        with Machine(
            "builder", shares={"/glibc": glibc} if glibc.exists() else {}
        ) as builder:
            builder.install("npud", "npusim")
            builder.run("env", "--chdir=/home", "/tests/make_images.sh")
            for image in builder.path("/home").glob("*.tar"):
                shutil.copyfile(image, Path(folder, image.name))
        yield {"/images": folder}
