"""What a CI machine asks of the driver: power modes, hogs, audits and history."""

import signal

from tests.daemon.rig import needs_sys_admin
from tests.driver.product import NEW, Rig, only, unhealthy
from tests.harness import finish, wait_for
from tests.observe.views import until_event

TURBO = ("--exclusive", "--power-mode", "turbo")


def until_mode(rig, mode):
    wait_for(lambda: rig.state(cached=False).device.power_mode == mode, mode)


@needs_sys_admin
def test_a_power_mode_lasts_as_long_as_its_command_and_npud(start):
    rig = start(Rig, "--power-modes", "turbo")
    assert rig.state().device.power_mode == "default"
    benchmark = rig.gated(*TURBO)
    benchmark("1")
    assert rig.state().device.power_mode == "turbo"
    rig.stop_npud(signal.SIGKILL)
    rig.start_npud(*rig.flags)
    until_mode(rig, "turbo")
    benchmark.process.kill()
    assert until_event(rig, type="command", kind="exclusive")["power_mode"] == "turbo"
    until_mode(rig, "default")


# The older driver's watchdog takes a minute.
@only(NEW)
@unhealthy
def test_history_has_a_gated_programs_runs_and_those_that_hung(start):
    rig = start(Rig)
    finish(rig.gated_xrt_run("copy"))
    assert until_event(rig, type="command", outcome="ended")["submissions"] == 1
    hung = finish(rig.gated_xrt_run("hang"), expect=None)
    assert hung.returncode != 0
    assert until_event(rig, type="command", outcome="timeout")["hung_runs"] == 1


def test_a_holder_is_killed_and_an_outsider_is_caught(start):
    rig = start(Rig)
    hog = rig.gated().hold(1, columns=4)
    rig.npuctl("kill", rig.state().holds[0].job)
    finish(hog.process, 137)
    rig.until_used(0)
    outsider = rig.outsider("npuctl", "audit", "--").hold(1, columns=4)
    until_event(rig, type="outsiders", count=1)
    assert "the audit failed" in finish(outsider.process, 1).stderr
