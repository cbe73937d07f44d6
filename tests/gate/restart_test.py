"""What gated programs hold outlives npud."""

import os
import signal
from pathlib import Path

import pytest

from tests.gate.bench import Actor, Bench, gated
from tests.harness import finish, wait_for


def stop(bench, how=signal.SIGKILL):
    bench.npud.send_signal(how)
    bench.npud.wait()


def record(bench):
    return Path(f"{bench.socket}.holds")


def holders(bench):
    status = bench.status()
    assert status["budget"]["outsiders"] == 0
    return sorted((c["owner"]["label"], c["state"]) for c in status["contexts"])


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM])
def test_held_slots_are_not_granted_again(how):
    flags = ["--budget", "2", "--guaranteed-holds", "1", "--stall-time", "1h"]
    with Bench(flags=flags) as bench:
        first, second = (bench.firm_actor("--label", name) for name in ("a b", "é"))
        handle = first("create()")
        second.hold()
        waiter = bench.actor("--label", "waiter").send("create()")
        bench.await_queue(1)
        before = holders(bench)
        for _ in range(2):
            stop(bench, how)
            bench.start_npud(*flags)
            assert bench.await_queue(1) == ["waiter"]
            assert holders(bench) == before
        first(f"destroy({handle})")
        assert waiter.result() > 0
        assert bench.assert_orderly()["contexts_peak"] == 2
        second.end()
        waiter.end()
        wait_for(lambda: not record(bench).exists(), "the record to be removed")


def test_exclusivity_and_reservations_last():
    with Bench() as bench:
        alone = bench.actor("--exclusive", "--contexts", "3")
        alone("1")
        waiter = bench.start(*gated("--contexts", "1"), "true")
        bench.await_queue(1)
        before = bench.status()["reservations"]
        stop(bench)
        bench.start_npud()
        job = bench.job()
        bench.await_queue(2)
        assert bench.status()["reservations"] == before
        alone.hold(3).end()
        finish(waiter)
        finish(job)


def test_exclusivity_lasts_beyond_the_first_process():
    with Bench() as bench:
        script = '{ "$@" <&3 & } 3<&0; exec sleep inf'
        heir = Actor(bench, [*gated("--exclusive"), "sh", "-c", script, "sh"]).hold()
        stop(bench)
        heir.process.kill()
        heir.process.wait()
        bench.start_npud()
        waiter = bench.actor().send("create()")
        bench.await_queue(1)
        heir("os.close(device)")
        assert waiter.result() > 0


def test_what_ended_while_npud_was_away_is_free():
    with Bench("npu1", ["--max-tenants", "0"]) as bench:
        names = ("destroys", "closes", "dies", "execs", "keeps")
        destroys, closes, dies, execs, keeps = (
            bench.actor("--label", name, "--contexts", "1") for name in names
        )
        handle = destroys("create()")
        execs("create(fd=open_device(inheritable=False))")
        for actor in (closes, dies, keeps):
            actor.hold()
        # Its reports reach the socket, and die with npud.
        bench.npud.send_signal(signal.SIGSTOP)
        destroys(f"destroy({handle})")
        stop(bench)
        closes("os.close(device)")
        dies.end()
        assert execs("restart()") == keeps("restart()") == "restarted"
        bench.start_npud("--max-tenants", "0")
        assert [label for label, _ in holders(bench)] == ["keeps"]
        assert len(bench.status()["reservations"]) == 4


@pytest.mark.parametrize("finishes_first", [False, True])
def test_a_creation_in_progress_keeps_the_turn(finishes_first):
    flags = ["--turn-timeout", "1h"]
    with Bench(flags=flags, create_ms=1000) as bench:
        creator = bench.actor()
        creator("open_device()")
        creator.send("create()")
        wait_for(record(bench).exists, "the grant")
        # npud records a grant before it sends it, and answers this after both.
        bench.status()
        creator.process.send_signal(signal.SIGSTOP)
        stop(bench)
        if finishes_first:
            creator.process.send_signal(signal.SIGCONT)
            assert creator.result() > 0
        bench.start_npud(*flags)
        other = bench.actor().send("create()")
        if not finishes_first:
            bench.await_queue(1)
            creator.process.send_signal(signal.SIGCONT)
            assert creator.result() > 0
        assert other.result() > 0
        bench.assert_charged(2)
        bench.assert_orderly()


def field(line, index, value):
    def change(text):
        lines = [words.split(" ") for words in text.split("\n")]
        lines[line][index] = value
        return "\n".join(map(" ".join, lines))

    return change


def test_records_that_cannot_be_trusted():
    # Each change, the contexts that are taken over, and what the log says.
    cases = [
        (lambda text: "", 0, "not a record"),
        (lambda text: "\0\xff" * 5000, 0, "not a record"),
        (lambda text: text[:-3], 1, "1 damaged lines"),
        (field(0, 1, "2"), 0, "version 2"),
        (field(0, 2, "another-boot"), 0, "earlier boot"),
        (field(1, 1, "1"), 1, "took over 1 "),
        (field(1, 3, "77"), 1, "took over 1 "),
        (field(1, 9, "zz"), 1, "1 damaged lines"),
        (lambda text: text.replace("\n", " later\n"), 2, "took over 2 "),
    ]
    with Bench() as bench:
        bench.actor().hold(2)
        bench.assert_charged(2)
        stop(bench)
        good = record(bench).read_text()

        def check(restored, message):
            (bench.dir / "npud.log").write_text("")
            budget = bench.start_npud().status()["budget"]
            assert (budget["used"], budget["outsiders"]) == (restored, 2 - restored)
            bench.await_log(message)
            stop(bench)
            record(bench).unlink(missing_ok=True)

        for change, restored, message in cases:
            record(bench).write_text(change(good))
            record(bench).chmod(0o600)
            check(restored, message)
        os.mkfifo(record(bench))
        check(0, "not this user's own file")
        record(bench).write_text(good)
        record(bench).chmod(0o666)
        check(0, "not this user's own file")


def test_no_reservation_is_granted_unrecorded():
    with Bench() as bench:
        obstacle = Path(f"{record(bench)}.new")
        obstacle.mkdir()
        result = bench.run(*gated("--exclusive"), "echo", "ran", expect=69)
        assert "cannot record" in result.stderr and result.stdout == ""
        bench.actor().hold().end()
        obstacle.rmdir()
        bench.run(*gated("--exclusive"), "true")
