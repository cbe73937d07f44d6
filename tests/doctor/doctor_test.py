"""`npuctl doctor` names each fault, and nothing else."""

import json
import re
import shutil
import subprocess

import pytest

from tests.gate.bench import FAST, Bench
from tests.harness import ROOT, Machine, wait_for


def doctor(machine, expect, program="npuctl", **options):
    result = machine.run(program, "doctor", "--json", expect=expect, **options)
    # These depend on what the host has installed.
    engines = ("cdi", "engine-memlock", "rootless")
    checks = json.loads(result.stdout)["checks"]
    return {check["check"]: check for check in checks if check["check"] not in engines}


def having(checks, *verdicts):
    found = [name for name, check in checks.items() if check["verdict"] in verdicts]
    assert all(checks[name]["fix"] or "skipped" in verdicts for name in found)
    return found


@pytest.mark.parametrize(
    "device, driver, warnings",
    [
        ("npu2", "staging", []),
        ("npu1", "mainline", []),
        ("npu2", "mainline-old", ["open"]),
        ("npu1", "out-of-tree", []),
    ],
)
def test_a_healthy_machine(device, driver, warnings):
    with Bench(device, driver=driver) as bench:
        checks = doctor(bench, 0)
        assert " ".join(checks) == (
            "driver firmware iommu permissions xrt plugin memlock open socket gate "
            "outsiders holders history health"
        )
        assert having(checks, "warning", "skipped") == warnings
        assert bench.assert_orderly()["contexts_created"] == 1
        assert "simulated by npusim" in bench.run("npuctl", "doctor").stdout


@pytest.mark.parametrize(
    "fault, check, words",
    [
        ({"present": 0}, "driver", "modprobe amdxdna"),
        ({"pci_id": "17f1:10"}, "driver", "unknown PCI id"),
        ({"firmware": 0}, "firmware", "linux-firmware"),
        ({"iommu": 0}, "iommu", "BIOS"),
        ({"access": 0}, "permissions", "log in again"),
        ({"failing_opens": 99, "open_errno": 95}, "open", "SVA"),
        ({"failing_opens": 99, "open_errno": 13}, "permissions", "log in again"),
        ({"plugin": 0}, "plugin", "libxrt_driver_xdna"),
        ({"memlock_kib": 8192}, "memlock", "ulimit -l"),
        ({"failing_opens": 1}, "open", "No such device"),
        ({"failing_queries": 99}, "open", "dmesg"),
        ({"wedged": 1}, "health", "refuses an empty context"),
        ({"leaked_slots": 16}, "health", "reload"),
    ],
)
def test_each_fault_is_named(fault, check, words):
    with Machine(**FAST, **fault) as machine:
        checks = doctor(machine, 1)
        assert set(having(checks, "failed")) == {check, "socket"}, checks
        assert words in checks[check]["detail"] + checks[check]["fix"]


def test_a_wedge_that_npud_has_not_met_yet():
    with Bench() as bench:
        bench.run(*bench.prefix, "--set", "wedged=1", on_device=False)
        for _ in range(2):
            checks = doctor(bench, 1)
            assert having(checks, "failed") == ["health"]
            assert "sick" in checks["health"]["detail"]


def test_outsiders_are_named():
    with Bench() as bench:
        pid = bench.outsider().hold(2)("os.getpid()")
        wait_for(lambda: bench.status()["budget"]["outsiders"] == 2, "the count")
        checks = doctor(bench, 0)
        assert having(checks, "warning") == ["outsiders"]
        assert f"2 contexts; the driver lists contexts for pid {pid}" in str(checks)


def test_an_exclusive_command_is_left_alone():
    with Bench() as bench:
        bench.actor("--exclusive").hold()
        assert doctor(bench, 0)["health"]["detail"] == "npud knows of no fault"
        assert bench.report()["contexts_created"] == 1


def test_a_container_with_the_socket_alone():
    with Bench() as bench:
        checks = doctor(bench, 0, on_device=False)
        assert checks["socket"]["verdict"] == checks["health"]["verdict"] == "ok"


def test_a_probe_that_is_missing_or_crashes():
    with Machine(**FAST) as machine:
        (machine.dir / "bin").mkdir()
        npuctl = shutil.copy(ROOT / "bin/npuctl", machine.dir / "bin")
        missing = doctor(machine, 1, npuctl)["xrt"]
        assert "cannot run" in missing["detail"] and "whole of npud" in missing["fix"]
        probe = machine.dir / "libexec/npud/npud_probe"
        probe.parent.mkdir(parents=True)
        probe.write_text("#!/bin/sh\nprintf 'oh\\033[2J\\377'; kill -SEGV $$\n")
        probe.chmod(0o755)
        detail = doctor(machine, 1, npuctl)["xrt"]["detail"]
        assert detail == r"the probe died (Segmentation fault): oh\x1b[2J\xff"


def test_npuctl_does_not_link_xrt():
    assert b"xrt" not in subprocess.check_output(["ldd", ROOT / "bin/npuctl"])


@pytest.mark.parametrize(
    "programs, fault",
    [
        ({"dockerd": "Docker version 26.1.5, build 1"}, "Docker has CDI off"),
        ({"dockerd": "Docker version 28.2.2, build 1"}, None),
        (
            {"kubelet": "", "containerd": "  enable_cdi = false"},
            "containerd has CDI off",
        ),
        ({"kubelet": "", "containerd": "  enable_cdi = true"}, None),
    ],
)
def test_an_engine_with_cdi_off_is_named(programs, fault, tmp_path):
    for name, says in programs.items():
        (tmp_path / name).write_text(f"#!/bin/sh\necho '{says}'\n")
        (tmp_path / name).chmod(0o755)
    with Bench() as bench:
        env = {"PATH": f"{tmp_path}:{bench.env['PATH']}"}
        result = bench.run("npuctl", "doctor", "--json", env=env)
        checks = {c["check"]: c for c in json.loads(result.stdout)["checks"]}
        off = re.findall(r"\w+ has CDI off", checks["cdi"]["detail"])
        assert off == ([fault] if fault else [])
