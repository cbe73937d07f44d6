"""The fast path changes how long a job takes, and nothing else."""

import random
import zlib

import npud
import numpy as np
import pytest

from tests.daemon.client import design_files, long_instructions
from tests.daemon.rig import Rig
from tests.harness import DESIGNS, PATIENCE, wait_for_fast_path

MIB = 1 << 20


def test_more_streams_than_the_heap_holds_take_the_fast_path():
    design = design_files("add_1")[0].read_bytes()
    # This driver's heap is 64 MiB.
    with Rig(driver="mainline") as rig, npud.connect(rig.socket) as npu:
        kernels = [
            npu.load_bytes(design, long_instructions(2 * MIB, mark))
            for mark in range(40)
        ]
        total = npu.zeros(1024, np.int32)
        results = [kernel(total, total) for kernel in kernels * 2 for _ in range(5)]
        assert (total == len(results)).all()
        assert any(result.fast_path for result in results)


def test_a_freed_buffer_makes_room_at_once_although_a_ring_used_it():
    with Rig("--user-buffer-bytes", "3MiB") as rig, npud.connect(rig.socket) as npu:
        add = npu.load(DESIGNS / "add_1")

        def use_a_new_buffer():
            data = npu.zeros(2 * MIB, np.uint8)
            wait_for_fast_path(lambda: add(data, data).fast_path)

        for _ in range(40):
            use_a_new_buffer()
        held = npu.zeros(2 * MIB, np.uint8)
        with pytest.raises(npud.LimitReached, match="--user-buffer-bytes"):
            npu.zeros(held.size, np.uint8)


def test_the_whole_quota_is_the_programs_although_it_has_a_ring():
    with Rig("--user-buffer-bytes", "3MiB") as rig, npud.connect(rig.socket) as npu:
        add, data = npu.load(DESIGNS / "add_1"), npu.zeros(MIB, np.uint8)
        wait_for_fast_path(lambda: add(data, data).fast_path)
        rest = npu.zeros(2 * MIB, np.uint8)
        with pytest.raises(npud.LimitReached, match="beside this user's 3 MiB"):
            npu.zeros(rest.size, np.uint8)


@pytest.mark.parametrize("value", ["0", "off", "False", "no"])
def test_the_variable_turns_it_off(monkeypatch, value):
    monkeypatch.setenv("NPUD_FAST_PATH", value)
    with Rig() as rig, npud.connect(rig.socket) as npu:
        add, data = npu.load(DESIGNS / "add_1"), npu.zeros(1024, np.int32)
        assert not any(add(data, data).fast_path for _ in range(50))


class RandomProgram:
    """A client whose steps follow from a seed, and from what they have returned."""

    # Two large arrays fit, with room to spare for the small ones.
    QUOTA = "2900KiB"
    SOUND = ("add_1", "add_2", "accumulator")
    HANGING = ("one_shot", "hang")

    def __init__(self, npu, seed):
        self._npu, self._random = npu, random.Random(seed)
        self._kernels = [("add_1", npu.load(DESIGNS / "add_1"))]
        self._arrays = [npu.zeros(1024, np.int32)]
        self.fast_runs = 0

    def step(self):
        """Returns what it did, what came of it, and each array's checksum."""
        weights = {
            self._load: 3,
            self._release: 2,
            self._evict: 2,
            self._allocate: 4,
            self._free: 3,
            self._write: 2,
            self._repeat: 8,
            self._chain: 3,
            self._alternate: 3,
            self._queue: 3,
            self._run_on_too_little: 1,
        }
        (action,) = self._random.choices(list(weights), list(weights.values()))
        outcome = self._attempt(action)
        return action.__name__, outcome, [zlib.crc32(array) for array in self._arrays]

    def _attempt(self, call):
        try:
            return call()
        except npud.Error as error:
            return type(error).__name__

    def _outcome(self, wait):
        def describe():
            result = wait()
            self.fast_runs += result.fast_path
            return result.state, result.context

        return self._attempt(describe)

    def _sound_kernel(self):
        """For jobs that may be batched, since a batch shares its failure."""
        return self._random.choice([k for d, k in self._kernels if d in self.SOUND])

    def _buffers(self):
        return self._random.choices(self._arrays, k=2)

    def _options(self):
        special = [{}, {"only_if_loaded": True}, {"fresh_context": True}]
        (options,) = self._random.choices(special, [6, 3, 1])
        return {"fail_on_error": self._random.random() < 0.5, **options}

    def _load(self):
        design = self._random.choice(self.SOUND * 2 + self.HANGING)
        self._kernels.append((design, self._npu.load(DESIGNS / design)))
        return design

    def _release(self):
        # The first kernel and the first array stay, so that a job is possible.
        if len(self._kernels) > 1:
            self._kernels.pop(self._random.randrange(1, len(self._kernels)))[1].close()

    def _evict(self):
        self._random.choice(self._kernels)[1].evict()

    def _allocate(self):
        size = self._random.choice([4096, MIB])
        self._arrays.append(self._npu.zeros(size // 4, np.int32))
        return size

    def _free(self):
        if len(self._arrays) > 1:
            del self._arrays[self._random.randrange(1, len(self._arrays))]

    def _write(self):
        self._random.choice(self._arrays)[:] = self._random.randrange(1000)

    def _repeat(self):
        design, kernel = self._random.choice(self._kernels)
        job = kernel.bind(*self._buffers(), **self._options())
        # A hang takes the watchdog's time. one_shot's fourth run can be a ring's.
        count = {"hang": 1, "one_shot": 4}.get(design) or self._random.randint(1, 12)
        return design, [self._outcome(job.run) for _ in range(count)]

    def _chain(self):
        steps = [
            (self._sound_kernel(), self._buffers())
            for _ in range(self._random.randint(2, 4))
        ]
        job = self._npu.chain(steps, **self._options())
        return [self._outcome(job.run) for _ in range(self._random.randint(1, 8))]

    def _alternate(self):
        jobs = [
            self._sound_kernel().bind(*self._buffers(), **self._options())
            for _ in range(3)
        ]
        return [self._outcome(job.run) for job in self._random.choices(jobs, k=20)]

    def _queue(self):
        jobs = [self._sound_kernel().bind(*self._buffers()) for _ in range(2)]
        futures = [job.submit() for job in self._random.choices(jobs, [4, 1], k=20)]
        return [self._outcome(lambda f=f: f.result(PATIENCE)) for f in futures]

    def _run_on_too_little(self):
        source, target = self._buffers()
        return self._outcome(lambda: self._sound_kernel()(source, target[:16]))


def play(seed, fast_path):
    """Returns a program's steps, and how many of its runs took the fast path."""
    flags = ("--user-buffer-bytes", RandomProgram.QUOTA, "--idle-timeout", "1h")
    with (
        Rig(*flags, watchdog_ms=50) as rig,
        npud.connect(rig.socket, fast_path=fast_path) as npu,
    ):
        program = RandomProgram(npu, seed)
        return [program.step() for _ in range(120)], program.fast_runs


@pytest.mark.parametrize("seed", range(1, 5))
def test_a_random_program_gets_the_same_outcomes_and_bytes_either_way(seed):
    slow, fast_runs_when_off = play(seed, fast_path=False)
    fast, fast_runs = play(seed, fast_path=True)
    for number, (expected, actual) in enumerate(zip(slow, fast, strict=True)):
        assert actual == expected, f"step {number}, after {slow[:number][-5:]}"
    assert fast_runs > 0 and fast_runs_when_off == 0
