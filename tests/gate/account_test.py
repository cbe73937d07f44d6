"""What npud records of a gated command, its label and its priority."""

import sys

import pytest

from tests.daemon.rig import Rig, run_arguments
from tests.gate.bench import SCRIPTS, Actor, Bench, gated
from tests.harness import DESIGNS, finish, wait_for
from tests.observe.views import ask, jobs


def entries(machine, count, *flags):
    def all_there():
        found = jobs(machine, "--all", *flags)
        return len(found) == count and found

    return wait_for(all_there, f"{count} entries")


def test_labels_nest_so_that_a_test_is_found_by_both_names():
    with Bench() as bench:
        run = {"NPUD_LABEL": "run 7"}
        prefix = gated("--label", "suite") + gated("--label", "add")
        Actor(bench, prefix, env=run).hold().end()
        bench.actor(env=run).hold().end()
        finish(bench.job("--label", "thin", prefix=["env", "NPUD_LABEL=run 7"]))
        labels = {entry["label"] for entry in entries(bench, 3, "--label", "run 7")}
        assert labels == {"run 7 / suite / add", "run 7", "run 7 / thin"}
        bench.actor("--label", "/deep" * 60 + "/last.lit", env=run).hold().end()
        (entry,) = entries(bench, 1, "--label", "last.lit")
        assert entry["label"].startswith("run 7 / ")


@pytest.mark.parametrize("flags", [[], ["--contexts", "1"]])
def test_priority_puts_a_pull_request_ahead_of_the_nightly_run(flags):
    with Bench("npu1") as bench:
        bench.firm_actor().hold()
        for count, name in enumerate(("nightly 1", "nightly 2"), 1):
            bench.actor("--priority", "-2", "--label", name, *flags).send("create()")
            bench.await_queue(count)
        prefix = gated("--priority", "2") + gated("--label", "pull request", *flags)
        Actor(bench, prefix).send("create()")
        assert bench.await_queue(3) == ["pull request", "nightly 1", "nightly 2"]


def test_a_wait_is_charged_to_the_holder_that_caused_it():
    with Bench("npu1") as bench:
        holder = bench.firm_actor("--label", "holder").hold(3)
        waiter = bench.actor("--label", "waiter").send("create()")
        wait_for(lambda: bench.status()["holds"][0]["blocking_ms"] > 200, "a wait")
        holder.end()
        assert waiter.result() > 0
        waiter.end()
        held, waited = entries(bench, 2)
        assert (held["peak_contexts"], waited["peak_contexts"]) == (3, 1)
        assert held["held_ns"] >= held["kept_waiting_ns"] > 2e8
        assert 2 * held["held_ns"] < held["slot_ns"] <= 3 * held["held_ns"]
        assert held["blocker_job"] == 0 and waited["kept_waiting_ns"] == 0
        assert (waited["blocker_job"], waited["blocker_label"]) == (
            held["job"],
            "holder",
        )
        assert waited["queue_ns"] > 2e8


def test_a_report_has_an_orphans_holding_and_a_wait_that_goes_on():
    with Bench("npu1") as bench:
        script = 'exec 3<&0; "$@" <&3 & wait'
        orphan = Actor(
            bench,
            [*gated("--contexts", "1", "--label", "hog"), "sh", "-c", script, "sh"],
        )
        orphan.hold().process.kill()
        bench.actor("--label", "waiter").send("create()")

        def caught_up():
            rows = {row["name"]: row for row in ask(bench, "report")["rows"]}
            return "waiter" in rows and rows["waiter"]["waited_s"] > 1.5 and rows

        hog = wait_for(caught_up, "the report to show the wait")["hog"]
        assert hog["held_s"] > 1 and hog["commands"] == 1


def test_a_command_under_its_own_reservation_counts_once():
    with Bench() as bench:
        bench.actor("--exclusive", "--contexts", "2").hold().end()
        first, *rest = sorted(entries(bench, 3), key=lambda entry: entry["job"])
        assert [first["part_of"], *(e["part_of"] for e in rest)] == [
            0,
            *[first["job"]] * 2,
        ]
        assert first["slot_ns"] == pytest.approx(16 * first["held_ns"])


@pytest.mark.parametrize(
    "driver, tells_time",
    [("staging", True), ("out-of-tree", True), ("mainline", False)],
)
def test_submissions_and_device_time_are_summed_across_swaps(driver, tells_time):
    with Rig("--budget", 2, driver=driver, dispatch_us=2000) as rig:
        script = (SCRIPTS / "pyxrt_hold.py", DESIGNS, "npu2", "cache", 3, 4)
        rig.run(*gated(), sys.executable, *script)
        (entry,) = entries(rig, 1)
        assert entry["submissions"] == 12 and entry["swaps"] > 0
        assert (entry["outcome"], entry["hung_runs"]) == ("ended", 0)
        assert (entry["npu_ns"] >= 12 * 2e6) == tells_time
        assert entry["npu_ns"] < entry["held_ns"]


@pytest.mark.parametrize(
    "driver", ["staging", "mainline", "mainline-old", "out-of-tree"]
)
def test_a_run_that_the_watchdog_ended_is_a_failure(driver):
    with Rig(driver=driver, watchdog_ms=200) as rig:
        command = ("tests/programs/xrt_run", *run_arguments("hang"))
        assert rig.run(*gated(), *command, expect=None).returncode != 0
        (entry,) = entries(rig, 1, "--failed")
        assert (entry["outcome"], entry["hung_runs"]) == ("timeout", 1)
        assert "watchdog ended 1 run" in entry["detail"]
