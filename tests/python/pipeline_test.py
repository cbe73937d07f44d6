"""Clients that call many designs in turn, keep a deep queue, or chain designs."""

import contextlib
import random
import threading

import npud
import numpy as np
import pytest

from tests.daemon.rig import Rig
from tests.harness import DESIGNS, PATIENCE, finish, wait_for, wait_for_fast_path


@contextlib.contextmanager
def connected(*flags, exclusive=False, **machine):
    with (
        Rig(*flags, **machine) as rig,
        npud.connect(rig.socket, exclusive=exclusive) as npu,
    ):
        yield rig, npu


def adders(npu, count, **options):
    return [npu.load(DESIGNS / f"add_{n}", **options) for n in range(1, count + 1)]


class Model:
    """Each call adds to a row of its own, which so counts the tokens."""

    def __init__(self, npu, designs, layers, **options):
        kernels = adders(npu, designs, **options) * layers
        self.rows = npu.zeros((len(kernels), 1024), np.int32)
        self.steps = [
            (k, (row, row)) for k, row in zip(kernels, self.rows, strict=True)
        ]
        self.calls = [kernel.bind(*rows) for kernel, rows in self.steps]
        self.addends = np.tile(np.arange(1, designs + 1), layers)[:, None]
        self.tokens = 0

    def token(self, calls=None):
        """Returns how many of its jobs went through npud."""
        slow = sum(not call.run().fast_path for call in calls or self.calls)
        self.tokens += 1
        assert (self.rows == self.tokens * self.addends).all()
        return slow

    def until_fast(self, calls=None):
        wait_for_fast_path(lambda: self.token(calls) == 0)


def until_idle(rig):
    rig.until(lambda s: all(c.state == "idle" for c in s.contexts), "the ring to close")


@pytest.mark.parametrize(
    "device, designs, layers, pinned",
    [
        ("npu2", 15, 16, False),
        ("npu1", 6, 4, False),
        ("npu2", 2, 1500, False),
        ("npu2", 13, 4, True),
    ],
)
def test_every_call_of_a_model_takes_the_fast_path(device, designs, layers, pinned):
    with connected(device=device, dispatch_us=1, switch_us=1) as (_, npu):
        Model(npu, designs, layers, pinned=pinned).until_fast()


def test_after_a_pause_one_job_brings_the_whole_model_back():
    with connected() as (rig, npu):
        model = Model(npu, 4, 8)
        model.until_fast()

        def slow_jobs_after_a_pause():
            model.until_fast()
            until_idle(rig)
            return model.token()

        wait_for(lambda: slow_jobs_after_a_pause() == 1, "one job through npud")


@pytest.mark.parametrize("device, flags", [("npu2", ["--budget", "3"]), ("npu1", [])])
def test_a_loop_that_has_every_slot_gives_way_and_comes_back(device, flags):
    with connected(*flags, device=device) as (rig, npu):
        model = Model(npu, 3, 4)
        model.until_fast()
        other = rig.npuctl_run("copy")
        wait_for(lambda: model.token() >= 0 and other.poll() is not None, "the other")
        finish(other)
        model.until_fast()


def test_a_busy_ring_lets_go_of_a_context_that_it_no_longer_uses():
    with connected("--idle-timeout", "300ms") as (rig, npu):
        model = Model(npu, 2, 2)
        model.until_fast()
        stop = threading.Event()

        def loop():
            while not stop.is_set():
                model.calls[0].run()

        thread = threading.Thread(target=loop)
        thread.start()
        try:
            rig.until_used(1)
        finally:
            stop.set()
            thread.join()


def test_a_loop_over_more_designs_than_slots_makes_no_more_contexts_for_it():
    created = {}
    for fast_path in (False, True):
        with (
            Rig("--budget", "8") as rig,
            npud.connect(rig.socket, fast_path=fast_path) as npu,
        ):
            model = Model(npu, 10, 1)
            for _ in range(20):
                model.token()
            created[fast_path] = rig.report()["contexts_created"]
    assert created[True] == created[False] < 80


def test_jobs_with_different_run_timeouts_share_a_ring_and_keep_them():
    with connected(watchdog_ms=0) as (rig, npu):
        (add,), data = adders(npu, 1), npu.zeros(1024, np.int32)
        patient, hasty = (
            add.bind(data, data, run_timeout=t, fail_on_error=False) for t in (600, 1)
        )
        wait_for_fast_path(lambda: patient.run().fast_path & hasty.run().fast_path)
        rig.set(dispatch_us=1_500_000)
        assert patient.run().ok
        assert "timeout of 1s" in hasty.run().detail


def test_a_full_ring_keeps_its_routes_until_they_are_no_longer_used():
    with connected(dispatch_us=1) as (_, npu):
        (add,), rows = adders(npu, 1), npu.zeros((8300, 1024), np.int32)
        jobs = [add.bind(row, row) for row in rows]

        def fast(some):
            futures = [job.submit() for job in some]
            return sum(future.result(PATIENCE).fast_path for future in futures)

        for _ in range(2):
            wait_for(lambda: fast(jobs) > 8000, "most on the fast path")
        wait_for(lambda: fast(jobs[-100:]) == 100, "a new table")


def test_a_route_ends_with_its_context():
    with connected() as (_, npu):
        model = Model(npu, 3, 4)
        model.until_fast()
        model.steps[1][0].evict()
        uses = [call.run().context for call in model.calls]
        assert uses == ["reused", "reloaded"] + ["reused"] * 10


@pytest.mark.parametrize("pinned", [False, True])
def test_tile_state_is_reported_exactly_while_designs_alternate(pinned):
    rng = random.Random(3)
    with connected(exclusive=True) as (rig, npu):
        one, total = npu.array(np.ones(1024, np.int32)), npu.zeros(1024, np.int32)
        count = npu.load(DESIGNS / "accumulator", pinned=pinned).bind(one, total)
        other = npu.load(DESIGNS / "copy", pinned=pinned).bind(one, one)
        other.run()
        count.run()
        # The end of a worker that npud had started ahead may look like an outsider.
        wait_for(lambda: count.run().state_kept, "a calm device")
        last, fast, doubts = count, 0, 0
        for step in range(600):
            if step % 100 == 99:
                until_idle(rig)
            job, before = rng.choice([count, count, other]), total[0]
            result = job.run()
            fast += result.fast_path
            assert bool(result.warnings) == (pinned and not result.state_kept)
            assert job is last or not result.state_kept
            if job is count and result.state_kept:
                assert total[0] == before + 1
            doubts += job is last and not result.state_kept
            last = job
        assert fast > 0 and doubts == 0


def flood_with_a_failure(rig, jobs, rows):
    """Returns the results of the jobs in turn, from rows of zeros. One fails."""
    wait_for_fast_path(lambda: sum(job.run().fast_path for job in jobs) == len(jobs))
    rows[:] = 0
    rig.set(failing_runs=0)
    futures = [jobs[n % len(jobs)].submit() for n in range(200)]
    rig.set(failing_runs=1)
    futures += [jobs[n % len(jobs)].submit() for n in range(200, 600)]

    def all_ended():
        newest_first = [future.done() for future in reversed(futures)]
        assert newest_first == sorted(newest_first), "they end in order"
        return newest_first[0]

    wait_for(all_ended, "the jobs")
    return [future.result(0) for future in futures]


def test_a_failure_with_a_second_batch_in_flight_costs_no_other_job():
    with connected(dispatch_us=400, create_ms=100) as (rig, npu):
        (add,), rows = adders(npu, 1), npu.zeros((100, 1024), np.int32)
        jobs = [add.bind(row, row, fail_on_error=False) for row in rows]

        def one_ran_behind_the_failure():
            results = flood_with_a_failure(rig, jobs, rows)
            completed = np.reshape([result.ok for result in results], (6, 100))
            assert completed.sum() == 599
            assert (rows == completed.sum(axis=0)[:, None]).all()
            return any("already on its way" in w for r in results for w in r.warnings)

        wait_for(one_ran_behind_the_failure, "two batches in flight")


def test_a_pin_runs_nothing_after_the_job_that_is_said_to_have_failed():
    def outcome(future):
        try:
            return "ok" if future.result(PATIENCE).ok else "failed"
        except npud.ContextLost:
            return "lost"

    with connected(dispatch_us=400) as (rig, npu):
        one, totals = (
            npu.array(np.ones(1024, np.int32)),
            npu.zeros((100, 1024), np.int32),
        )
        for outputs in (totals, totals[:1]):
            with npu.load(DESIGNS / "accumulator", pinned=True) as kernel:
                jobs = [kernel.bind(one, row, fail_on_error=False) for row in outputs]
                for job in jobs * 3:
                    job.run()
                before = outputs.max()
                rig.set(failing_runs=0)
                futures = [jobs[n % len(jobs)].submit() for n in range(200)]
                rig.set(failing_runs=1)
                futures += [jobs[n % len(jobs)].submit() for n in range(200)]
                outcomes = [outcome(future) for future in futures]
            done = outcomes.index("failed")
            assert outcomes == ["ok"] * done + ["failed"] + ["lost"] * (399 - done)
            assert outputs.max() == before + done


def test_jobs_that_depend_on_each_other_keep_their_order_past_a_failure():
    with connected(dispatch_us=400) as (rig, npu):
        (add,), rows = adders(npu, 1), npu.zeros((3, 1024), np.int32)
        jobs = [
            add.bind(rows[n], rows[(n + 1) % 3], fail_on_error=False) for n in range(3)
        ]
        for _ in range(3):
            results, expected = flood_with_a_failure(rig, jobs, rows), [0, 0, 0]
            for n, result in enumerate(results):
                assert not result.warnings
                if result.ok:
                    expected[(n + 1) % 3] = expected[n % 3] + 1
            assert sum(result.ok for result in results) == 599
            assert list(rows[:, 0]) == expected


def test_a_chain_of_many_designs_takes_the_fast_path():
    with connected(dispatch_us=1, switch_us=1) as (_, npu):
        model = Model(npu, 15, 32)
        model.until_fast([npu.chain(model.steps)])


def test_a_chain_may_have_more_designs_than_there_are_slots():
    with connected("--budget", "2") as (_, npu):
        data = npu.zeros(1024, np.int32)
        chain = npu.chain([(kernel, (data, data)) for kernel in adders(npu, 5) * 2])
        assert [chain.run().context for _ in range(2)] == ["reloaded"] * 2
        assert (data == 60).all()


def test_a_chain_may_mix_pinned_kernels_with_others():
    with connected() as (_, npu):
        data = npu.zeros(1024, np.int32)
        kernels = adders(npu, 2, pinned=True) + adders(npu, 2)
        chain = npu.chain([(kernel, (data, data)) for kernel in kernels])
        assert [chain.run().context for _ in range(3)] == [
            "created",
            "reused",
            "reused",
        ]
        assert (data == 18).all()


def test_a_chain_that_cannot_finish_does_not_begin():
    with connected() as (_, npu):
        (one, two), data = adders(npu, 2), npu.zeros(1024, np.int32)
        with pytest.raises(npud.InvalidArgument, match="step 1:"):
            npu.chain([(one, (data, data)), (two, (data, data[:16]))]).run()
        chain = npu.chain(
            [(one, (data, data)), (two, (data, data))], only_if_loaded=True
        )
        chain.run()
        two.evict()
        with pytest.raises(npud.ContextEvicted):
            chain.run()
        assert (data == 3).all()


@pytest.mark.parametrize("fast_path", [False, True])
def test_a_chain_stops_at_its_first_failure_and_names_the_step(fast_path):
    with Rig() as rig, npud.connect(rig.socket, fast_path=fast_path) as npu:
        (one, two), data = adders(npu, 2), npu.zeros(1024, np.int32)
        steps = [(kernel, (data, data)) for kernel in (two, one, one, two)]
        chain = npu.chain(steps, fail_on_error=False)

        def fails_on_this_path():
            rig.set(runlist_bug=0)
            assert all(chain.run().ok for _ in range(4))
            data[:] = 0
            # The second run of a runlist then fails.
            rig.set(runlist_bug=1)
            return (result := chain.run()).fast_path == fast_path and result

        result = wait_for(fails_on_this_path, "a failure on that path")
        assert result.state == "error" and result.detail.startswith("step 2:")
        assert (data == 3).all()


def test_a_chain_that_waits_too_long_halfway_says_how_far_it_got():
    with connected("--budget", "4") as (rig, npu), npud.connect(rig.socket) as other:
        # That is the one pin which this budget allows.
        (theirs,), spare = adders(other, 1, pinned=True), other.zeros(1024, np.int32)
        theirs(spare, spare)
        one, two = adders(npu, 1)[0], adders(npu, 2, pinned=True)[1]
        data = npu.zeros(1024, np.int32)
        steps = [(one, (data, data)), (two, (data, data))]
        future = npu.chain(steps, queue_timeout=2, fail_on_error=False).submit()
        rig.until(
            lambda s: s.queue and s.queue[0].kind == "pinned" or future.done(),
            "its wait",
        )
        future.cancel()
        result = future.result(PATIENCE)
        assert result.state == "error" and (data == 1).all()
        assert "before step 1 completed" in result.detail
        assert "queue timeout of 2s" in result.detail


@pytest.mark.parametrize("pinned", [False, True])
def test_a_drain_lets_a_chain_finish_and_holds_the_next_job(pinned):
    with connected() as (rig, npu):
        data = npu.zeros(1024, np.int32)
        chain = npu.chain(
            [(k, (data, data)) for k in adders(npu, 2, pinned=pinned) * 2],
            queue_timeout=30,
        )
        chain.run()
        rig.set(dispatch_us=500_000)
        running, held = chain.submit(), npu.load(DESIGNS / "add_9").submit(data, data)
        rig.until_runs(5)
        rig.run("npuctl", "drain")
        assert running.result(PATIENCE).context == "reused"
        assert not held.done() and (data == 12).all()


def test_no_job_gets_between_the_steps_of_a_chain():
    with connected(dispatch_us=100_000) as (rig, npu):
        kernels, data, seen = (
            adders(npu, 3),
            npu.zeros(1024, np.int32),
            npu.zeros(1024, np.int32),
        )
        chain = npu.chain([(kernel, (data, data)) for kernel in kernels]).submit()
        rig.until_runs(1)
        kernels[0](data, seen, priority=2)
        assert chain.done() and (seen == 7).all()
