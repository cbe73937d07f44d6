"""A result says whether tile state is known to have lasted, and is never wrong."""

import os
import signal

import numpy as np

from tests.daemon.rig import PROGRAMS, children, run_arguments
from tests.driver.product import NEW, RAMP, Rig, only, until_fast
from tests.harness import finish, wait_for


class Counter:
    """A pinned kernel that counts its runs in the tiles."""

    def __init__(self, rig, **options):
        npu = rig.npu(**options)
        self.total = npu.zeros(1024, np.int32)
        kernel = npu.load(rig.design("accumulator"), pinned=True)
        self.job = kernel.bind(npu.array(RAMP), self.total)
        first = self.job.run()
        assert not first.state_kept and not first.warnings
        self.settle()

    def step(self):
        before = self.total[1]
        result = self.job.run()
        assert self.total[1] == before + 1 or not result.state_kept
        assert bool(result.warnings) != result.state_kept
        return result

    def settle(self):
        wait_for(lambda: self.step().state_kept, "a calm device")

    def assert_lost(self, cause):
        result = self.step()
        assert cause in result.warnings[0] and result.context == "reused"
        self.settle()


def test_each_kind_of_neighbour_is_a_cause(start):
    rig = start(Rig)
    counter = Counter(rig, fast_path=False)
    job, _ = rig.adder(rig.npu())
    for _ in ("created", "reused"):
        job.run()
        counter.assert_lost("context")
        assert counter.step().state_kept
    finish(rig.gated_xrt_run("copy"))
    counter.assert_lost("")
    rig.run(PROGRAMS / "xrt_run", *run_arguments("copy", rig.device))
    counter.assert_lost("outside npud")


def test_the_ring_tells_the_same(start):
    rig = start(Rig)
    counter = Counter(rig)
    other, _ = rig.adder(rig.npu())
    runs = int(counter.total[1]) + until_fast(counter.job)
    assert counter.total[1] == runs
    futures = [counter.job.submit() for _ in range(300)]
    other.run()
    futures.append(counter.job.submit())
    kept = [future.result().state_kept for future in futures]
    assert not all(kept)
    assert counter.total[1] > kept[::-1].index(False)


# The older driver stays awake for as long as it is open.
@only(NEW)
def test_a_lapse_of_the_keep_alive_is_a_cause(start):
    rig = start(Rig, autosuspend_ms=2000)
    counter = Counter(rig, fast_path=False)
    stopped = [pid := rig.state().pid, *children(pid)]
    suspends = rig.report()["suspends"]
    for pid in stopped:
        os.kill(pid, signal.SIGSTOP)
    wait_for(lambda: rig.report()["suspends"] > suspends, "the NPU to power down")
    for pid in stopped:
        os.kill(pid, signal.SIGCONT)
    counter.assert_lost("power down")


def test_a_client_can_have_the_npu_to_itself(start):
    rig = start(Rig)
    other, data = rig.adder(rig.npu())
    other.run()
    with rig.npu(exclusive=True) as npu:
        total = npu.zeros(1024, np.int32)
        job = npu.load(rig.design("accumulator")).bind(npu.array(RAMP), total)
        job.run()
        waiting = other.submit()
        assert rig.until_queued(1)[0].waiting_for == "exclusive"
        assert all(job.run().state_kept for _ in range(20)) and total[1] == 21
    waiting.result()
    assert (data == RAMP + 2).all()


@only("npu2", NEW)
def test_a_full_elf_resumes_on_what_its_first_entry_loaded(start):
    rig = start(Rig)
    npu = rig.npu()
    first, resume = (
        npu.load(rig.design("full_elf_accumulator"), name=name, pinned=True)
        for name in ("main:sequence", "main:resume")
    )
    data, total = npu.array(RAMP), npu.zeros(1024, np.int32)
    first(data, total)
    assert all(resume(data, total).state_kept for _ in range(3))
    assert (total == 4 * RAMP).all()
