"""Outsiders: `npuctl audit`, and an exclusive command that is not alone."""

import signal

import pytest

from tests.gate.bench import ACTOR, Actor, Bench, gated
from tests.harness import PATIENCE, finish, wait_for
from tests.observe.views import jobs, until_event

AUDIT = ["npuctl", "audit", "--"]


def test_an_audit_fails_a_command_that_goes_round_npud():
    with Bench() as bench:
        actor = Actor(bench, AUDIT)
        pid, handle = actor("os.getpid(), create()")
        until_event(bench, type="outsiders", count=1)
        actor(f"destroy({handle})")
        actor.end(expect=1)
        assert "at least 1 context" in actor.stderr and f"pid {pid} " in actor.stderr
        # That one is not held against the next.
        bench.run(*AUDIT, "true")


def test_an_audit_sees_an_outsider_that_a_count_could_take_for_npuds_own():
    with Bench() as bench:
        # Its slot stays, since the gate does not see the device close.
        bench.actor().hold()("libc.syscall(3, device)")
        wait_for(lambda: not bench.report()["contexts_live"], "the context to go")
        actor = Actor(bench, AUDIT).hold()
        until_event(bench, type="outsiders", count=1)
        actor.end(expect=1)


def test_an_audit_allows_a_program_that_the_gate_cannot_see_its_reservation():
    with Bench() as bench:
        unseen = [*gated("--contexts", "1"), "sh", "-c", 'NPUD_DISABLE=1 "$@"; :', "sh"]
        actor = Actor(bench, AUDIT + unseen).hold()
        assert bench.status()["budget"]["outsiders"] == 0
        actor.end()


def test_an_audit_fails_a_program_that_takes_more_than_is_reserved():
    with Bench() as bench:
        bench.actor("--contexts", "1")("1")
        actor = Actor(bench, AUDIT).hold()
        assert bench.status()["budget"]["outsiders"] == 0
        actor.hold()
        until_event(bench, type="outsiders", count=1)
        actor.end(expect=1)


def test_an_audit_passes_a_gated_suite_beside_an_outsider_from_before():
    with Bench() as bench:
        bench.outsider().hold()
        churn = "[destroy(create()) for _ in range(30)]"
        script = 'for i in 1 2 3; do echo "$0" | "$@" & done; wait'
        suite = ["sh", "-c", script, churn, *gated(), *ACTOR]
        assert "already hold 1 context" in bench.run(*AUDIT, *suite).stderr
        assert len(jobs(bench)) == 3


def test_an_audit_waits_for_a_dormant_npud_to_count_what_is_there():
    with Bench(flags=["--idle-timeout", "100ms"]) as bench:
        wait_for(lambda: not bench.report()["in_use"], "npud to close the NPU")
        bench.outsider().hold()
        bench.set(open_ms=700)
        assert "already hold 1" in bench.run(*AUDIT, "true").stderr


def test_an_audit_keeps_the_commands_exit_code_and_signals():
    with Bench() as bench:
        bench.run(*AUDIT, "sh", "-c", "exit 7", expect=7)
        bench.run(*AUDIT, "no-such-program", expect=127)
        assert "after --" in bench.run("npuctl", "audit", "true", expect=2).stderr
        actor = Actor(bench, AUDIT)
        actor("1")
        actor.process.terminate()
        assert actor.process.wait(PATIENCE) == -signal.SIGTERM


def test_an_audit_needs_npud_and_goes_on_after_its_restart():
    with Bench() as bench:
        actor = Actor(bench, AUDIT)
        actor("1")
        bench.npud.terminate()
        finish(bench.npud)
        bench.run(*AUDIT, "true", expect=69)
        bench.start_npud()
        actor.hold()
        assert bench.status()["budget"]["outsiders"] == 1
        actor.end(expect=1)
        assert "npud was away" in actor.stderr


@pytest.mark.parametrize("flags, code", [([], 0), (["--strict"], 1)])
def test_a_strict_audit_fails_if_it_could_not_look(flags, code):
    with Bench() as bench:
        drain = ("--", "npuctl", "drain")
        said = bench.run("npuctl", "audit", *flags, *drain, expect=code).stderr
        assert "may have missed contexts: the NPU was drained" in said


def test_an_exclusive_command_says_when_an_outsider_broke_in():
    with Bench() as bench:
        bench.actor("--exclusive", "--label", "calm").hold().end()
        benchmark = bench.actor("--exclusive", "--label", "broken").hold()
        outsider = bench.outsider().hold()
        wait_for(lambda: "not alone" in benchmark.stderr, "the warning")
        outsider.end()
        benchmark.end()
        assert benchmark.stderr.count("\n") == 1
        broken = until_event(bench, type="command", kind="exclusive", label="broken")
        assert broken["outsiders"] == 1 and "not alone" in broken["detail"]
        assert not any(job["outsiders"] for job in jobs(bench, "--label", "calm"))


def test_a_reservation_does_not_hide_an_outsider_from_before():
    with Bench() as bench:
        bench.outsider().hold(2)
        assert bench.status()["budget"]["outsiders"] == 2
        bench.actor("--contexts", "3")("1")
        assert "already hold 2" in bench.run(*AUDIT, "true").stderr
