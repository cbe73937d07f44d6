import os
import random
import signal
import struct

import pytest

from tests.daemon.client import Code, Kernel, fails, words
from tests.daemon.rig import Rig
from tests.daemon.stubs import api
from tests.harness import DESIGNS, finish, wait_for
from tests.ring.raw_ring import CLOSED, SIZE, RawRing

ONES = (1).to_bytes(4, "little") * 1024


class Counter:
    """A client whose job adds 1 to its context's state."""

    def __init__(self, rig, label="a", group="", design="accumulator", **options):
        self.client = rig.client(label, group)
        self.kernel = self.client.load(design)
        self.input, self.total = self.client.buffer(ONES), self.client.buffer()
        self.job = self.kernel.job(self.input, self.total, **options)
        self.ring = RawRing(self.client)

    def start(self, entries):
        self.ring.start([self.job], [1] * entries)
        return self


def hanging(rig, **options):
    """A client whose ring has one entry, which hangs."""
    a = Counter(rig, design="one_shot", **options)
    runs = rig.report()["runs"]
    a.ring.start([a.job], [1], lambda: a.client.call("Evict", kernel=a.kernel.id))
    rig.until_runs(runs + a.ring.asked + 1)
    return a


@pytest.mark.parametrize("driver", ["staging", "mainline-old"])
def test_each_entry_runs_once_and_is_counted(driver):
    with Rig(driver=driver) as rig:
        a = Counter(rig).start(1000)
        assert not a.ring.closed().HasField("failure")
        assert a.ring.completed.value == 1000
        runs = 1000 + a.ring.asked
        assert a.total.first == rig.report()["runs"] == runs
        assert rig.state().counters.jobs_completed == runs


def test_routes_run_in_order_and_see_what_earlier_ones_wrote():
    with Rig() as rig:
        client = rig.client()
        kernel = client.load("add_1")
        x, y = client.buffer(), client.buffer()
        ring = RawRing(client)
        chain = api.Job(steps=[kernel.step(y, x), kernel.step(x, y), kernel.step(y, x)])
        ring.start([kernel.job(x, y), chain], [1, 2] * 200)
        ring.closed()
        assert ring.completed.value == 400
        assert x.first == y.first + 1 >= 804


def test_instruction_elf_and_full_elf_are_repeated():
    with Rig() as rig:
        client = rig.client()
        for design, insts in (
            ("vector_add/npu2/final.xclbin", "vector_add/npu2/insts.elf"),
            ("full_elf/npu2/design.elf", None),
        ):
            spec = api.KernelSpec(design={"data": (DESIGNS / design).read_bytes()})
            if insts:
                spec.instructions.data = (DESIGNS / insts).read_bytes()
            kernel = Kernel(client, client.call("LoadKernel", spec).kernel)
            one = client.buffer(struct.pack("<f", 1) * 16384)
            total = client.buffer(bytes(65536))
            ring = RawRing(client)
            ring.start([kernel.job(one, total, total)], [1] * 100)
            ring.closed()
            assert total.bytes[-4:] == struct.pack("<f", 100 + ring.asked)


def test_jobs_that_cannot_be_repeated_are_declined():
    with Rig() as rig:
        a = Counter(rig)
        assert a.ring.ask(a.kernel.job()) == 0
        assert a.ring.ask(a.kernel.job(a.input, a.total, fresh_context=True)) == 0
        a.ring.submitted.value = 1
        assert a.ring.ask(a.job) == 0
        assert a.client.call("Run", a.job).route == 0
        a.job.ring = a.input.id
        a.ring.stream.send(a.job)
        assert f"at least {SIZE} bytes" in next(a.ring.stream).error.message


@pytest.mark.parametrize(
    "device, flags",
    [("npu2", ["--budget", "1"]), ("npu1", [])],
    ids=["slot", "tenancy"],
)
def test_a_busy_ring_gives_way(device, flags):
    with Rig(*flags, device=device, dispatch_us=200_000) as rig:
        a = Counter(rig).start(1000)
        finish(rig.npuctl_run("copy"))
        assert not a.ring.closed().HasField("failure")
        assert a.ring.claimed == a.ring.completed.value < 1000
        assert a.total.first == a.ring.claimed + a.ring.asked


@pytest.mark.parametrize("what", ["kernels", "buffers"])
def test_a_release_closes_the_ring(what):
    with Rig(dispatch_us=200_000) as rig:
        a = Counter(rig).start(1000)
        thing = a.kernel if what == "kernels" else a.total
        a.client.call("Release", **{what: [thing.id]})
        assert not a.ring.closed().HasField("failure")
        assert a.ring.claimed == a.ring.completed.value < 1000


def test_sigterm_lets_the_claimed_run_finish():
    with Rig(dispatch_us=200_000) as rig:
        a = Counter(rig).start(1000)
        rig.npud.terminate()
        assert rig.npud.wait() == 0
        assert a.ring.cursor.value == CLOSED | a.ring.completed.value
        assert a.total.first == a.ring.claimed + a.ring.asked


def test_a_failure_ends_the_ring_and_its_context():
    with Rig(dispatch_us=100_000) as rig:
        a = Counter(rig).start(1000)
        rig.set(failing_runs=1)
        assert a.ring.closed().failure.state == api.RUN_STATE_ERROR
        assert a.ring.claimed == a.ring.completed.value + 1
        assert a.kernel.run(a.input, a.total).context == api.CONTEXT_USE_RELOADED
        assert a.total.first == 1


@pytest.mark.parametrize(
    "watchdog_ms, text", [(0, "passed its timeout"), (200, "watchdog")]
)
def test_a_hang_is_timed_out(watchdog_ms, text):
    with Rig(watchdog_ms=watchdog_ms) as rig:
        a = hanging(rig, run_timeout_ms=60_000 if watchdog_ms else 2000)
        failure = a.ring.closed().failure
        assert failure.state == api.RUN_STATE_TIMEOUT
        assert failure.blame == api.BLAME_CERTAIN
        assert text in failure.detail
        rig.until_used(0)


def test_a_dead_workers_claimed_run_is_lost_and_not_replayed():
    with Rig(watchdog_ms=0) as rig:
        a = hanging(rig)
        os.kill(rig.worker_of("a"), signal.SIGKILL)
        rig.set(watchdog_ms=50)
        assert a.ring.closed().failure.state == api.RUN_STATE_LOST
        rig.until_used(0)
        assert rig.report()["runs"] == a.ring.claimed + a.ring.asked


def test_a_client_that_hides_the_closing_loses_its_worker():
    with Rig("--budget", "1", watchdog_ms=0) as rig:
        a = hanging(rig, run_timeout_ms=2000)
        other = rig.npuctl_run("copy")

        def forge():
            a.ring.completed.value += 1
            a.ring.cursor.value = a.ring.completed.value
            return other.poll() is not None

        wait_for(forge, "the other client")
        finish(other)


def test_rings_of_a_share_group_run_beside_jobs_in_other_contexts():
    with Rig(dispatch_us=1000) as rig:
        same = [Counter(rig, group="g") for _ in range(3)]
        other = rig.client(group="g").load("add_3")
        other.check()
        for counter in same:
            counter.start(1000)
            other.check()
        for counter in same:
            assert not counter.ring.closed().HasField("failure")
        runs = sum(c.ring.completed.value + c.ring.asked for c in same)
        assert rig.report()["runs"] == runs + 4


def test_a_job_behind_a_long_ring_run_keeps_its_deadline():
    with Rig(watchdog_ms=0) as rig:
        other = rig.client(group="g").load("add_3")
        other.check()
        hanging(rig, group="g")
        with fails(Code.DEADLINE_EXCEEDED):
            other.run(queue_timeout_ms=300)


def test_a_job_behind_a_long_ring_run_can_be_cancelled():
    with Rig(watchdog_ms=0) as rig:
        other = rig.client(group="g").load("add_3")
        other.check()
        hanging(rig, group="g")
        stream = other.client.stream()
        stream.cancel(stream.send(other.job(queue_timeout_ms=20_000)))
        assert next(stream).error.code == Code.CANCELLED.value[0]


def test_an_idle_ring_closes_although_its_count_was_overwritten():
    with Rig() as rig:
        a = Counter(rig).start(10)
        wait_for(lambda: a.ring.completed.value == a.ring.claimed, "its runs")
        a.ring.completed.value = 1 << 40
        assert not a.ring.closed().HasField("failure")


def test_a_client_of_the_first_release_gets_routes_in_one_context_from_1():
    with Rig(dispatch_us=1000) as rig:
        a = Counter(rig)
        other = a.client.load("copy")
        other.check()
        for _ in range(2):
            a.start(1000)
            assert a.ring.ask(other.job(a.input, a.client.buffer())) == 0
            a.ring.closed()


def test_scribbling_harms_no_other_member_of_the_group():
    rng = random.Random(7)
    with Rig() as rig:
        friend = rig.client("friend", "g")
        kernel = friend.load("copy")
        data, copy = friend.buffer(words(5)), friend.buffer()
        kernel.run(data, copy)
        worker = rig.state().contexts[0].holder_pid
        a = Counter(rig, group="g", design="copy")
        for _ in range(30):
            a.start(rng.randrange(1, 1000))
            for _ in range(rng.randrange(1, 4)):
                at = rng.choice([0, 8, 64, 128, 136, 192, rng.randrange(SIZE - 900)])
                a.ring.buffer.bytes[at : at + 900] = rng.randbytes(900)
            a.ring.wake()
            assert not a.ring.closed().HasField("failure")
            assert kernel.run(data, copy).context == api.CONTEXT_USE_REUSED
        assert copy.bytes[:] == words(5)
        assert rig.state().contexts[0].holder_pid == worker
