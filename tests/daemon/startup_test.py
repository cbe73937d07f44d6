"""How npud finds, opens and owns its device, and what it says when it cannot."""

import re
import signal
from pathlib import Path

import pytest

from tests.daemon.client import Code, fails
from tests.daemon.rig import Rig, needs_root
from tests.harness import PATIENCE, Machine, finish


def refusal(rig, *flags, expect=2, **options):
    result = rig.run("npud", "--socket", rig.socket, *flags, expect=expect, **options)
    assert not list(rig.dir.glob("npud.sock*"))
    return result.stderr


@pytest.mark.parametrize(
    "device, pci_id, generation, limit",
    [
        ("npu1", "1502:00", "npu1", 6),
        ("npu2", "17f0:10", "npu2", 16),
        ("npu2", "17f0:11", "npu2", 16),
        ("npu2", "17f0:20", "npu2", 16),
    ],
)
def test_the_pci_id_gives_the_generation(device, pci_id, generation, limit):
    with Rig(device=device, pci_id=pci_id) as rig:
        status = rig.status()
        assert status["device"]["generation"] == generation
        assert status["device"]["simulated"] is True
        assert (status["budget"]["limit"], status["budget"]["used"]) == (limit, 0)
        assert status["contexts"] == status["queue"] == []


def test_no_device_is_an_error():
    with Rig(npud=False, present=0) as rig:
        assert "modprobe amdxdna" in refusal(rig)


@pytest.mark.skipif(Path("/dev/accel").exists(), reason="this machine has a device")
def test_npusim_is_never_a_substitute():
    with Machine() as machine:
        assert "no NPU" in refusal(machine, on_device=False)


@pytest.mark.parametrize("pci_id", ["17f1:10", "17f0:00"])
def test_an_unknown_device_is_an_error(pci_id):
    with Rig(npud=False, pci_id=pci_id) as rig:
        assert f"unknown PCI id 1022:{pci_id}" in refusal(rig)
        assert rig.report()["opens"] == 0


def test_device_flag():
    with Rig(npud=False) as rig:
        status = ("--", "npuctl", "status")
        listing = refusal(rig, "--device", "1")
        assert "no NPU" in listing and "/dev/accel/accel0" in listing
        address = listing.partition("0 (")[2].partition(",")[0]
        for name in ("0", address, "/dev/accel/accel0"):
            assert address in rig.run("npud", "--device", name, *status).stdout


@pytest.mark.parametrize(
    "driver, limit", [("staging", 9), ("mainline", 9), ("mainline-old", 16)]
)
def test_the_limit_is_the_drivers_or_else_the_tables(driver, limit):
    with Rig(driver=driver, contexts=9) as rig:
        assert rig.state().budget.limit == limit


def test_budget_lowers_the_limit():
    with Rig("--budget", 3) as rig:
        budget = rig.state().budget
        assert (budget.limit, budget.device_limit) == (3, 16)
        for kernel in rig.client().adders(6):
            kernel.check()
        assert rig.assert_orderly()["contexts_peak"] == 3


def test_budget_does_not_raise_the_limit():
    with Rig("--budget", 17) as rig:
        assert rig.state().budget.limit == 16
        rig.await_log("--budget 17 is more than the device has")


def test_xrt_context_cache_size_is_not_the_budget():
    with Rig(npud=False) as rig:
        rig.env["XRT_CONTEXT_CACHE_SIZE"] = "2"
        for kernel in rig.start_npud().client().adders(5):
            kernel.check()
        assert rig.state().budget.limit == 16
        assert rig.report()["contexts_live"] == 5


def test_status_and_patience_while_opens_fail():
    with Rig(npud=False, failing_opens=1000) as rig:
        npud = rig.launch_npud()
        early = rig.npuctl_run("copy")
        device = rig.until(lambda s: s.device.diagnosis, "a diagnosis").device
        rig.set(failing_opens=0)
        assert device.state == "opening"
        assert "err=-19" in device.diagnosis and "IOMMU" in device.diagnosis
        finish(early)
        assert rig.until_device("ready").device.diagnosis == ""
        assert npud.poll() is None


def test_health_follows_the_opening_of_the_device():
    serving, not_serving, unknown = b"\x08\x01", b"\x08\x02", b"\x08\x03"
    with Rig(npud=False, failing_opens=1000) as rig:
        rig.launch_npud()
        channel = rig.connect().channel
        check = channel.unary_unary("/grpc.health.v1.Health/Check")
        watch = channel.unary_stream("/grpc.health.v1.Health/Watch")
        changes = watch(b"", timeout=PATIENCE)
        before = next(changes), check(b"", timeout=PATIENCE)
        rig.set(failing_opens=0)
        assert before == (not_serving, not_serving)
        assert next(changes) == serving
        assert check(b"\x0a\x0cnpud.v1.Npud", timeout=PATIENCE) == serving
        assert next(watch(b"\x0a\x01x", timeout=PATIENCE)) == unknown
        with fails(Code.NOT_FOUND):
            check(b"\x0a\x01x", timeout=PATIENCE)
        rig.npud.terminate()
        assert rig.npud.wait(PATIENCE) == 0


def test_retries_back_off():
    with Rig(failing_opens=3) as rig:
        log = rig.await_log("trying again in 200ms")
        assert re.findall(r"trying again in (\w+)", log) == [
            "50ms",
            "100ms",
            "200ms",
        ]


def test_a_retry_sees_a_driver_that_came_later():
    # XRT looks for devices once a process, so only a new process can.
    with Rig(npud=False, failing_opens=1000) as rig:
        rig.launch_npud()
        rig.set(present=0)
        rig.until(lambda s: "device '" in s.device.diagnosis, "XRT to find nothing")
        rig.set(present=1, failing_opens=0)
        rig.client().load("add_1").check()


def test_a_second_npud_names_the_first():
    with Rig() as rig:
        kernel = rig.client().load("add_1")
        for flags in (["--socket", rig.socket], ["--", "true"]):
            second = rig.run("npud", *flags, expect=2)
            assert f"pid {rig.npud.pid} " in second.stderr
        kernel.check()
        rig.client().load("add_2").check()


def test_an_npud_of_another_device_leaves_the_socket_alone():
    with Rig() as rig, Rig(npud=False, device="npu1") as other:
        other.run("npud", "--socket", rig.socket, expect=2)
        assert rig.status()["pid"] == rig.npud.pid
        other.run("npud", "--", "true")


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_the_device_and_socket_are_free_after_npud(number):
    with Rig() as rig:
        rig.client().load("add_1").check()
        rig.npud.send_signal(number)
        rig.npud.wait()
        rig.npuctl("status", expect=69)
        rig.start_npud().client().load("add_1").check()


@pytest.mark.parametrize(
    "flags, text",
    [
        (["--frobnicate"], "--frobnicate"),
        (["true"], "true"),
        (["--"], "name a command"),
        (["--budget", "0"], "--budget"),
        (["--budget", "many"], "--budget"),
        (["--queue-timeout", "soon"], "500ms"),
        (["--run-timeout", "-1s"], "--run-timeout"),
        (["--store-bytes", "0"], "--store-bytes"),
        (["--store-bytes", "-1"], "--store-bytes"),
        (["--log-level", "\x1b[2J"], "--log-level"),
        (["--socket-group", "no-such-group"], "groupadd"),
    ],
)
def test_usage_errors(flags, text):
    with Rig(npud=False) as rig:
        error = refusal(rig, *flags)
        assert text in error and error.count("\n") == 1 and "\x1b" not in error


def test_unusable_socket_paths():
    with Rig(npud=False) as rig:
        precious = rig.dir / "notes.txt"
        precious.write_text("kept")
        for path in (precious, rig.dir / "a/b/c", rig.dir / ("x" * 120)):
            assert str(rig.dir) in rig.run("npud", "--socket", path, expect=2).stderr
        assert precious.read_text() == "kept"
        assert not list(rig.dir.glob("notes.txt.*"))


def test_a_low_limit_on_open_files_is_named():
    with Rig(npud=False) as rig:
        npud = ("npud", "--socket", rig.socket, "--", "true")
        result = rig.run("prlimit", "--nofile=20", *npud, expect=None)
        assert result.returncode > 0, result.stderr
        assert "limit on open files" in result.stderr


@needs_root
def test_a_read_only_socket_folder_is_named():
    with Rig(npud=False) as rig:
        folder = rig.dir / "run"
        folder.mkdir()
        script = 'mount -t tmpfs -o ro tmpfs "$0" && exec "$@"'
        mounted = ("unshare", "--mount", "sh", "-c", script, folder)
        if rig.run(*mounted, "true", expect=None).returncode != 0:
            pytest.skip("needs a mount namespace")
        npud = ("npud", "--socket", folder / "npud.sock", "--", "true")
        error = rig.run(*mounted, *npud, expect=77).stderr
        assert "read-only" in error and str(folder) in error


def test_help_needs_no_device():
    with Rig(npud=False, present=0) as rig:
        assert "--budget" in rig.run("npud", "--help").stdout
