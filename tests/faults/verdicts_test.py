"""Sickness that no refused creation shows: who notices it, and how soon."""

import ctypes
import fcntl
import os
import signal

import pytest

from tests.daemon.client import Code, fails
from tests.daemon.rig import ALICE, BOB, Rig, children, needs_root
from tests.harness import finish, wait_for

PTRACE_DETACH, PTRACE_SEIZE, PTRACE_O_TRACEEXIT = 17, 0x4206, 0x40


def test_a_device_that_refuses_every_submission_is_sick():
    with Rig(driver="out-of-tree") as rig:
        rig.set(failing_submits=10**6)
        assert "sick" in finish(rig.npuctl_run("copy"), expect=74).stderr
        assert "every submission" in rig.state().device.diagnosis


def test_refused_submissions_add_up_where_no_probe_can_submit():
    with Rig(driver="mainline-0.1", failing_submits=10**6) as rig:
        *kernels, last = rig.client().adders(5)
        for kernel in kernels:
            kernel.run(allow_failure=True)
        with fails(Code.INTERNAL, "sick", "no run succeeds"):
            last.run()


def test_silent_firmware_is_found_beside_a_gated_holder_though_nobody_waits():
    with Rig(autosuspend_ms=0, reply_timeout_ms=100) as rig:
        rig.gated().hold(1)
        rig.state(cached=False)
        rig.set(silent=1)
        assert "stopped answering" in rig.until_device("sick").device.diagnosis


def test_a_dead_processs_run_that_never_ends_is_named_to_all_who_wait():
    with Rig(watchdog_ms=0, hanging_runs=1) as rig:
        job = rig.npuctl_run("copy")
        rig.until_runs(1)
        os.kill(rig.state().contexts[0].holder_pid, signal.SIGKILL)
        assert "is still on the NPU" in job.stderr.readline()
        said = rig.npuctl("drain", expect=74).stderr
        assert "is still on the NPU" in said and "npuctl resume" in said


@needs_root
def test_failures_of_unrelated_jobs_add_up_but_never_one_users():
    with Rig(failing_runs=10**6) as rig:
        alice, bob = rig.client(uid=ALICE), rig.client(uid=BOB)
        for kernel in alice.adders(10):
            kernel.run(allow_failure=True)
        assert rig.state().device.state == "ready"
        for kernel in bob.adders(2):
            kernel.run(allow_failure=True)
        with fails(Code.INTERNAL, "sick", "no run succeeds"):
            alice.load("copy").run()
        rig.set(failing_runs=0)
        rig.npuctl("resume")
        bob.load("add_1").check()


@pytest.mark.parametrize(
    "driver, fault",
    [
        ("staging", {"wedged": 1}),
        ("out-of-tree", {"wedged": 1}),
        ("staging", {"present": 0}),
    ],
)
def test_sickness_is_found_while_gated_programs_hold_everything(driver, fault):
    with Rig(driver=driver, contexts=3) as rig:
        rig.gated().hold(3)
        waiter = rig.npuctl_run("copy", "--queue-timeout", "30s")
        rig.until_queued(1)
        rig.set(**fault)
        assert "sick" in finish(waiter, expect=74).stderr


def test_an_open_that_hangs_is_a_verdict_even_if_no_signal_ends_it():
    with Rig("--spare-workers", 0) as rig:
        before = set(children(rig.npud.pid))
        rig.set(open_ms=900_000)
        doctor = rig.start("npuctl", "doctor")
        patient = rig.client().load("copy").start(queue_timeout_ms=30_000)
        (stuck,) = wait_for(lambda: set(children(rig.npud.pid)) - before, "a worker")
        # Traced so, it stops on its way out, as if it were stuck in the driver.
        assert ctypes.CDLL(None).ptrace(PTRACE_SEIZE, stuck, 0, PTRACE_O_TRACEEXIT) == 0
        try:
            finish(rig.npuctl_run("copy", "--queue-timeout", "1s"), expect=75)
            with fails(Code.INTERNAL, "has not answered in 15s"):
                patient.result()
            assert rig.state().device.state == "sick"
            assert "15" in finish(doctor, expect=1).stdout
        finally:
            ctypes.CDLL(None).ptrace(PTRACE_DETACH, stuck, 0, 0)


def test_a_dead_process_s_run_that_never_ends_is_sickness():
    with Rig(watchdog_ms=0) as rig:
        hung = rig.running(rig.client("a").load("hang"))
        worker = rig.worker_of("a")
        os.kill(worker, signal.SIGKILL)
        assert f"pid {worker}" in rig.until_device("sick").device.diagnosis
        assert not hung.done()
        rig.set(watchdog_ms=50)
        with fails(Code.ABORTED, "LOST"):
            hung.result()
        rig.until_device("ready")


def test_firmware_that_is_silent_from_the_start_is_found():
    with Rig(npud=False) as rig:
        rig.outsider().hold(1)
        rig.set(silent=1)
        rig.launch_npud()
        rig.until_device("sick")


def test_a_mark_that_outlives_its_program_keeps_no_slot():
    with Rig() as rig:
        rig.outsider().hold(1)
        program = rig.gated().hold(1)
        with open(f"{rig.socket}.marks") as marks:
            fcntl.lockf(marks, fcntl.LOCK_SH)
            program.leave()
            rig.until(lambda s: not s.contexts, "its slot to be free")
        assert rig.state().device.state == "ready"


def test_a_drain_notices_that_an_overdue_run_has_ended():
    with Rig(watchdog_ms=0) as rig:
        admin = rig.client()
        rig.running(rig.client("a").load("hang"))
        os.kill(rig.worker_of("a"), signal.SIGKILL)
        with fails(Code.INTERNAL, "still on the NPU"):
            admin.call("Drain")
        rig.set(watchdog_ms=50)
        rig.until_device("drained")
