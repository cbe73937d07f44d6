"""What only a real kernel can show: the packaged unit, and a pid namespace."""

import os
import signal
from pathlib import Path

import pytest

from tests.daemon.rig import children
from tests.driver.product import NEW, RAMP, Rig, only, unhealthy
from tests.harness import finish, wait_for


@pytest.fixture
def service(start):
    rig = start(Rig, npud=False)
    if not Path("/usr/bin/npud").exists():
        rig.run("dpkg", "--install", *Path("/mnt").glob("npud_*.deb"))
    rig.socket = Path("/run/npud/npud.sock")
    rig.env["NPUD_SOCKET"] = str(rig.socket)
    rig.run("systemctl", "start", "npud")
    yield rig
    print(rig.run("journalctl", "--unit", "npud", "--lines", 20).stdout)
    rig.run("systemctl", "stop", "npud.socket", "npud")


def test_the_hardened_unit_runs_jobs_and_gates_programs(service):
    assert Path(f"/proc/{service.state().pid}").stat().st_uid != 0
    job, data = service.adder(service.npu())
    assert not job.run().warnings
    assert not job.run().simulated and (data == RAMP + 2).all()
    wait_for(lambda: job.run().state_kept, "a calm device")
    finish(service.gated_xrt_run("copy"))
    service.run("systemctl", "reload", "npud")
    service.npuctl("drain")
    assert not service.report()["in_use"]


@unhealthy
def test_the_unit_lets_workers_abort_their_runs_when_npud_dies(service):
    service.running(service.client().load("hang"))
    pid = service.state().pid
    os.kill(pid, signal.SIGKILL)
    wait_for(lambda: not Path(f"/proc/{pid}").exists(), "npud to die")
    service.check()
    assert service.report()["contexts_peak"] == 1


class Contained(Rig):
    def spawn_npud(self, *flags):
        self.prefix = ["unshare", "--pid", "--fork", "--kill-child", "--mount-proc"]
        super().spawn_npud(*flags)
        self.prefix = ["env"]


@only(NEW)
@unhealthy
def test_in_a_pid_namespace_a_dead_workers_run_is_still_waited_for(start):
    rig = start(Contained)
    hung = rig.running(rig.client().load("hang"), allow_failure=True)
    (daemon,) = children(rig.npud.pid)
    for worker in children(daemon):
        os.kill(worker, signal.SIGKILL)
    assert "SIGKILL" in hung.result().detail
    assert rig.report()["contexts_live"] == 0
    rig.check()
