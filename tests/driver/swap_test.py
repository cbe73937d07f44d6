"""Virtual contexts, by the driver's own handles, sync objects and numbers."""

import signal

import pytest

from tests.daemon.rig import PROGRAMS
from tests.driver.product import NEW, Rig, only, unhealthy
from tests.harness import DESIGNS

everywhere, families = pytest.mark.everywhere, pytest.mark.families
MANY = ["python3", "-B", "-m", "tests.programs.gate.many"]
RUNTIMES = {
    "c++": [PROGRAMS / "gate/xrt_many"],
    "pyxrt": [*MANY, "pyxrt"],
    "raw": [*MANY, "raw"],
}
# On one slot, this swaps `c` out.
DISPLACE = "d.destroy(d.load('copy').handle)"


def swaps(rig):
    return rig.state().counters.contexts_swapped


def swappable(rig):
    return [context.swappable for context in rig.state().contexts]


@everywhere
@families
# npud's own question about user pointers makes the oldest driver log an error.
@unhealthy
@pytest.mark.parametrize("runtime", RUNTIMES)
def test_a_program_holds_more_contexts_than_there_are(start, runtime):
    rig = start(Rig)
    errors = rig.report()["kernel_errors"]
    forms = ["plain", "runlist"]
    if runtime != "raw":
        forms.append("elf")
        if rig.device == "npu2" and rig.driver not in ("mainline-old", "mainline-0.1"):
            forms.append("full-elf")
    for contexts, threads in [(22, 1), (100, 8)]:
        words = (DESIGNS, rig.device, contexts, 2, threads, *forms)
        result = rig.run("npuctl", "exec", "--", *RUNTIMES[runtime], *words)
        assert result.stdout == "PASS!\n" and len(result.stderr.splitlines()) <= 1
    report = rig.report()
    assert swaps(rig) > 0 and report["creations_refused"] == 0
    assert report.get("creations_overlapping", 0) == 0
    assert report.get("unsafe_listings", 0) == 0
    assert report["kernel_errors"] == errors


def test_numbers_go_on_across_swaps_and_old_runs_stay_finished(start):
    rig = start(Rig, "--budget", 1)
    p = rig.puppet().do("c = d.load('add', 4); runs = []")
    for _ in range(3):
        p.do("runs += [c.start(a, b), c.start(a, b)]; runs[-1].wait()").do(DISPLACE)
    assert p("[run.point for run in runs]") == list(range(6))
    assert p("[run.wait(0) for run in runs]") == ["COMPLETED"] * 6
    assert (swaps(rig), rig.report()["contexts_live"]) == (3, 0)
    assert p("d.destroy(c.handle); runs[-1].wait(0), b.values()") == ["COMPLETED", [5]]
    assert rig.report()["contexts_created"] == 6


def test_a_swap_waits_for_the_runs_in_flight(start):
    rig = start(Rig, "--budget", 1)
    p = rig.puppet().do("c = d.load('add', 4)")
    rig.set(late_ms=500, late_runs=1)
    assert p(f"run = c.start(a, b); {DISPLACE}; run.state()") == "COMPLETED"
    assert p("b.values()") == [5] and swaps(rig) == 1


@only(NEW)
def test_a_context_comes_back_with_a_pdi_that_the_program_has_closed(start):
    rig = start(Rig, "--budget", 1)
    p = rig.puppet().do("c = d.load('add', 4); d.free(c.pdi)").do(DISPLACE)
    p.do("kept = [d.upload(bytes(4096)) for _ in range(8)]")
    assert p("c.run(a, b), b.values()") == ["COMPLETED", [5]]
    assert p("d.destroy(c.handle); d.free(c.pdi)") == "EINVAL"


def test_a_sync_object_that_is_put_to_other_use_gets_every_point(start):
    rig = start(Rig, "--budget", 1)
    p = rig.puppet().do("c = d.load('add', 4)")
    for _ in range(2):
        p.do("c.run(a, b); c.run(a, b)").do(DISPLACE)
    assert p("d.reached(c.sync_object)") == 3 and swappable(rig) == [False]
    assert p("[c.run(a, b) for _ in range(3)]") == ["COMPLETED"] * 3
    assert p("d.reached(c.sync_object)") == 6
    assert p("d.reached(d.copy_point(c.sync_object, 5))") == 1
    assert p("d.create()") == "EINVAL"


@unhealthy
def test_the_handle_of_a_destroyed_context_names_no_other(start):
    rig = start(Rig, "--budget", 1)
    p = rig.puppet().do("c = d.load('add', 4)").do(DISPLACE).do("c.run(a, b)")
    # The real context has one of these handles now.
    for handle in range(1, 5):
        if handle != p("c.handle"):
            assert p(f"d.destroy({handle})") == "EINVAL"
    assert p("c.run(a, b)") == "COMPLETED" and swaps(rig) == 1


def test_an_idle_program_gives_way_to_a_job_and_outlasts_a_restart(start):
    rig = start(Rig, "--budget", 2)
    p = rig.puppet("--idle-after", "0").do("cs = [d.load('add', n) for n in range(3)]")
    sums = "[(c.run(a, b), *b.values()) for c in cs]"
    expected = [["COMPLETED", n + 1] for n in range(3)]
    assert p(sums) == expected
    rig.stop_npud(signal.SIGKILL)
    rig.start_npud(*rig.flags)
    assert all(swappable(rig)) and rig.state(cached=False).budget.outsiders == 0
    rig.run("npuctl", "exec", "--exclusive", "--", "true")
    assert rig.report()["contexts_live"] == 0
    rig.check()
    assert p(sums) == expected
