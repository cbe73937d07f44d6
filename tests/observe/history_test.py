"""The event log, through `npuctl jobs`, `events` and `timeline`."""

import itertools
import json
import select
import signal
import socket

import pytest

from tests.daemon.client import Code, fails, sha256, words
from tests.daemon.rig import ALICE, BOB, Rig, needs_root, run_arguments
from tests.daemon.stubs import api
from tests.harness import PATIENCE, wait_for
from tests.observe.views import (
    ask,
    ask_for_context,
    events,
    jobs,
    metrics,
    npuctl_as,
    until_event,
)

KEPT = 4096
ADMINS = 61101


@pytest.fixture
def rig():
    with Rig("--budget", "3") as rig:
        yield rig


def fail_a_run(rig, client):
    rig.set(failing_runs=1)
    with fails(Code.ABORTED):
        client.load("add_1").run()


def wait_behind_a_gated_command(rig):
    """Returns the job's result."""
    holder = rig.gated("--label", "holder").hold(3)
    future = rig.client("patient").load("add_1").start()
    rig.until_queued(1)
    holder.leave()
    return future.result()


def test_jobs_say_where_the_time_went(rig):
    kernel = rig.client("adder").load("add_1")
    results = [kernel.run(), kernel.run()]
    listed = jobs(rig)
    assert [(j["kind"], j["outcome"], j["label"]) for j in listed] == [
        ("cold", "completed", "adder"),
        ("warm", "completed", "adder"),
    ]
    for job, result in zip(listed, results, strict=True):
        assert job["job"] == result.job > 0
        for part in ("queue_ns", "load_ns", "sync_ns", "npu_ns"):
            assert job[part] == getattr(result.timing, part)
        assert job["duration_ns"] >= job["load_ns"] + job["npu_ns"]
    header, cold, warm = (row.split() for row in rig.npuctl("jobs").stdout.splitlines())
    assert dict(zip(header, cold, strict=True))["JOB"] == str(results[0].job)
    assert dict(zip(header, warm, strict=True))["KIND"] == "warm"
    # At the default level, the cold job has a line and the warm one has none.
    rig.await_log(f"job={results[0].job} outcome=completed")
    assert f"job={results[1].job} " not in rig.log


def test_every_run_on_the_fast_path_is_counted(rig):
    rig.npuctl("run", *run_arguments("add_1"), "--repeat", 300)
    wait_for(lambda: sum(j["count"] for j in jobs(rig, "--all")) == 300, "all runs")
    counted = metrics(rig)
    assert counted["npud_run_seconds_count"] == 300
    assert counted['npud_jobs_total{result="completed"}'] == 300
    assert rig.state().counters.jobs_completed == 300


def test_a_wait_is_told_from_start_to_end(rig):
    job = wait_behind_a_gated_command(rig).job
    story = events(rig, "--job", job)
    assert [e["type"] for e in story] == ["queued", "waited", "created", "job"]
    assert story[0]["reason"] == story[1]["reason"] == "slot"
    assert 0 < story[1]["duration_ns"] < story[3]["duration_ns"]
    assert story[2]["design"] == sha256("add_1")
    command = until_event(rig, type="command", label="holder")
    assert (command["kind"], command["count"]) == ("gated", 3)
    assert command["outcome"] == "ended" and command["load_ns"] > 0
    assert command["job"] in [j["job"] for j in jobs(rig)]
    assert f"job {job} waits for a free slot" in rig.npuctl("events").stdout


def test_failures_have_their_cause(rig):
    client = rig.client("unlucky")
    fail_a_run(rig, client)
    with fails(Code.INVALID_ARGUMENT):
        client.call("Run", api.Job())
    client.load("add_2").check()
    rig.gated().hold(3)
    with fails(Code.DEADLINE_EXCEEDED):
        client.load("add_3").run(queue_timeout_ms=20)
    late = ask_for_context(rig.gated("--timeout", "20ms", "--label", "late"))
    assert late.process.wait() == 75
    until_event(rig, type="command", label="late")
    failed = jobs(rig, "--failed")
    assert [j["outcome"] for j in failed] == [
        "error",
        "rejected",
        "deadline",
        "deadline",
    ]
    assert failed[0]["detail"] in rig.npuctl("jobs").stdout
    assert failed[3]["queue_ns"] > 0
    assert jobs(rig, "--failed", "-n", 2) == [
        {**job, "start_us": pytest.approx(job["start_us"], abs=1e6)}
        for job in failed[2:]
    ]
    assert [j["label"] for j in jobs(rig, "--label", "lat")] == ["late"]
    assert jobs(rig, "--user", ALICE) == jobs(rig, "-n", 0) == []


def test_the_device_has_events(rig):
    rig.outsider().hold(2)
    rig.state(cached=False)
    until_event(rig, type="outsiders", count=2, uid=None)
    rig.npuctl("drain")
    rig.npuctl("resume")
    until_event(rig, type="device", kind="checking")
    told = [e["kind"] for e in events(rig) if e["type"] in ("device", "admin")]
    assert [k for k in told if k not in ("draining", "checking")] == [
        "ready",
        "drain",
        "drained",
        "resume",
        "ready",
    ]


def test_a_flood_erases_no_failure_and_a_stopped_follower_stops_nobody(rig):
    client = rig.client("flood")
    fail_a_run(rig, client)
    follower = rig.start("npuctl", "events", "-f", "--json", on_device=False)
    assert json.loads(follower.stdout.readline())["sequence"] == 1
    follower.send_signal(signal.SIGSTOP)
    job = client.load("add_1").job(client.buffer(words(0)), client.buffer())
    stream = client.stream()
    count = KEPT + 1000
    for _ in range(count):
        stream.send(job)
    last = [c.result.job for c in itertools.islice(stream, count)][-1]
    kept = jobs(rig, "--all")
    assert [j["kind"] for j in kept].count("warm") == KEPT
    assert kept[0]["outcome"] == "error" and kept[-1]["job"] == last
    assert len(rig.log.splitlines()) < 20

    follower.send_signal(signal.SIGCONT)
    seen = [1]
    while (event := json.loads(follower.stdout.readline()))["job"] != last:
        seen.append(event["sequence"])
    assert seen == sorted(set(seen))
    missed = event["sequence"] - 1 - len(seen)
    assert missed > 0 and f"missed {missed} events" in follower.stderr.readline()


def test_a_flood_of_rejected_jobs_erases_no_failed_run(rig):
    fail_a_run(rig, rig.client("victim"))
    client = rig.client("flood")
    lacks_a_buffer = client.load("add_1").job(client.buffer(words(0)))
    stream = client.stream()
    for _ in range(KEPT // 256 + 1):
        for _ in range(256):
            stream.send(lacks_a_buffer)
        assert len(list(itertools.islice(stream, 256))) == 256
    outcomes = [job["outcome"] for job in jobs(rig, "--all", "--failed")]
    assert outcomes == ["error"] + ["rejected"] * KEPT


def test_following_outlasts_a_restart(rig):
    follower = rig.start("npuctl", "events", "--follow", on_device=False)
    assert "the device is ready" in follower.stdout.readline()
    rig.npud.terminate()
    assert rig.npud.wait() == 0
    assert "npud has gone" in follower.stderr.readline()
    rig.start_npud()
    rig.client("again").load("add_1").check()
    assert any("job 1 completed" in line for line in follower.stdout)


def test_following_repeats_nothing_after_a_dropped_connection(rig):
    def relay_until_a_line():
        with listener.accept()[0] as near, socket.socket(socket.AF_UNIX) as far:
            far.connect(str(rig.socket))
            while True:
                ready = select.select([near, far, follower.stdout], [], [], PATIENCE)[0]
                assert ready
                if follower.stdout in ready:
                    return follower.stdout.readline()
                for source in ready:
                    (far if source is near else near).sendall(source.recv(1 << 16))

    path = str(rig.dir / "relay")
    with socket.socket(socket.AF_UNIX) as listener:
        listener.settimeout(PATIENCE)
        listener.bind(path)
        listener.listen()
        follower = rig.start(
            "npuctl", "events", "--follow", env={"NPUD_SOCKET": path}, on_device=False
        )
        assert "the device is ready" in relay_until_a_line()
        rig.client().load("add_1").check()
        assert "job 1" in relay_until_a_line()


@needs_root
def test_other_users_see_only_what_ps_would(rig):
    fail_a_run(rig, rig.client("tests", group="secret-group", uid=ALICE))
    (detail,) = (j["detail"] for j in jobs(rig))
    secrets = (detail, "secret-group", sha256("add_1"), "error")

    def seen_by(uid):
        views = (["events", "--json"], ["jobs"], ["timeline", "--json"], ["top"])
        text = "".join(npuctl_as(rig, uid, *view).stdout for view in views)
        assert "tests" in text
        return [secret in text for secret in secrets]

    assert seen_by(ALICE) == [True] * 4
    assert seen_by(BOB) == [False] * 4
    assert seen_by(0) == [True, True, False, True]
    assert "tests" not in npuctl_as(rig, BOB, "jobs", "--failed").stdout


@needs_root
@pytest.mark.parametrize("view", ["status", "jobs", "events"])
def test_a_share_group_is_shown_to_its_user_and_to_administrators(view):
    with Rig("--admin-group", ADMINS) as rig:
        rig.client(group="secret-group", uid=ALICE).load("add_1").check()

        def is_shown_to(uid, *groups):
            text = npuctl_as(rig, uid, view, "--json", groups=groups).stdout
            assert str(ALICE) in text
            return "secret-group" in text

        assert is_shown_to(ALICE)
        assert is_shown_to(BOB, ADMINS)
        assert not is_shown_to(BOB)


def test_a_label_stays_text(rig):
    rig.client('a\x1b[2J\n"b" {} %s\u202e').load("add_1").check()
    for view in ("jobs", "events", "top", "status"):
        text = rig.npuctl(view).stdout
        assert r'a\x1b[2J\x0a"b" {} %s' in text
        assert "\x1b" not in text and "\u202e" not in text
    assert "\x1b" not in rig.log
    assert len(jobs(rig, "--label", "\x1b")) == 1


def test_the_timeline_has_slots_waits_creations_and_runs(rig):
    wait_behind_a_gated_command(rig)
    until_event(rig, type="command")
    path = rig.dir / "trace.json"
    rig.npuctl("timeline", path)
    trace = json.loads(path.read_text())["traceEvents"]
    groups = {e["pid"]: e["args"]["name"] for e in trace if e["name"] == "process_name"}
    rows = {(e["pid"], e["tid"]) for e in trace if e["name"] == "thread_name"}
    spans = [e for e in trace if e["ph"] == "X"]
    assert sorted((groups[s["pid"]], s["name"]) for s in spans) == [
        ("Runs", "gated"),
        ("Runs", "run"),
        *[("Slots", "create")] * 4,
        *[("Slots", "holder")] * 3,
        ("Slots", "patient"),
        ("Waits", "patient: slot"),
    ]
    assert {s["tid"] for s in spans if groups[s["pid"]] == "Slots"} == {1, 2, 3}
    # The format's one rule: spans of a row are nested or apart.
    for a, b in itertools.combinations(spans, 2):
        row = a["pid"], a["tid"]
        assert row in rows and a["ts"] >= 0 and a["dur"] >= 0
        end = a["ts"] + a["dur"]
        apart = row != (b["pid"], b["tid"]) or end <= b["ts"]
        assert apart or b["ts"] + b["dur"] <= end
    recent = ask(rig, "timeline", "--since", "1us")["traceEvents"]
    assert [e["name"] for e in recent if e["ph"] == "X"] == ["patient"]
    assert "missing" in rig.npuctl("timeline", rig.dir / "missing/t", expect=2).stderr
