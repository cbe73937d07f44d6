"""Whose contexts are swapped out, when, and what users see of it."""

import errno
import json
import os
import signal
import sys
from pathlib import Path

import pytest

from tests.daemon.rig import stop
from tests.gate.bench import PROGRAMS, Bench, gated
from tests.harness import DESIGNS, finish, wait_for
from tests.npusim.rig import Puppet

SETUP = "d = Device(); a = d.buffer().fill(1); b = d.buffer()"
DISPLACE = "d.destroy(d.load('copy').handle)"


def puppet(bench, *flags):
    command = [sys.executable, "-B", "-m", "tests.npusim.raw_device"]
    return Puppet(bench.start(*gated(*flags), *command)).do(SETUP)


def many(bench, contexts, passes, *flags):
    words = (DESIGNS, bench.device, contexts, passes, 1, "plain")
    return bench.start(*gated(*flags), PROGRAMS / "xrt_many", *words)


def states(bench):
    return [context["state"] for context in bench.status()["contexts"]]


def threads(pid):
    return [
        path.read_text().strip() for path in Path(f"/proc/{pid}/task").glob("*/comm")
    ]


@pytest.mark.parametrize("device, contexts", [("npu2", 6), ("npu2", 15), ("npu1", 4)])
def test_programs_that_do_not_all_fit_take_turns_as_wholes(device, contexts):
    with Bench(device, create_ms=10, wedge_on_overlap=1) as bench:
        for program in [many(bench, contexts, 20) for _ in range(6)]:
            assert finish(program).stdout == "PASS!\n"
        # Taking contexts from each other would cost up to one a run.
        assert bench.assert_orderly()["contexts_created"] <= 3 * 6 * contexts


def test_an_old_driver_lists_no_contexts_during_a_creation():
    with Bench("npu1", driver="mainline-0.1", create_ms=30) as bench:
        program = many(bench, 8, 4)
        while program.poll() is None:
            bench.status()
        assert finish(program).stdout == "PASS!\n"
        bench.assert_orderly()


def test_a_loop_keeps_most_of_its_contexts():
    with Bench() as bench:
        (line,) = finish(many(bench, 22, 20)).stderr.splitlines()
        assert "tile state" in line and "--exclusive" in line
        # Belady's choice makes 141, and the least recently used 462.
        assert bench.report()["contexts_created"] <= 1.25 * 141


def test_on_npu1_a_programs_contexts_go_together():
    with Bench("npu1", eviction_bug=1) as bench:
        assert finish(many(bench, 8, 3)).stdout == "PASS!\n"


def test_on_npu1_one_firm_context_makes_its_siblings_firm():
    with Bench("npu1") as bench:
        p = puppet(bench).do("first, c = d.create(), d.load('copy')")
        p.do("d.reached(c.sync_object); d.create()")
        assert [c["swappable"] for c in bench.status()["contexts"]] == [False] * 3


def test_making_another_context_spares_the_last_to_run():
    with Bench(flags=["--budget", "2"]) as bench:
        p = puppet(bench).do(
            "c = d.load('add', 4); d.create(); c.run(a, b); d.create()"
        )
        assert p("c.run(a, b)") == "COMPLETED"
        assert bench.report()["contexts_created"] == 3


def test_a_run_that_never_ends_keeps_nobody_from_other_slots():
    with Bench(flags=["--budget", "2"], watchdog_ms=0) as bench:
        puppet(bench).do("run = d.load('hang').start(a, b)")
        firm = bench.firm_actor().hold()
        waiter = bench.actor().send("create()")
        wait_for(lambda: "evicting" in states(bench), "the order")
        firm.end()
        assert waiter.result() > 0
        bench.actor().hold()


def test_a_program_swaps_out_its_own_contexts_of_another_width():
    with Bench("npu1") as bench:
        p = puppet(bench).do(
            "wide, narrow = d.load('add', 1), d.load('add', 2, columns=2)"
        )
        assert (
            p("[(c.run(a, b), *b.values())[1] for c in [wide, narrow] * 2]")
            == [2, 3] * 2
        )


def test_on_npu1_a_busy_program_keeps_its_state_and_an_idle_one_gives_way():
    with Bench("npu1") as bench:
        p = puppet(bench, "--idle-after", "2s").do(
            "c = d.load('accumulator'); c.run(a, b)"
        )
        other = bench.actor().send("create()")
        bench.await_queue(1)
        p.do("[(c.run(a, b), time.sleep(0.01)) for _ in range(299)]")
        assert p("b.values()") == [300] and not other.answered()
        assert other.result() > 0
        other.end()
        assert p("c.run(a, b), b.values()") == ["COMPLETED", [1]]


@pytest.mark.parametrize("flags", [("--contexts", "2"), ("--exclusive",)])
def test_a_command_that_opts_out_is_told_when_the_npu_is_full(flags):
    with Bench(contexts=2) as bench:
        actor = bench.actor(*flags).hold(2)
        assert actor("create()") == -errno.EINVAL
        assert "holds 2 that cannot be swapped out" in actor.stderr
        assert not any(context["swappable"] for context in bench.status()["contexts"])


@pytest.mark.parametrize(
    "sign",
    [
        "d.call(0x42, 'IIQII', c.handle, 1, d.buffer(64, DEV).handle, 8, 0)",
        "d.call(0x49, 'IIQ', c.handle, 0, 0)",
        "d.call(0x46, '2Q2I2Q2IQ', 0, 0, c.handle, 1, 0, 0, 1, 1, 0)",
        "Run(c, None, 5).wait(0)",
        "d.call(0xC1, 'IIiI', c.sync_object, 0, 0, 0)",
        "r = bytearray(struct.pack('qI4x', os.getpid(), c.handle)); "
        "d.call(0x4A, '4IQ', 5, 16, 1, 0, address_of(r))",
    ],
)
def test_a_context_that_cannot_be_made_again_comes_back_and_stays(sign):
    with Bench(flags=["--budget", "1"]) as bench:
        p = puppet(bench).do("c = d.load('add', 4)").do(DISPLACE)
        p(sign)
        wait_for(
            lambda: [c["swappable"] for c in bench.status()["contexts"]] == [False],
            "it to be firm",
        )
        assert p("d.create()") == "EINVAL"
        assert p("c.run(a, b), b.values()") == ["COMPLETED", [5]]


def test_a_full_heap_is_explained_and_keeps_no_context_from_coming_back():
    with Bench(flags=["--budget", "2"], heap_mib=64) as bench:
        p = puppet(bench).do("c = d.load('add', 4); packet = c.packet(a, b)")
        assert p("[d.create() for _ in range(1000)]") == "ENOSPC"
        assert p("[d.buffer(1, DEV) for _ in range(10)]") == "ENOSPC"
        assert p("c.submit(packet).wait(), b.values()") == ["COMPLETED", [5]]
        assert finish(p.process).stderr.count("heap is full") == 1
        assert bench.status()["device"]["state"] == "ready"


def test_a_timeout_while_a_context_comes_back_ends_the_program_with_75():
    with Bench(flags=["--budget", "1"]) as bench:
        p = puppet(bench, "--timeout", "500ms").do("c = d.load('add', 4)")
        bench.actor("--contexts", "1").hold()
        p.tell("c.run(a, b)")
        assert "gave up waiting" in finish(p.process, 75).stderr


def test_a_stopped_holder_stays_charged_and_gives_way_when_it_continues():
    with Bench(flags=["--budget", "1"]) as bench:
        pid = bench.actor().hold()("os.getpid()")
        stop(pid)
        assert states(bench) == ["stopped"]
        other = bench.actor().send("create()")
        wait_for(
            lambda: [w["waiting_for"] for w in bench.status()["queue"]] == ["headroom"],
            "npud to give up on it",
        )
        os.kill(pid, signal.SIGCONT)
        assert other.result() > 0
        bench.assert_charged(1)


def test_a_forked_child_leaves_its_parents_contexts_alone():
    with Bench(flags=["--budget", "2"]) as bench:
        p = puppet(bench).do("cs = [d.load('add', n) for n in range(3)]")
        end = "d.call(0xC0, 'II', c.sync_object, 0), d.destroy(c.handle), d.free(c.pdi)"
        child = f"[({end}) for c in cs] + [Device().create(), os._exit(0)]"
        assert p(f"os.waitpid(os.fork() or {child}, 0)[1]") == 0
        assert p("[(c.run(a, b), *b.values())[1] for c in cs]") == [1, 2, 3]


def test_a_context_that_a_forked_child_runs_on_is_not_taken_from_it():
    with Bench(flags=["--budget", "2"]) as bench:
        p = puppet(bench).do("out, c, spare = (d.load('add', 4) for _ in range(3))")
        p.do("c.run(a, b); spare.run(a, b)")
        for name, code in [("c", 0), ("out", 1)]:
            child = f"os._exit(timed(lambda: {name}.run(a, b))[1] != 'COMPLETED')"
            assert p(f"os.waitpid(os.fork() or {child}, 0)[1] >> 8") == code
        bench.actor().hold()
        assert [c["swappable"] for c in bench.status()["contexts"]] == [False, True]
        assert "a forked child cannot use" in finish(p.process).stderr


def test_ctrl_c_while_a_context_comes_back_submits_nothing():
    with Bench(flags=["--budget", "1"]) as bench:
        p = puppet(bench).do("c = d.load('add', 4); import signal").do(DISPLACE)
        p.do("signal.signal(signal.SIGINT, lambda *_: None)")
        pid = p("os.getpid()")
        bench.set(create_ms=2000)
        p.tell("c.run(a, b)")
        wait_for(lambda: bench.report()["contexts_created"] == 3, "its return")
        os.kill(pid, signal.SIGINT)
        assert p.hear() == "EINTR" and bench.report()["runs"] == 0
        assert p("c.run(a, b)") == "COMPLETED"


def test_a_drain_lets_a_program_finish_that_swaps_all_its_contexts():
    with Bench("npu1") as bench:
        program = many(bench, 8, 40)
        wait_for(lambda: bench.report()["runs"], "its first run")
        bench.run("npuctl", "drain")
        assert bench.report()["runs"] == 320
        assert finish(program).stdout == "PASS!\n"


def test_contexts_follow_a_copy_of_the_descriptor():
    with Bench(flags=["--budget", "1"]) as bench:
        p = puppet(bench).do("c = d.load('add', 4); first, d.fd = d.fd, os.dup(d.fd)")
        for step in (DISPLACE, "os.close(first)", DISPLACE):
            assert p.do(step)("c.run(a, b.fill(0)), b.values()") == ["COMPLETED", [5]]


def test_the_helper_sleeps_while_idle_and_ends_with_the_last_context():
    with Bench() as bench:
        actor = bench.actor()
        handle, pid = actor("create(), os.getpid()")
        (helper,) = wait_for(
            lambda: [
                t
                for t in Path(f"/proc/{pid}/task").iterdir()
                if (t / "comm").read_text() == "npud-gate\n"
                and "(sleeping)" in (t / "status").read_text()
            ],
            "the helper to sleep",
        )
        switches = (helper / "status").read_text().splitlines()[-2:]
        finish(bench.job())
        assert (helper / "status").read_text().splitlines()[-2:] == switches
        actor(f"destroy({handle})")
        wait_for(lambda: not helper.exists(), "the helper to end")


def test_swaps_show_everywhere():
    with Bench(flags=["--budget", "2"]) as bench:
        actor = bench.actor("--label", "llm").hold(5)

        def npuctl(*words):
            return bench.run("npuctl", *words, cwd=bench.dir).stdout

        assert "3 swapped" in npuctl("top") and "3 swaps" in npuctl("top")
        assert 'npud_swaps_total{reason="room"} 3' in npuctl("metrics")
        assert 'npud_evictions_total{reason="room"} 0' in npuctl("metrics")
        assert npuctl("events", "--all").count("swapped out after") == 3
        names = [
            e["name"] for e in json.loads(npuctl("timeline", "--json"))["traceEvents"]
        ]
        assert sum("swapped out" in name for name in names) == 3
        actor.end()
        wait_for(lambda: "gated x5, 3 swaps" in npuctl("jobs"), "the command's end")


@pytest.mark.parametrize(
    "fault, call", [("failing_opens", "open"), ("failing_queries", "query")]
)
def test_a_passing_failure_is_repeated_and_recorded(fault, call):
    with Bench(flags=["--spare-workers", "0"]) as bench:
        actor = bench.actor()
        actor("'started'")
        bench.set(**{fault: 2})
        assert actor.hold().stderr == ""
        assert (
            f"the gate repeats a failed {call}" in bench.run("npuctl", "events").stdout
        )


def test_on_the_out_of_tree_driver_first_submits_take_turns():
    with Bench(driver="out-of-tree", create_ms=20, wedge_on_overlap=1) as bench:
        for program in [many(bench, 4, 2) for _ in range(6)]:
            assert finish(program).stdout == "PASS!\n"
        bench.assert_orderly()
