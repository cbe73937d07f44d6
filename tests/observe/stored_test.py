"""The history file: across restarts, and when it cannot be written."""

import contextlib
import fcntl
import json
import os
import signal
import sqlite3
import stat
import sys
from pathlib import Path

import pytest

from tests.daemon.rig import Rig, needs_root
from tests.harness import wait_for
from tests.observe.views import (
    ask,
    ask_for_context,
    events,
    jobs,
    metrics,
    stored,
    until_event,
    until_stored,
)


@pytest.fixture
def rig():
    with Rig(npud=False) as rig:
        rig.file = rig.dir / "history.db"
        yield rig


def start(rig, *flags):
    return rig.start_npud("--history", rig.file, *flags)


def run_a_job(rig, label):
    return rig.client(label).load("add_1").run().job


def labels(rig, *flags):
    return [job["label"] for job in jobs(rig, *flags)]


def until_fault(rig, text):
    rig.until(lambda s: text in s.history_fault, f"a fault with {text!r}")
    rig.await_log(text)
    assert metrics(rig)["npud_history_fault"] == 1


def until_no_fault(rig):
    rig.until(lambda s: not s.history_fault, "the fault to go")
    assert metrics(rig)["npud_history_fault"] == 0


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL])
def test_history_and_job_ids_go_on_after_a_restart(rig, how):
    start(rig)
    until_stored(rig.file, "device")
    first = run_a_job(rig, "before")
    if how == signal.SIGKILL:
        until_stored(rig.file, "job")
    rig.stop_npud(how)
    second = run_a_job(start(rig), "after")
    assert second == first + 1 if how == signal.SIGTERM else second > first + 1
    assert labels(rig) == labels(rig, "--all") == ["before", "after"]
    assert labels(rig, "--since", "1d") == ["before", "after"]
    assert labels(rig, "--since", "2020-01-01 08:00", "-n", 1) == ["after"]
    assert labels(rig, "--since", "1us") == []
    assert labels(rig, "--job", first) == labels(rig, "--label", "bef") == ["before"]
    assert [e["sequence"] for e in events(rig)].count(1) == 2
    # Both contexts had the same id.
    spans = ask(rig, "timeline", "--since", "1h")["traceEvents"]
    assert [s["name"] for s in spans].count("create") == 2
    for file in rig.dir.glob("history.db*"):
        assert stat.S_IMODE(file.stat().st_mode) == 0o600


def test_a_hog_that_outlives_npud_is_named_and_counted_once(rig):
    hog = start(rig, "--budget", 3).gated("--label", "hog").hold(3)
    victim = ask_for_context(rig.gated("--label", "victim"))
    rig.until_queued(1)

    def heaviest():
        return next(iter(ask(rig, "report")["rows"]), {})

    wait_for(lambda: heaviest().get("kept_waiting_s"), "the hog in a report")
    assert (heaviest()["name"], heaviest()["running"]) == ("hog", 1)
    assert jobs(rig) == []
    for label in ("hog", "victim"):
        until_stored(rig.file, "command", label)
    rig.stop_npud(signal.SIGKILL)
    start(rig, "--budget", 3)
    (entry,) = jobs(rig, "--label", "hog")
    assert entry["detail"] == "npud stopped while it ran" and entry["held_ns"] > 0
    assert f"waited for job {entry['job']} (" in rig.npuctl("jobs").stdout
    rig.until_used(3)
    hog.leave()
    assert victim.result() > 0
    until_event(rig, type="command", label="hog", continued=True)
    row = next(row for row in ask(rig, "report")["rows"] if row["name"] == "hog")
    assert (row["commands"], row["running"], row["peak_contexts"]) == (1, 0, 3)
    assert row["held_s"] > entry["held_ns"] / 1e9


def test_a_follower_gets_each_event_once_although_an_npud_came_and_went(rig):
    start(rig)
    follower = rig.start("npuctl", "events", "-f", "--json", on_device=False)
    seen = [json.loads(follower.stdout.readline())]
    rig.stop_npud(signal.SIGTERM)
    assert "npud has gone" in follower.stderr.readline()
    follower.send_signal(signal.SIGSTOP)
    run_a_job(start(rig), "meanwhile")
    rig.stop_npud(signal.SIGTERM)
    start(rig)
    follower.send_signal(signal.SIGCONT)
    for label in ("meanwhile", "live"):
        while (seen[-1]["type"], seen[-1]["label"]) != ("job", label):
            seen.append(json.loads(follower.stdout.readline()))
        run_a_job(rig, "live")
    places = [(e["npud_start"], e["sequence"]) for e in seen]
    assert (
        places == [(e["npud_start"], e["sequence"]) for e in events(rig)][: len(seen)]
    )


def test_a_service_has_a_file_unless_it_is_turned_off(rig):
    rig.env["STATE_DIRECTORY"] = str(rig.dir)
    wrapped = rig.run("npud", "--", "npuctl", "status", "--json").stdout
    assert json.loads(wrapped)["history_file"] == ""
    config = rig.dir / "npud.toml"
    config.write_text('history = ""')
    assert rig.start_npud("--config", config).state().history_file == ""
    rig.stop_npud(signal.SIGTERM)
    assert not rig.file.exists()
    assert rig.start_npud().state().history_file == str(rig.file)
    until_stored(rig.file, "device")


def test_old_events_go_although_nothing_happens(rig):
    start(rig, "--history-age", "3s", "--history-bytes", "1M")
    until_stored(rig.file, "device")
    wait_for(lambda: not stored(rig.file, "device"), "the event to go")
    assert "at least 1MiB" in rig.run("npud", "--history-bytes", "1K", expect=2).stderr


@pytest.mark.parametrize("offset", [0, 8192], ids=["header", "rows"])
def test_a_damaged_file_is_kept_aside(rig, offset):
    first = run_a_job(start(rig), "lost")
    rig.stop_npud(signal.SIGTERM)
    damaged = rig.file.read_bytes()[:offset].ljust(rig.file.stat().st_size, b"x")
    rig.file.write_bytes(damaged)
    assert run_a_job(start(rig), "kept") > first
    until_fault(rig, "history.db.damaged")
    assert labels(rig) == ["kept"]
    until_stored(rig.file, "job")
    aside = rig.dir / "history.db.damaged"
    assert aside.read_bytes() == damaged
    aside.unlink()
    until_no_fault(rig)


def test_damage_that_a_query_meets_costs_only_history(rig):
    run_a_job(start(rig), "lost")
    rig.stop_npud(signal.SIGTERM)
    with contextlib.closing(sqlite3.connect(rig.file)) as database, database:
        for _ in range(10):
            database.executescript(
                """CREATE TEMP TABLE copy AS SELECT * FROM events WHERE type = 'job';
                UPDATE copy SET sequence = sequence + (SELECT max(sequence) FROM copy);
                INSERT INTO events SELECT * FROM copy; DROP TABLE copy"""
            )
    run_a_job(start(rig), "kept")
    until_stored(rig.file, "job", "kept")
    with rig.file.open("r+b") as file:
        file.seek(rig.file.stat().st_size // 8192 * 4096)
        file.write(b"x" * 8192)
    answer = rig.npuctl("report", "--json")
    assert [row["name"] for row in json.loads(answer.stdout)["rows"]] == ["kept"]
    assert "some history may be missing" in answer.stderr
    until_fault(rig, "history.db.damaged")
    run_a_job(rig, "later")
    until_stored(rig.file, "job", "later")


@pytest.mark.parametrize(
    ("sql", "fault"),
    [
        ("CREATE TABLE mine (x)", "another program's database"),
        ("PRAGMA application_id = 0x6e707564; PRAGMA user_version = 99", "version 99"),
    ],
)
def test_a_file_that_is_not_for_this_npud_is_left_alone(rig, sql, fault):
    with contextlib.closing(sqlite3.connect(rig.file)) as database:
        database.executescript(sql)
    before = rig.file.read_bytes(), rig.file.stat().st_mode
    run_a_job(start(rig), "served")
    until_fault(rig, fault)
    assert labels(rig) == ["served"]
    assert (rig.file.read_bytes(), rig.file.stat().st_mode) == before
    rig.file.unlink()
    until_no_fault(rig)
    until_stored(rig.file, "job", "served")


def test_a_removed_file_is_begun_again(rig):
    start(rig)
    until_stored(rig.file, "device")
    for file in rig.dir.glob("history.db*"):
        file.unlink()
    last = run_a_job(rig, "after")
    until_stored(rig.file, "job", "after")
    rig.stop_npud(signal.SIGKILL)
    assert run_a_job(start(rig), "next") > last


@needs_root
def test_a_full_disk_is_reported_and_outlasted(rig):
    folder = rig.dir / "small"
    folder.mkdir()
    script = f"""import ctypes
print(ctypes.CDLL(None).mount(b"tmpfs", {bytes(folder)}, b"tmpfs", 0, b"size=1m"))
input()"""
    mount = rig.start("unshare", "-m", sys.executable, "-uc", script, on_device=False)
    if mount.stdout.readline() != "0\n":
        pytest.skip("needs a mount namespace")
    rig.prefix = ["nsenter", f"--mount=/proc/{mount.pid}/ns/mnt", *rig.prefix]
    rig.file = folder / "history.db"
    filler = Path(f"/proc/{mount.pid}/root{folder}/filler")

    def fill():
        with pytest.raises(OSError, match="No space"), filler.open("ab", 0) as file:
            while True:
                file.write(bytes(4096))

    first = run_a_job(start(rig), "before")
    rig.stop_npud(signal.SIGTERM)
    fill()
    assert run_a_job(start(rig), "full at the start") > first
    until_fault(rig, "the disk is full")
    assert "full at the start" in labels(rig)
    filler.unlink()
    until_no_fault(rig)
    fill()
    run_a_job(rig, "full later")
    until_fault(rig, "the disk is full")
    filler.unlink()
    until_no_fault(rig)
    rig.stop_npud(signal.SIGTERM)
    assert labels(start(rig)) == ["before", "full at the start", "full later"]
    assert metrics(rig)["npud_history_dropped_total"] == 0


def test_a_stuck_disk_holds_up_no_start_job_query_or_stop(rig):
    # Opening a file waits for as long as another process has a lease on it.
    ids = os.open(rig.dir / "history.db.ids", os.O_CREAT | os.O_RDONLY)
    with os.fdopen(ids) as file:
        fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGWINCH)
        fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_RDLCK)
        run_a_job(start(rig), "served")
        until_fault(rig, "does not answer")
        assert labels(rig) == ["served"]
        rig.stop_npud(signal.SIGTERM)
        assert rig.npud.returncode == 0
    assert not rig.file.exists()
