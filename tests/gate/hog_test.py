"""--max-hold, npud's max-hold and `npuctl kill`."""

import json
import os
import signal
import sys

import pytest

from tests.daemon.client import Code, fails
from tests.daemon.rig import ALICE, BOB, Rig, children, is_alive, needs_root, stop
from tests.gate.bench import ACTOR, SCRIPTS, Actor, Bench, gated
from tests.harness import DESIGNS, PATIENCE, finish, wait_for
from tests.observe.views import jobs, metrics, npuctl_as

# A test that never stops running its design.
LOOP = [sys.executable, SCRIPTS / "pyxrt_hold.py", DESIGNS, "npu1", "cache", 1, 10**7]
HANG = ["sleep", "1000"]
DEAF = ["sh", "-c", "trap '' TERM; sleep 1000 & echo $!; wait"]


def hold_of(machine, label):
    def find():
        return [h for h in machine.status()["holds"] if h["owner"]["label"] == label]

    return wait_for(find, f"{label} to hold")[0]


def entry_of(machine, label):
    return wait_for(lambda: jobs(machine, "--label", label), f"{label} to end")[0]


def until_dead(pid):
    wait_for(lambda: not is_alive(pid), f"process {pid} to end")


@pytest.mark.parametrize(
    "flags, command",
    [
        ([], LOOP),
        (["--exclusive"], LOOP),
        (["--contexts", 2], HANG),
        # The shell would turn the test's failure into a success.
        ([], ["sh", "-c", '"$@"; exit 0', "sh", *LOOP]),
    ],
)
def test_max_hold_ends_a_command_as_timeout_does(flags, command):
    with Bench("npu1") as bench:
        prefix = gated("--max-hold", "300ms", "--label", "hog", *flags)
        said = bench.run(*prefix, *command, expect=124).stderr
        assert said.count("for its --max-hold of 300ms") == 1
        bench.assert_charged(0)
        entry = entry_of(bench, "hog")
        assert entry["outcome"] == "max_hold" and entry["held_ns"] > 0


def test_max_hold_counts_only_holding_and_sums_it_over_processes():
    with Bench() as bench:
        bench.run(*gated("--max-hold", "1ms"), "sleep", "0.3")
        once = "create(), __import__('time').sleep(0.05)"
        script = 'while echo "$0" | "$@"; do :; done; sleep 1000'
        command = ["sh", "-c", script, once, *ACTOR]
        bench.run(*gated("--max-hold", "2s"), *command, expect=124)
        assert len(jobs(bench, "--all")) > 1


def test_max_hold_reaches_stopped_deaf_and_orphaned_processes():
    with Bench() as bench:
        actor = bench.actor("--max-hold", "1s")
        pid = actor("os.getpid()")
        actor.send("create(), os.kill(os.getpid(), signal.SIGSTOP)")
        assert actor.process.wait(PATIENCE) == 124
        until_dead(pid)
        script = "(trap '' TERM; setsid sleep 1000 & echo $!); sleep 1000"
        prefix = gated("--max-hold", "500ms", "--exclusive")
        until_dead(int(bench.run(*prefix, "sh", "-c", script, expect=124).stdout))


def test_max_hold_lets_a_holder_clean_up():
    with Bench() as bench:
        actor = bench.actor("--max-hold", "500ms")
        actor("setattr(sys, 'pause', __import__('time').sleep)")
        actor("signal.signal(15, lambda *_: (sys.pause(0.3), sys.exit('cleaned up')))")
        actor.hold()
        assert actor.process.wait(PATIENCE) == 124 and "cleaned up" in actor.stderr


def test_with_max_hold_a_terminals_hang_up_reaches_the_command():
    with Bench() as bench:
        ours, theirs = os.openpty()
        script = f'exec "$@" <{os.ttyname(theirs)}'
        prefix = gated("--max-hold", "1h", "--contexts", "1")
        command = bench.start("bash", "-c", script, "bash", *prefix, *HANG)
        bench.await_used(1)
        os.close(theirs)
        os.close(ours)
        assert command.wait(PATIENCE) == -signal.SIGHUP


def test_an_inner_max_hold_spares_the_rest_and_an_outer_one_covers_it():
    with Bench() as bench:
        inner = " ".join(gated("--max-hold", "100ms", "--contexts", "1") + HANG)
        result = bench.run(*gated("--max-hold", "1h"), "sh", "-c", f"{inner}; echo $?")
        assert result.stdout == "124\n"
        inner = gated("--max-hold", "1h", "--contexts", "1")
        bench.run(*gated("--max-hold", "100ms"), *inner, *HANG, expect=124)


def test_with_max_hold_a_command_keeps_its_exit_code_and_signals():
    with Bench() as bench:
        prefix = gated("--max-hold", "1h")
        bench.run(*prefix, "sh", "-c", "exit 7", expect=7)
        bench.run(*prefix, "no-such-program", expect=127)
        bench.run(*prefix, "sh", "-c", "kill -ABRT $$", expect=-signal.SIGABRT)
        for number in (signal.SIGTERM, signal.SIGKILL):
            actor = Actor(bench, prefix).hold()
            pid = actor("os.getpid()")
            actor.process.send_signal(number)
            assert actor.process.wait(PATIENCE) == -number
            until_dead(pid)


@pytest.mark.parametrize(
    "flags, cause",
    [
        (["--max-hold", "0"], "--max-hold"),
        (["--max-hold", "soon"], "--max-hold"),
        (["--priority", "3"], "from -2 to 2"),
        (["--power-mode", "turbo"], "add --exclusive"),
        (["--exclusive", "--power-mode", "warp"], "turbo"),
    ],
)
def test_bad_flags_are_named(flags, cause):
    with Bench() as bench:
        assert cause in bench.run(*gated(*flags), "true", expect=2).stderr


def test_a_bad_priority_in_the_environment_is_named():
    with Bench() as bench:
        env = {"NPUD_PRIORITY": "low"}
        assert "NPUD_PRIORITY" in bench.run(*gated(), "true", env=env, expect=2).stderr


def test_max_hold_outlasts_a_restart_of_npud():
    with Bench() as bench:
        hog = bench.start(*gated("--max-hold", "3s", "--contexts", "1"), *HANG)
        bench.await_used(1)
        bench.npud.kill()
        bench.npud.wait()
        bench.start_npud()
        finish(hog, 124)


def start_orphan(bench, *flags):
    """A looping test whose job was cancelled with SIGKILL."""
    script = 'setsid "$@" >/dev/null & echo $!; wait'
    job = bench.start(*gated("--label", "hog", *flags), "sh", "-c", script, "sh", *LOOP)
    pid = int(job.stdout.readline())
    bench._stack.callback(lambda: is_alive(pid) and os.kill(pid, signal.SIGKILL))
    wait_for(lambda: bench.status()["contexts"], "a context")
    os.killpg(job.pid, signal.SIGKILL)
    job.wait()
    return pid


@pytest.mark.parametrize("hog", ["loop", "reservation", "orphan", "exclusive orphan"])
def test_on_npu1_a_hog_gives_way_with_no_person_involved(hog):
    with Bench("npu1", ["--max-hold", "500ms"]) as bench:
        if hog == "loop":
            pid = bench.start(*gated("--label", "hog"), *LOOP).pid
        elif hog == "reservation":
            pid = bench.start(*gated("--label", "hog", "--contexts", 2), *DEAF).pid
        else:
            pid = start_orphan(bench, *["--exclusive"] * ("exclusive" in hog))
        wait_for(lambda: hold_of(bench, "hog")["held_ms"] > 1200, "its time to pass")
        assert not hold_of(bench, "hog")["ending"]
        bench.actor("--label", "next").hold().end()
        until_dead(pid)
        entry, waiter = entry_of(bench, "hog"), entry_of(bench, "next")
        assert "max_hold" in {e["outcome"] for e in jobs(bench, "--label", "hog")}
        assert waiter["outcome"] == "ended" and waiter["blocker_label"] == "hog"
        assert entry["held_ns"] > 1e9


def test_a_commands_overlapping_processes_count_as_one_holder():
    with Bench("npu1", ["--max-hold", "1h"]) as bench:
        command = {"NPUD_COMMAND": "suite", "NPUD_FIRM": "1"}
        first = bench.actor("--label", "first", env=command).hold()
        bench.actor().send("create()")
        wait_for(lambda: hold_of(bench, "first")["blocking_ms"] > 500, "a long wait")
        bench.actor("--label", "second", env=command).hold()
        before = hold_of(bench, "first")
        first.end()
        after = hold_of(bench, "second")
        assert after["held_ms"] >= before["held_ms"]
        assert after["blocking_ms"] >= before["blocking_ms"]


def test_an_orphan_keeps_its_commands_max_hold():
    with Bench("npu1") as bench:
        until_dead(start_orphan(bench, "--max-hold", "3s"))


def test_npud_ends_only_holders_that_are_in_the_way():
    with Bench(flags=["--max-hold", "200ms"]) as bench:
        idle = bench.actor("--idle-after", "0").hold()
        hog = bench.firm_actor().hold()
        bench.actor().hold().end()
        bench.run(*gated("--exclusive"), "true")
        assert hog.process.wait(PATIENCE) == 124
        assert "kept others waiting" in hog.stderr
        idle.hold().end()


def test_by_default_a_hog_stays_and_is_named():
    with Bench("npu1") as bench:
        hog = bench.firm_actor("--label", "hog").hold()
        job = hold_of(bench, "hog")["job"]

        def holders():
            flags = ("--json", "--long-wait", "100ms")
            checks = json.loads(bench.run("npuctl", "doctor", *flags).stdout)["checks"]
            return next(check for check in checks if check["check"] == "holders")

        # The doctor's own probe finds the NPU busy, which is no failure.
        assert holders()["verdict"] == "ok"
        assert entry_of(bench, "npuctl doctor")["outcome"] == "cancelled"
        assert bench.status()["counters"]["jobs_failed"] == 0
        assert metrics(bench)["npud_blocking_seconds"] == 0

        bench.actor().send("create()")
        wait_for(lambda: hold_of(bench, "hog")["blocking_ms"] > 100, "a long wait")
        finding = holders()
        assert finding["verdict"] == "warning" and "'hog'" in finding["detail"]
        assert f"npuctl kill {job}" in finding["fix"]
        names = f'holder="{job}",pid="{hog.process.pid}",uid="{os.getuid()}"'
        assert metrics(bench)[f"npud_blocker_info{{{names}}}"] == 1


def test_top_names_no_dead_process():
    with Bench("npu1") as bench:
        orphan = start_orphan(bench, "--exclusive")

        def pids():
            rows = bench.npuctl("top", "--once").stdout.splitlines()
            return {row.split()[-2] for row in rows if row.endswith(" hog")}

        wait_for(lambda: pids() == {"-", str(orphan)}, "only the orphan's pid")


@pytest.mark.parametrize("kind", ["swappable", "firm", "stopped", "reservation"])
def test_kill_ends_a_holder(kind):
    with Bench() as bench:
        if kind == "reservation":
            hog = bench.start(*gated("--label", "hog", "--exclusive"), *DEAF)
            pids = [hog.pid, int(hog.stdout.readline())]
        else:
            start = bench.firm_actor if kind == "firm" else bench.actor
            pids = [start("--label", "hog").hold().process.pid]
        bystander = None if kind == "reservation" else bench.actor().hold()
        if kind == "stopped":
            stop(pids[0])
        job = hold_of(bench, "hog")["job"]
        assert f"\n{job} " in bench.npuctl("top", "--once").stdout
        assert bench.npuctl("kill", job).stdout == "ended 1 holder\n"
        for pid in pids:
            until_dead(pid)
        assert entry_of(bench, "hog")["outcome"] == "killed"
        assert "holds nothing" in bench.npuctl("kill", job, expect=2).stderr
        if bystander:
            bystander.hold().end()


def test_a_killed_command_cannot_pass():
    with Bench() as bench:
        script = "trap 'exit 0' TERM; sleep 1000 & echo; wait"
        hog = bench.start(*gated("--label", "hog", "--contexts", 1), "sh", "-c", script)
        hog.stdout.readline()
        bench.npuctl("kill", hold_of(bench, "hog")["job"])
        assert "npuctl kill" in finish(hog, -signal.SIGKILL).stderr


def test_kill_takes_back_a_clients_exclusivity_and_pins():
    with Rig() as rig:
        pinned = rig.client("pins").load("add_1", pinned=True)
        pinned.check()
        rig.npuctl("kill", hold_of(rig, "pins")["job"])
        with fails(Code.DATA_LOSS):
            pinned.check()
        pinned.client.call("Evict", kernel=pinned.id)
        pinned.check()
        rig.npuctl("kill", hold_of(rig, "pins")["job"])
        kernel = rig.connect().hello(label="alone", exclusive=True).load("add_1")
        kernel.check()
        rig.npuctl("kill", hold_of(rig, "alone")["job"])
        rig.client().load("add_2").check()
        with fails(Code.CANCELLED, "npuctl kill"):
            kernel.check()


@needs_root
def test_only_its_user_and_administrators_kill_and_none_needs_a_privilege():
    with Rig("--admin-group", BOB) as rig:
        hog = rig.gated("--label", "hog").hold(1)
        job = hold_of(rig, "hog")["job"]
        assert "another user" in npuctl_as(rig, ALICE, "kill", job, expect=77).stderr
        hog.hold(1)
        npuctl_as(rig, ALICE, "kill", job, groups=[BOB])
        assert f"ended by uid {ALICE}" in finish(hog.process, 137).stderr

        stopped = rig.gated("--label", "stopped").hold(1).process
        stop(stopped.pid)
        job = hold_of(rig, "stopped")["job"]
        said = npuctl_as(rig, ALICE, "kill", job, groups=[BOB], expect=1).stderr
        assert f"sudo kill -KILL {stopped.pid}" in said
        assert "told to end" in rig.run("npuctl", "doctor").stdout
        stopped.send_signal(signal.SIGCONT)
        assert stopped.wait(PATIENCE) == 137


def test_a_reservation_whose_keeper_has_gone_is_taken_back():
    with Bench(flags=["--max-hold", "100ms"]) as bench:
        hog = bench.start(*gated("--exclusive"), *HANG)
        (keeper,) = wait_for(lambda: children(hog.pid), "its keeper")
        os.kill(keeper, signal.SIGKILL)
        bench.actor().hold().end()
        assert hog.poll() is None


def test_a_keeper_is_no_child_to_wait_for_and_leaves_with_its_command():
    with Bench() as bench:
        actor = bench.actor("--exclusive")
        assert actor("libc.wait(None)") == -1
        (keeper,) = children(actor.process.pid)
        actor.end()
        until_dead(keeper)
