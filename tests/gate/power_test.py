"""`npuctl exec --power-mode`, with the helper that npud starts itself."""

import json
import os
import signal
import socket
from pathlib import Path

import pytest

from tests.daemon.rig import Rig, children, needs_sys_admin, run_arguments, stop
from tests.gate.bench import gated
from tests.harness import PATIENCE, finish, wait_for
from tests.observe.views import events, until_event

TURBO = ("--exclusive", "--power-mode", "turbo")
ALLOW = ("--power-modes", "low, high,turbo")
STATUS = ("npuctl", "status", "--json")


def mode_in(result):
    return json.loads(result.stdout)["device"]["power_mode"]


def until_mode(rig, mode):
    wait_for(lambda: rig.status()["device"]["power_mode"] == mode, mode)


def helpers(rig):
    def is_helper(pid):
        try:
            return b"--run-power-helper" in Path(f"/proc/{pid}/cmdline").read_bytes()
        except OSError:
            return False

    return [pid for pid in children(rig.npud.pid) if is_helper(pid)]


def test_a_mode_that_the_operator_has_not_allowed_is_refused_without_a_wait():
    with Rig("--power-modes", "high") as rig:
        rig.gated().hold(1)
        assert "power-modes" in rig.run(*gated(*TURBO), "true", expect=77).stderr


def test_the_helper_trusts_only_its_own_settings():
    with Rig(npud=False) as rig:
        ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with ours, theirs:
            flags = ("--power-modes", "high", "--socket", rig.socket)
            helper = rig.start("npud", "--run-power-helper", *flags, stdin=theirs)
            ours.send(bytes([4]))
            assert b"does not allow the power mode turbo" in ours.recv(4096)
            finish(helper, 2)


def test_a_missing_helper_is_named():
    with Rig(npud=False) as rig:
        rig.start_npud(*ALLOW, "--power-socket", rig.dir / "missing.sock")
        said = rig.run(*gated(*TURBO), "true", expect=2).stderr
        assert "npud-power.socket" in said
        rig.run(*gated("--exclusive"), "true")


@needs_sys_admin
def test_status_results_and_history_show_the_mode():
    with Rig(*ALLOW) as rig:
        job = ("npuctl", "run", *run_arguments("copy"), "--json")
        assert json.loads(rig.run(*gated(*TURBO), *job).stdout)["power_mode"] == "turbo"
        assert until_event(rig, type="job")["power_mode"] == "turbo"
        # The next benchmark never meets the last one's mode.
        assert mode_in(rig.run(*gated("--exclusive"), *STATUS)) == "default"
        assert json.loads(rig.run(*job).stdout)["power_mode"] == "default"
        changes = [e["power_mode"] for e in events(rig) if e["type"] == "power"]
        assert changes == ["turbo", "default"]


@needs_sys_admin
@pytest.mark.parametrize("victim", ["command", "npud", "helper"])
def test_the_mode_is_restored_however_things_end(victim):
    with Rig(*ALLOW) as rig:
        benchmark = rig.gated(*TURBO)
        benchmark("1")
        (helper,) = helpers(rig)
        if victim == "helper":
            os.kill(helper, signal.SIGKILL)
            wait_for(lambda: set(helpers(rig)) - {helper}, "another helper")
        if victim == "npud":
            rig.stop_npud(signal.SIGKILL)
        benchmark.process.kill()
        benchmark.process.wait(PATIENCE)
        if victim == "npud":
            rig.start_npud()
        until_mode(rig, "default")


@needs_sys_admin
def test_no_waiter_gets_the_npu_before_the_mode_is_back():
    with Rig(*ALLOW) as rig:
        benchmark = rig.gated(*TURBO)
        benchmark("1")
        (helper,) = helpers(rig)
        stop(helper)
        waiter = rig.gated().send("create()")
        rig.until_queued(1)
        benchmark.leave()
        rig.until(lambda s: s.reservations[0].owner.pid == 0, "the command to end")
        assert len(rig.state().queue) == 1
        os.kill(helper, signal.SIGCONT)
        assert waiter.result() > 0 and rig.state().device.power_mode == "default"


@needs_sys_admin
def test_an_inner_command_shares_the_mode_but_cannot_change_it():
    with Rig(*ALLOW) as rig:
        for inner in (gated(*TURBO), gated("--exclusive")):
            assert mode_in(rig.run(*gated(*TURBO), *inner, *STATUS)) == "turbo"
        inner = gated("--exclusive", "--power-mode", "high")
        assert "outer" in rig.run(*gated(*TURBO), *inner, "true", expect=2).stderr


@needs_sys_admin
def test_a_mode_that_the_driver_refuses_fails_only_its_command():
    with Rig(*ALLOW, driver="mainline") as rig:
        low = gated("--exclusive", "--power-mode", "low")
        said = rig.run(*low, "true", expect=2).stderr
        assert "the driver refuses the power mode low" in said
        assert mode_in(rig.run(*gated(*TURBO), *STATUS)) == "turbo"
