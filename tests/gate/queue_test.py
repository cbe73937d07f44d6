"""Gated programs and npud's own jobs in one queue."""

import errno
import os
import re
import signal

import pytest

from tests.daemon.rig import stop
from tests.gate.bench import Actor, Bench, gated
from tests.harness import finish, wait_for


def test_one_queue_in_order_of_arrival():
    with Bench("npu1") as bench:
        holder = bench.firm_actor().hold()
        first = bench.firm_actor("--label", "first").send("create()")
        bench.await_queue(1)
        job = bench.job(prefix=["env", "NPUD_LABEL=job"])
        bench.await_queue(2)
        last = bench.actor("--label", "last").send("create()")
        assert bench.await_queue(3) == ["first", "job", "last"]

        holder.end()
        assert first.result() > 0
        assert bench.await_queue(2) == ["job", "last"]
        first.end()
        assert last.result() > 0
        assert bench.assert_orderly()["runs"] == 1
        finish(job)


def test_idle_cached_contexts_give_way():
    with Bench(contexts=3) as bench:
        for n in range(3):
            finish(bench.job("--share", "group", n=n))
        bench.assert_charged(3)
        bench.actor().hold(3)
        assert [c["kind"] for c in bench.status()["contexts"]] == ["gated"] * 3
        bench.assert_orderly()


@pytest.mark.parametrize(
    "device, flags, allowed",
    [("npu1", [], 1), ("npu2", ["--max-tenants", "2"], 2)],
)
def test_max_tenants(device, flags, allowed):
    with Bench(device, flags) as bench:
        holders = [bench.firm_actor().hold() for _ in range(allowed)]
        late = bench.actor().send("create()")
        bench.await_queue(1)
        assert bench.status()["queue"][0]["waiting_for"] == "tenancy"
        assert bench.report()["contexts_peak"] == allowed
        holders[0].end()
        assert late.result() > 0


def test_npu2_has_no_tenant_cap():
    with Bench() as bench:
        for _ in range(6):
            bench.actor().hold()
        bench.assert_charged(6)


def test_one_command_is_one_tenant_with_its_thin_clients():
    with Bench("npu1") as bench:
        parent = bench.firm_actor().hold()
        inside = ["env", "NPUD_COMMAND=" + parent("os.environ['NPUD_COMMAND']")]
        bench.actor().send("create()")
        bench.await_queue(1)
        Actor(bench, inside + gated()).hold()
        finish(bench.job(prefix=inside))
        bench.await_queue(1)


@pytest.mark.parametrize(
    "driver, env, error",
    [
        ("staging", {}, errno.EINVAL),
        ("out-of-tree", {}, errno.ENOENT),
        ("staging", {"NPUD_FULL_ERROR": "ENOENT"}, errno.ENOENT),
    ],
)
def test_a_programs_own_firm_contexts_give_the_full_error(driver, env, error):
    with Bench(driver=driver, flags=["--budget", "3"]) as bench:
        actor = bench.actor(env={"NPUD_FIRM": "1", **env})
        assert actor.hold(3)("create()") == -error
        bench.assert_orderly()


def test_anothers_firm_contexts_are_waited_for():
    with Bench(contexts=4) as bench:
        other = bench.firm_actor().hold()
        waiter = bench.firm_actor().hold(3).send("create()")
        bench.await_queue(1)
        other.end()
        assert waiter.result() > 0


def test_a_long_wait_prints_one_line_and_ends_in_75():
    with Bench("npu1") as bench:
        pid = bench.firm_actor("--label", "hog").hold(2)("os.getpid()")
        patient = bench.actor().send("create()")
        bench.await_queue(1)
        assert 400_000 < int(bench.status()["queue"][0]["timeout_ms"]) <= 600_000
        actors = [bench.actor("--timeout", "4.5").send("create()")]
        bench.await_queue(2)
        actors.append(bench.actor("--timeout", "2.5", "--contexts", "1"))
        brief = bench.actor("--timeout", "100ms").send("create()")

        holders = re.escape(f"held by 'hog' (pid {pid}, 2 firm contexts)")
        for actor in actors:
            actor.end(75)
            notice, end = actor.stderr.splitlines()
            assert re.search(rf"waiting .* position [23] of \d .* {holders}$", notice)
            assert re.search(f"gave up .* {holders}.*--timeout", end)
        brief.end(75)
        assert len(brief.stderr.splitlines()) == 1
        assert re.fullmatch(r"npud: waiting .* position 1 of .*\n", patient.stderr)


def test_a_free_npu_needs_no_timeout():
    with Bench() as bench:
        assert bench.actor("--timeout", "0", "--contexts", "2").hold(2).stderr == ""


def test_a_program_stopped_in_its_turn_holds_up_others_for_a_bounded_time():
    with Bench(create_ms=700, flags=["--turn-timeout", "1s"]) as bench:
        stopped = bench.actor()
        pid = stopped("os.getpid()")
        stopped.send("create()")
        wait_for(lambda: bench.report()["contexts_created"], "the creation to begin")
        stop(pid)
        assert [c["state"] for c in bench.status()["contexts"]] == ["stopped"]
        bench.actor().hold()
        bench.assert_charged(2)
        os.kill(pid, signal.SIGCONT)
        stopped(f"destroy({stopped.result()})")
        bench.assert_charged(1)


def test_a_timeout_says_who_was_stopped():
    with Bench() as bench:
        holder = bench.actor("--exclusive")
        stop(holder("os.getpid()"))
        running = bench.actor("--timeout", "0")
        running.send("create()").end(75)
        assert "0 contexts, stopped, exclusive" in running.stderr
        stopped = bench.actor("--timeout", "3s")
        pid = stopped("os.getpid()")
        stopped.send("create()")
        bench.await_queue(1)
        stop(pid)
        bench.await_queue(0)
        os.kill(pid, signal.SIGCONT)
        stopped.end(75)
        assert "while this program was stopped" in stopped.stderr


@pytest.mark.parametrize("flags", [(), ("--exclusive",)])
def test_a_stopped_waiter_keeps_its_place_and_holds_nothing(flags):
    with Bench("npu1", ["--turn-timeout", "1h"]) as bench:
        holder = bench.actor("--exclusive").hold()
        stopped = bench.firm_actor("--label", "stopped", *flags).send("create()")
        bench.await_queue(1)
        stop(pid := bench.status()["queue"][0]["owner"]["pid"])
        holder.end()
        other = bench.firm_actor().hold()
        bench.actor("--label", "later").send("create()")
        assert bench.await_queue(2) == ["stopped", "later"]
        assert bench.status()["queue"][0]["waiting_for"] == "stopped"
        os.kill(pid, signal.SIGCONT)
        wait_for(
            lambda: bench.status()["queue"][0]["waiting_for"] != "stopped", "its answer"
        )
        other.end()
        assert stopped.result() > 0
        bench.assert_orderly()


def test_others_pass_an_exclusive_command_that_a_firm_holder_keeps_out():
    with Bench() as bench:
        holder = bench.firm_actor().hold()
        exclusive = bench.actor("--exclusive").send("create()")
        bench.await_queue(1)
        passer = bench.actor().hold()
        finish(bench.job())
        passer.end()
        holder.end()
        assert exclusive.result() > 0


def test_programs_outlive_npud_and_waiters_reach_the_next_one():
    with Bench("npu1") as bench:
        holder = bench.firm_actor()
        handle = holder("create()")
        patient = bench.actor().send("create()")
        bench.await_queue(1)
        os.kill(bench.status()["pid"], signal.SIGKILL)
        bench.npud.wait()
        holder(f"destroy({handle})")
        assert not patient.answered()
        assert bench.report()["contexts_created"] == 1
        bench.start_npud()
        assert patient.result() > 0
        bench.assert_charged(1)


def test_no_context_is_created_without_npud():
    with Bench() as bench:
        actor = bench.actor("--timeout", "300ms")
        actor("open_device()")
        os.kill(bench.status()["pid"], signal.SIGKILL)
        bench.npud.wait()
        actor.send("create()").end(69)
        assert "no npud at" in actor.stderr
        assert bench.report()["contexts_created"] == 0


def test_the_timeout_holds_when_npud_is_stopped():
    with Bench() as bench:
        actor = bench.actor("--timeout", "0")
        os.kill(bench.status()["pid"], signal.SIGSTOP)
        actor.send("create()").end(75)
        assert "does not answer" in actor.stderr
