"""`npuctl cancel`, `evict`, `drain`, `resume` and `devices`, and versions."""

import json
import os
import signal

import pytest

from tests.daemon.client import Code, fails
from tests.daemon.rig import ALICE, BOB, Rig, needs_root
from tests.harness import finish
from tests.observe.views import ask, ask_for_context, jobs, npuctl_as, until_event

ADMINS = 1
NEED_NPUD = [
    "top",
    "jobs",
    "events",
    "timeline",
    "report",
    "metrics",
    "drain",
    "resume",
]


@pytest.fixture
def rig():
    with Rig("--budget", "4", "--admin-group", ADMINS, watchdog_ms=0) as rig:
        yield rig


def fill(rig):
    holder = rig.gated("--contexts", "4")
    return holder.hold(4)


def test_cancel_ends_one_waiting_job(rig):
    holder = fill(rig)
    doomed = rig.client("doomed", group="g").load("add_1").start()
    rig.until_queued(1)
    kernel = rig.client("spared", group="g").load("add_2")
    spared = kernel.start()
    waiters = {w.owner.label: w.id for w in rig.until_queued(2)}
    assert ask(rig, "cancel", waiters["doomed"]) == {"cancelled": 1}
    with fails(Code.CANCELLED, "npuctl cancel", "did not run"):
        doomed.result()
    assert "not waiting" in rig.npuctl("cancel", waiters["doomed"], expect=2).stderr
    holder.leave()
    kernel.verify(spared.result())
    assert spared.result().job == waiters["spared"]
    assert jobs(rig, "--label", "doomed")[0]["outcome"] == "cancelled"
    assert rig.report()["runs"] == 1


def test_cancel_ends_all_that_a_process_has_waiting(rig):
    fill(rig)
    client = rig.client()
    job, stream = client.load("add_1").job(), client.stream()
    for _ in range(50):
        stream.send(job)
    assert stream.flush() == []
    assert ask(rig, "cancel", "--pid", os.getpid()) == {"cancelled": 50}
    assert {next(stream).error.code for _ in range(50)} == {Code.CANCELLED.value[0]}


@pytest.mark.parametrize("flags", [(), ("--exclusive",), ("--contexts", "2")])
def test_cancel_ends_a_gated_wait(rig, flags):
    fill(rig)
    waiting = ask_for_context(rig.gated("--label", "waiting", *flags))
    (waiter,) = rig.until_queued(1)
    rig.npuctl("cancel", waiter.id)
    assert "npuctl cancel" in finish(waiting.process, expect=1).stderr
    until_event(rig, type="command", job=waiter.id, outcome="cancelled")
    assert not rig.state().queue


def test_a_running_job_cannot_be_cancelled(rig):
    future = rig.running(rig.client().load("hang"))
    job = until_event(rig, type="created")["job"]
    assert "has started" in rig.npuctl("cancel", job, expect=1).stderr
    assert not future.done()


def test_evict(rig):
    client = rig.client()
    first, second = client.adders(2)
    pinned = client.load("add_5", pinned=True)
    for kernel in (first, second, pinned):
        kernel.check()
    ids = [c.id for c in rig.state().contexts]
    assert ask(rig, "evict", ids[0]) == {"contexts": ids[:1]}
    assert [c.id for c in rig.state().contexts] == ids[1:]
    assert (first.check(), second.check()) == ("reloaded", "reused")
    assert "evicted 2 contexts" in rig.npuctl("evict", "--all").stdout
    assert pinned.check() == "reused"
    # One bad id does not stop the others.
    assert "no context 999" in rig.npuctl("evict", 999, ids[2], expect=2).stderr
    with fails(Code.DATA_LOSS):
        pinned.run()
    until_event(rig, type="freed", context=ids[2], reason="requested")
    rig.gated().hold(1)
    (gated,) = rig.state().contexts
    assert f"pid {gated.holder_pid}" in rig.npuctl("evict", gated.id, expect=1).stderr


@needs_root
def test_only_administrators_touch_what_is_not_theirs(rig):
    kernel = rig.client(uid=ALICE).load("add_1")
    for allowed, groups in ((ALICE, ()), (BOB, [ADMINS])):
        kernel.check()
        (context,) = rig.state().contexts
        npuctl_as(rig, BOB, "evict", context.id, expect=77)
        assert "evicted 0" in npuctl_as(rig, BOB, "evict", "--all").stdout
        assert kernel.check() == "reused"
        npuctl_as(rig, allowed, "evict", context.id, groups=groups)
        assert not rig.state().contexts
    fill(rig)
    for allowed, groups in ((ALICE, ()), (BOB, [ADMINS])):
        future = kernel.start()
        (waiter,) = rig.until_queued(1)
        for target in ([waiter.id], ["--user", ALICE], ["--pid", os.getpid()]):
            npuctl_as(rig, BOB, "cancel", *target, expect=77)
        assert len(rig.state().queue) == 1
        npuctl_as(rig, allowed, "cancel", "--user", ALICE, groups=groups)
        with fails(Code.CANCELLED, f"uid {allowed}"):
            future.result()
    for command in ("drain", "resume"):
        assert "--admin-group" in npuctl_as(rig, BOB, command, expect=77).stderr


def test_drain_waits_for_holders_and_resume_serves_the_queue(rig):
    holder = rig.gated().hold(1)
    assert "1 slot in use" in rig.npuctl("drain", "--timeout", "1", expect=75).stderr
    rig.until_device("draining")
    kernel = rig.client().load("add_1")
    future = kernel.start()
    rig.until_queued(1)
    holder.leave()
    assert ask(rig, "drain")["device"]["state"] == "drained"
    assert "the device" in rig.npuctl("top").stdout and not future.done()
    assert "is ready" in rig.npuctl("resume").stdout
    kernel.verify(future.result())
    rig.npuctl("drain")
    rig.set(wedged=1)
    assert "sick" in rig.npuctl("resume", expect=74).stderr


def test_status_shows_outsiders_and_the_version():
    with Rig() as rig:
        rig.outsider().hold(3)
        rig.until(lambda _: rig.state(cached=False).budget.outsiders == 3, "a count")
        text = rig.npuctl("status").stdout
        assert "0 of 16 used, 3 outsiders, so 13 available" in text
        release = rig.status()["version"]["release"]
        assert release and f"{release}, pid" in text
        assert rig.npuctl("--version").stdout == f"npuctl {release}\n"


def test_a_version_mismatch_says_what_to_upgrade(rig):
    own = rig.connect().call("Hello").version
    level = own.api_level

    def hello(**levels):
        return rig.connect().call("Hello", version={"release": "9.9", **levels})

    assert hello(api_level=level + 1, oldest_api_level=level).version == own
    with fails(Code.UNIMPLEMENTED, "9.9", own.release, "upgrade npud"):
        hello(api_level=level + 1, oldest_api_level=level + 1)
    with fails(Code.UNIMPLEMENTED, "upgrade the client"):
        hello(api_level=own.oldest_api_level - 1)


def test_devices_needs_no_npud_and_opens_nothing():
    with Rig(device="npu1", npud=False) as rig:

        def devices(expect=0):
            result = rig.run("npuctl", "devices", "--json", expect=expect)
            return json.loads(result.stdout)["devices"]

        (device,) = devices()
        assert (device["generation"], device["contexts"]) == ("npu1", 6)
        assert device["simulated"] and device["node"] == "/dev/accel/accel0"
        assert device["pci_address"] in rig.run("npuctl", "devices").stdout
        assert rig.report()["opens"] == 0
        rig.set(present=0)
        assert devices(expect=2) == []
    with Rig(npud=False, pci_id="17f1:10") as rig:
        assert "unknown PCI id 1022:17f1:10" in rig.run("npuctl", "devices").stdout


def test_usage_and_no_npud():
    with Rig(npud=False) as rig:
        for command in [*NEED_NPUD, "cancel", "evict", "devices"]:
            assert "--json" in rig.npuctl(command, "--help").stdout
        for command in [*NEED_NPUD, "cancel 1", "evict 1", "events -f"]:
            assert str(rig.socket) in rig.npuctl(*command.split(), expect=69).stderr
        for bad in (
            "cancel",
            "cancel x",
            "cancel --user no-such-user",
            "evict",
            "jobs -n -1",
            "top --interval 0",
            "drain --timeout soon",
            "timeline --since=-1",
            "jobs --since=yesteryear",
            "report --by=colour",
            "report --json --markdown",
        ):
            assert rig.npuctl(*bad.split(), expect=2).stderr.startswith("npuctl: ")


def test_a_long_wait_is_explained():
    with Rig("--budget", 1, "--guaranteed-holds", 1) as rig:
        holder = rig.gated().hold(1)
        job = rig.npuctl_run("copy", "--queue-timeout", "inf")
        (waiter,) = rig.until_queued(1)
        notice = job.stderr.readline()
        assert f"job {waiter.id} waits for " in notice and "position 1 of 1" in notice
        holder.leave()
        assert finish(job).stderr == ""


def test_those_who_wait_hear_of_a_drain():
    with Rig() as rig:
        rig.npuctl("drain")
        patient = rig.npuctl_run("copy")
        late = ("npuctl", "exec", "--contexts=1", "--timeout=10ms", "--", "true")
        assert "`npuctl resume`" in rig.run(*late, expect=75).stderr
        assert "the NPU is drained" in patient.stderr.readline()
        rig.npuctl("resume")
        finish(patient)


def test_resuming_a_sick_npu_is_no_success():
    with Rig() as rig:
        rig.npuctl("drain")
        rig.set(wedged=1)
        result = rig.npuctl("resume", expect=74)
        assert result.stdout == "" and "the NPU is sick" in result.stderr


def test_a_job_says_that_npud_is_silent_and_keeps_its_deadline():
    with Rig() as rig:
        rig.npud.send_signal(signal.SIGSTOP)
        job = rig.npuctl_run("copy", "--queue-timeout", "50ms", "--json")
        result = finish(job, 75)
        notice, error = result.stderr.splitlines()
        assert notice == "npuctl: waiting for npud to answer" and "of 50ms" in error
        assert json.loads(result.stdout)["exit_code"] == 75


def test_every_job_of_a_connection_hears_of_a_drain():
    with Rig() as rig:
        kernel = rig.client().load("add_1")
        rig.npuctl("drain")
        with fails(Code.DEADLINE_EXCEEDED, "`npuctl resume`"):
            kernel.run(queue_timeout_ms=10)
        first = kernel.start()
        rig.until_queued(1)
        with fails(Code.DEADLINE_EXCEEDED, "`npuctl resume`"):
            kernel.run(queue_timeout_ms=10)
        assert not first.done()


@needs_root
def test_a_waiter_sees_whose_share_groups_hold_the_npu_but_not_their_names():
    with Rig(watchdog_ms=0) as rig:
        rig.client(group="secret", uid=ALICE).load("add_1").check()
        rig.client(group="secret", uid=BOB).load("add_1").check()
        rig.gated().hold(1)
        late = ("npuctl", "exec", "--exclusive", "--timeout=0", "--", "true")
        error = rig.run(*late, expect=75).stderr
        assert "secret" not in error
        for uid in (ALICE, BOB):
            assert f"share groups (uid {uid}, 1 context)" in error


def test_a_slow_drain_says_what_it_waits_for():
    with Rig() as rig:
        holder = rig.gated().hold(1)
        drain = rig.start("npuctl", "drain", on_device=False)
        assert "`npuctl resume` ends the drain" in drain.stderr.readline()
        holder.leave()
        assert finish(drain).stdout.startswith("drained")


def test_everyday_conventions():
    with Rig() as rig:
        assert rig.npuctl("help", "run").stdout == rig.npuctl("run", "--help").stdout
        assert "Usage" in rig.npuctl("help").stdout
        assert "Usage: npuctl exec" in rig.npuctl("help", "exec", "--", "false").stdout
        finish(rig.npuctl_run("copy"))
        assert "npuctl run /" in rig.npuctl("timeline", "-", cwd=rig.dir).stdout
        assert "npud_info" in rig.npuctl("metrics", "-", cwd=rig.dir).stdout
        assert not (rig.dir / "-").exists()
