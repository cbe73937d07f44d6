"""`npuctl selftest` confirms a device that is as assumed, and no other."""

import json

import pytest

from tests.gate.bench import FAST, Bench
from tests.harness import DESIGNS, Machine, finish

# A run that outlasts the shortest wait, however loaded the machine is.
SLOW = {"dispatch_us": 20_000, "spin_us": 0}
# Only a full ELF of two kernels shows this.
SKIPPED = {"two-kernels": "skipped"}


def start(machine, design, *flags):
    command = ["npuctl", "selftest", DESIGNS / design, "--json", *flags]
    return machine.start(*command, cwd=machine.dir)


def verdicts(process, expect=0):
    result = json.loads(finish(process, expect).stdout)
    assert result["simulated"] and result["ok"] == (expect == 0)
    print(result)
    return {c["check"]: c["verdict"] for c in result["checks"] if c["verdict"] != "ok"}


@pytest.mark.parametrize(
    "device, driver, design, others",
    [
        ("npu2", "staging", "full_elf", {"count-unit": "skipped"}),
        ("npu1", "mainline", "one_shot", {}),
        ("npu2", "mainline-old", "opaque", {"open": "warning"}),
        ("npu2", "out-of-tree", "matmul", {}),
    ],
)
def test_every_family_is_as_assumed(device, driver, design, others):
    with Bench(device, driver=driver, **SLOW) as bench:
        assert verdicts(start(bench, design)) == {
            **SKIPPED,
            "rerun": "skipped",
            **others,
        }
        report = bench.report()
        assert report["timeouts"] == report["stray_accesses"] == 0
        assert report["creations_overlapping"] == 0
        text = (bench.dir / "npud-selftest.txt").read_text()
        assert "SIMULATED" in text and "a job through npud gives the same" in text
        assert str(DESIGNS) not in text
        assert int(bench.status()["counters"]["contexts_swapped"]) >= 12


def test_wrong_output_after_swaps_is_found():
    with Bench(**SLOW, eviction_bug=1) as bench:
        assert verdicts(start(bench, "add_1"), expect=1)["swaps"] == "failed"


def test_without_npud_and_the_profile_loads():
    with Machine(**FAST | SLOW | {"contexts": 5, "create_ms": 30}) as machine:
        assert verdicts(start(machine, "vector_add", "--rerun")) == SKIPPED
        profile = machine.dir / "npud-selftest.profile"
        lines = profile.read_text().splitlines()
        values = dict(line.split("=") for line in lines if line[0] != "#")
        assert values["contexts"] == "5" and "SIMULATED" in lines[1]
        assert float(values["create_ms"]) >= 30
        assert float(values["dispatch_us"]) >= 20_000
        with Machine(npusim_flags=["--profile", profile]) as copy:
            assert copy.start_npud().status()["budget"]["limit"] == 5


@pytest.mark.parametrize(
    "design, settings, failed",
    [
        ("full_elf_pair", {}, set()),
        ("copy", {"runlist_bug": 1}, {"runlist"}),
    ],
)
def test_two_kernels_and_runlists_are_tried(design, settings, failed):
    with Bench(**SLOW, **settings) as bench:
        found = verdicts(start(bench, design, "--rerun"), 1 if failed else 0)
        assert {check for check in found if found[check] == "failed"} == failed
        assert ("two-kernels" in found) == (design == "copy")


def test_state_is_tried_beside_a_neighbour():
    with Bench(**SLOW) as bench:
        finish(start(bench, "accumulator", "--rerun"))
        report = (bench.dir / "npud-selftest.txt").read_text()
        assert "tile state is lost to another context's run" in report


def test_it_waits_until_it_is_alone():
    with Bench(**SLOW) as bench:
        holder = bench.firm_actor().hold()
        finish(start(bench, "copy", "--timeout", "0"), 75)
        selftest = start(bench, "copy")
        assert bench.await_queue(1) == ["npuctl selftest"]
        job = bench.job()
        bench.await_queue(2)
        assert bench.report()["contexts_created"] == 1
        holder.end()
        assert verdicts(selftest) == {**SKIPPED, "rerun": "skipped"}
        finish(job)
        assert bench.report()["creations_overlapping"] == 0


def test_lost_slots_are_found():
    with Bench("npu1", leaked_slots=1, **SLOW) as bench:
        assert verdicts(start(bench, "copy"), 1)["limit"] == "failed"


def test_it_stops_after_a_hang():
    with Bench(watchdog_ms=100) as bench:
        found = verdicts(start(bench, "hang", "--rerun"), 1)
        assert found.pop("run") == "failed" and set(found.values()) == {"skipped"}
        assert bench.report()["runs"] == 1


def test_a_sick_device_is_not_probed():
    with Bench(wedged=1) as bench:
        finish(bench.job(), 74)
        assert verdicts(start(bench, "copy"), 74) == {"health": "failed"}
        assert "is sick" in (bench.dir / "npud-selftest.txt").read_text()


def test_a_broken_machine_still_gets_a_report():
    with Machine(iommu=0) as machine:
        assert verdicts(start(machine, "copy"), 1) == {"iommu": "failed"}
        assert "IOMMU is off" in (machine.dir / "npud-selftest.txt").read_text()


@pytest.mark.parametrize(
    "words, message",
    [
        (["copy/npu1"], "npu1"),
        (["copy", "--size", "1=8"], "4096"),
        (["copy", "--size", "9=8"], "N below 5"),
        (["copy", "--in", "0=/dev/zero"], "plain file"),
        (["copy", "--report", "missing/report"], "cannot write"),
        (["copy", "--report", "same", "--profile", "./same"], "name two files"),
    ],
)
def test_bad_input_reaches_no_context(words, message):
    with Machine(**FAST) as machine:
        assert message in finish(start(machine, *words), 2).stderr
        assert machine.report()["contexts_created"] == 0
