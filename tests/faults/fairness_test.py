"""Who goes first. Waits are counted in jobs, not in time."""

import pytest

from tests.daemon.client import Buffer, words
from tests.daemon.rig import ALICE, BOB, Rig, needs_root


@pytest.mark.parametrize(
    "flood, flags, device, group",
    [
        (10_000, ["--budget", 1], "npu2", ""),
        (1000, [], "npu1", ""),
        (1000, [], "npu2", "ci"),
    ],
    ids=["slot", "tenancy", "worker"],
)
def test_a_flood_delays_a_single_job_by_a_bounded_amount(flood, flags, device, group):
    # Runs take 2 ms at least, so a quantum of 100 ms holds 50 at most.
    with Rig(*flags, device=device, watchdog_ms=0, dispatch_us=2000) as rig:
        flooder, modest = rig.client(group=group), rig.client(group=group)
        counter = flooder.buffer(words(0))
        job, stream = flooder.load("add_1").job(counter, counter), flooder.stream()
        # The flood builds up behind a hang.
        blocker = rig.client()
        hung = rig.running(blocker.load("hang"))
        for _ in range(flood):
            stream.send(job)
        assert stream.flush() == []

        # It copies the flood's counter, and so records when it ran.
        seen, single = modest.buffer(), modest.stream()
        shared = Buffer(modest, counter.file)
        single.send(modest.load("copy").job(shared, seen))
        assert single.flush() == []
        if group:
            rig.until(lambda s: [c.state for c in s.contexts] == ["busy"] * 3, "both")
        assert not hung.done()
        blocker.close()
        assert next(single).HasField("result")
        assert seen.first <= 60


@needs_root
def test_on_npu1_a_tenancy_outlasts_the_gaps_between_a_clients_jobs():
    with Rig("--quantum", "1h", "--idle-timeout", "1h", device="npu1") as rig:
        client = rig.client(uid=ALICE)
        kernel = client.load("add_1")
        kernel.check()
        programs = []
        for place in range(1, 4):
            programs.append(rig.gated().send("create()"))
            rig.until_queued(place)

        for _ in range(20):
            assert kernel.check() == "reused"
            assert [waiter.kind for waiter in rig.state().queue] == ["gated"] * 3
        assert rig.report()["contexts_created"] == 1

        # A client that has left keeps nobody waiting for the rest of its quantum.
        client.close()
        for program in programs:
            assert program.result() > 0
            program.leave()


def queue_up(rig, clients, priorities=None):
    """Queues a job of each behind a hang. Returns the labels in order of service."""
    blocker = rig.client()
    hung = rig.running(blocker.load("hang"))
    counter, marks, jobs = blocker.buffer(), {}, []
    for place, (label, client) in enumerate(clients.items()):
        shared, marks[label] = Buffer(client, counter.file), client.buffer()
        add = client.load("add_1")
        steps = [add.step(shared, marks[label]), add.step(shared, shared)]
        priority = (priorities or {}).get(label, 0)
        jobs.append(client.start("Run", steps=steps, priority=priority))
        rig.until_queued(place + 1)
    assert not hung.done()
    blocker.close()
    for job in jobs:
        job.result()
    return sorted(marks, key=lambda label: marks[label].first)


@needs_root
def test_users_take_turns_before_their_clients_do():
    with Rig("--budget", 1, watchdog_ms=0) as rig:
        users = {"a": ALICE, "b": BOB}
        labels = ["a1", "a2", "a3", "a4", "b1", "b2"]
        clients = {label: rig.client(label, uid=users[label[0]]) for label in labels}
        order = queue_up(rig, clients, priorities=dict.fromkeys(labels[:4], 2))
        assert order == ["a1", "b1", "a2", "b2", "a3", "a4"]


def test_a_higher_priority_goes_first():
    with Rig("--budget", 1, watchdog_ms=0) as rig:
        priorities = {"low": -2, "high": 2}
        clients = {label: rig.client(label) for label in priorities}
        assert queue_up(rig, clients, priorities) == ["high", "low"]


def test_waiting_makes_up_for_a_lower_priority():
    with Rig("--budget", 1, watchdog_ms=0) as rig:
        hung = rig.running(rig.client().load("hang"))
        jobs = [rig.client("old").load("copy").start(priority=0)]
        rig.until(lambda s: s.queue and s.queue[0].waited_ms > 5000, "one step")
        jobs.append(rig.client("new").load("copy").start(priority=1))
        assert [w.owner.label for w in rig.until_queued(2)] == ["old", "new"]
        assert not any(job.done() for job in [hung, *jobs])


def test_an_exclusive_clients_job_waits_even_if_its_command_may_pass():
    with Rig() as rig:
        other = rig.gated("--contexts", "1").hold(1)
        command = rig.gated("--contexts", "2")("os.environ['NPUD_COMMAND']")
        kernel = rig.connect().hello(exclusive=True, command=command).load("add_1")
        job = kernel.start()
        assert rig.until_queued(1)[0].waiting_for == "exclusive"
        assert rig.state(cached=False).budget.used == 3 and not job.done()
        assert rig.report()["runs"] == 0
        other.leave()
        kernel.verify(job.result())
