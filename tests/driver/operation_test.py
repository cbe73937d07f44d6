"""The gate under load, restarts, a reload of the driver, and silent firmware."""

import json
import signal

import pytest

from tests.daemon.client import Code, fails
from tests.daemon.rig import PROGRAMS
from tests.driver.product import NEW, RAMP, Rig, only, unhealthy
from tests.harness import DESIGNS, finish


@pytest.mark.everywhere
def test_gated_programs_and_jobs_share_a_budget_that_they_exceed(start):
    rig = start(Rig, "--max-tenants", 0)
    command = (PROGRAMS / "gate/xrt_hold", DESIGNS, rig.device, 3, 200)
    programs = [rig.start("npuctl", "exec", "--", *command) for _ in range(7)]
    rig.run_load(clients=2, kernels=10, jobs=30)
    assert [finish(program).stdout for program in programs] == ["PASS!\n"] * 7
    report = rig.report()
    assert report["creations_refused"] == 0 and report["contexts_created"] > 21


@unhealthy
def test_programs_and_jobs_wait_while_outsiders_fill_the_device(start):
    rig = start(Rig, "--max-tenants", 0)
    limit = rig.state().budget.device_limit
    program, (job, data) = rig.gated(), rig.adder(rig.npu())
    program("open_device()")
    outsider = rig.outsider().hold(limit, columns=4)
    program.send("create()")
    queued = job.submit()
    rig.until(lambda s: len(s.queue) == 2, "both to wait")
    outsider.leave()
    assert program.result() > 0 and queued.result() and (data == RAMP + 1).all()


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_programs_and_clients_outlast_a_restart(start, number):
    rig = start(Rig, "--max-tenants", 0)
    holder = rig.gated().hold(2, columns=4)
    job, data = rig.adder(rig.npu())
    job.run()
    rig.stop_npud(number)
    rig.start_npud(*rig.flags)
    assert job.run().context == "reloaded" and (data == RAMP + 2).all()
    holder.hold(1, columns=4)
    assert (rig.state(cached=False).budget.outsiders, rig.state().budget.used) == (0, 4)


def test_a_drain_names_who_keeps_the_driver_loaded_and_allows_a_reload(start):
    rig = start(Rig)
    job, data = rig.adder(rig.npu())
    job.run()
    holder, opener = rig.outsider().hold(1, columns=4), rig.outsider()
    opener("open_device()")
    said = rig.run("npuctl", "drain").stdout
    for process in (holder, opener):
        assert f"pid {process('os.getpid()')} (python" in said
        process.leave()
    assert "keeps the driver" not in rig.run("npuctl", "drain").stdout
    queued = job.submit()
    rig.set(present=0)
    rig.set(present=1)
    rig.npuctl("resume")
    assert queued.result().context == "reloaded" and (data == RAMP + 2).all()


def test_an_idle_npud_does_not_keep_an_upgrade_from_reloading_the_driver(start):
    rig = start(Rig, "--idle-timeout", "1s")
    rig.check()
    rig.until(lambda _: not rig.report()["in_use"], "npud to let go")
    rig.set(present=0)
    rig.set(present=1)
    rig.check()


# It asks for one context too many.
@unhealthy
def test_selftest_finds_the_driver_as_assumed(start):
    rig = start(Rig)
    pair = (rig.device, rig.driver) == ("npu2", NEW)
    design = DESIGNS / ("full_elf_pair" if pair else "accumulator")
    result = rig.run("npuctl", "selftest", design, "--rerun", "--json", cwd=rig.dir)
    passed = {
        c["check"] for c in json.loads(result.stdout)["checks"] if c["verdict"] == "ok"
    }
    assert passed >= {"limit", "neighbour", "runlist", *["two-kernels"] * pair}


# Linux 6.18 crashes when the module is unloaded after this.
@only(NEW)
@unhealthy
@pytest.mark.parametrize("holder", ["pin", "gated"])
def test_silent_firmware_is_sickness_whoever_holds_contexts(start, holder):
    rig = start(Rig, "--max-tenants", 0)
    client = rig.client()
    if holder == "pin":
        client.load("add_2", pinned=True).check()
    else:
        rig.gated().hold(1, columns=4)
    rig.set(silent=1)
    with fails(Code.INTERNAL, "sick"):
        client.load("add_1").run(queue_timeout_ms=30_000)
    assert "stopped answering" in rig.until_device("sick").device.diagnosis
