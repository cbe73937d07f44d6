"""Every form of job gives the right bytes, one at a time and pipelined."""

import npud
import numpy as np
import pytest

from tests.driver.product import NEW, OLD, RAMP, Rig, only, unhealthy, until_fast
from tests.harness import wait_for_fast_path

pytestmark = pytest.mark.everywhere
FLOATS = np.arange(128 * 128, dtype=np.float32)


@pytest.fixture
def rig(start):
    return start(Rig, "--batching", "true")


def pipeline(jobs, rounds):
    """Repeats the jobs until they go through the ring, and returns how often."""
    results = []

    def burst():
        results.extend(f.result() for f in [job.submit() for job in jobs * rounds])
        return sum(result.fast_path for result in results) >= rounds

    wait_for_fast_path(burst)
    return len(results) // len(jobs)


def test_only_npu2_batches_by_default(start):
    rig = start(Rig)
    job, _ = rig.adder(rig.npu())

    def batches():
        until_fast(job)
        futures = [job.submit() for _ in range(240)]
        # The jobs of one submission share its time.
        return len({future.result().npu_ns for future in futures}) < 120

    # A slow machine can let the ring close, or keep up with the client.
    assert any(batches() for _ in range(5)) == (rig.device == "npu2")


def test_each_signature_and_instruction_format(rig):
    npu = rig.npu()
    for name in ("copy", "legacy", "dpu", "dummy_first"):
        out = npu.zeros(1024, np.int32)
        npu.load(rig.design(name))(npu.array(RAMP), out)
        assert (out == RAMP).all(), name
    folder = rig.design("vector_add")
    for instructions in ("insts.bin", "insts.txt", "insts.elf"):
        data, out = npu.array(FLOATS), npu.zeros(FLOATS.shape, np.float32)
        npu.load(folder / "final.xclbin", folder / instructions)(data, data, out)
        assert (out == 2 * FLOATS).all(), instructions
    rig.client().load("add_3").check()


# On npu1 npud learns that the columns are taken from a refusal, which is logged.
@unhealthy
def test_designs_of_different_widths_take_turns(rig):
    npu = rig.npu()
    for name in ("copy", "narrow") * 2:
        out = npu.zeros(1024, np.int32)
        npu.load(rig.design(name))(npu.array(RAMP), out)
        assert (out == RAMP).all(), name


def test_chains_views_and_two_kernels(rig):
    npu = rig.npu()
    one, two = (
        npu.load(rig.design("two_kernels"), name=n) for n in ("ADD_ONE", "ADD_TWO")
    )
    whole = npu.zeros(3072, np.int32)
    middle = whole[1024:2048]
    assert (
        not npu.chain([(k, (middle, middle)) for k in (one, two) * 15]).run().warnings
    )
    assert whole.tolist() == [0] * 1024 + [45] * 1024 + [0] * 1024


def test_a_buffer_that_shares_a_cache_line_gets_one_warning(rig):
    npu = rig.npu()
    kernel, out = npu.load(rig.design("copy")), npu.zeros(2048, np.int32)[1:1025]
    assert "cache line" in kernel(npu.array(RAMP), out).warnings[0]
    assert not kernel(npu.array(RAMP), out).warnings and (out == RAMP).all()


def test_raw_and_elf_jobs_mix_in_a_pipeline_and_in_a_chain(rig):
    npu, folder = rig.npu(), rig.design("vector_add")
    kernels = [
        npu.load(folder / "final.xclbin", folder / n)
        for n in ("insts.bin", "insts.elf")
    ]
    ones, total = npu.array(np.ones_like(FLOATS)), npu.array(FLOATS)
    rounds = pipeline([kernel.bind(ones, total, total) for kernel in kernels], 15)
    npu.chain([(kernel, (ones, total, total)) for kernel in kernels]).run()
    assert (total == FLOATS + 2 * rounds + 2).all()


def test_a_kernel_of_many_buffers_can_be_pipelined(rig):
    npu = rig.npu()
    ones, total = npu.array(np.ones_like(RAMP)), npu.array(RAMP)
    job = npu.load(rig.design("sum_15")).bind(*[ones] * 14, total, total)
    rounds = pipeline([job], 60)
    assert (total == RAMP + 14 * rounds).all()


@only("npu2", NEW)
def test_two_kernels_of_a_full_elf_stay_apart(rig):
    npu = rig.npu()
    arrays = [npu.array(RAMP), npu.array(RAMP)]
    jobs = [
        npu.load(rig.design("full_elf_pair"), name=f"{name}:sequence").bind(data, data)
        for name, data in zip(("ADD_ONE", "ADD_TWO"), arrays, strict=True)
    ]
    for job in jobs:
        job.run()
    rounds = 1 + pipeline(jobs, 15)
    assert (arrays[0] == RAMP + rounds).all() and (arrays[1] == RAMP + 2 * rounds).all()


@only(OLD)
def test_a_driver_without_full_elfs_says_so(rig):
    with pytest.raises(npud.Error, match="too old to run|npu2"):
        rig.npu().load(rig.design("full_elf").with_name("npu2"))


def test_buffers_stay_mapped_under_memory_pressure(rig):
    job, data = rig.adder(rig.npu())
    job.run()
    rig.set(reclaim=1)
    job.run()
    assert (data == RAMP + 2).all()


@unhealthy
def test_a_failed_run_in_a_pipeline_fails_no_job_that_never_started(rig):
    job, data = rig.adder(rig.npu(), fail_on_error=False)
    runs = until_fast(job)
    futures = [job.submit() for _ in range(200)]
    rig.set(failing_runs=1)
    futures += [job.submit() for _ in range(200)]
    states = [future.result().state for future in futures]
    assert (states.count("error"), states.count("completed")) == (1, 399)
    assert (data == RAMP + runs + 399).all()


@only(NEW)
@unhealthy
def test_a_hung_step_is_named_only_if_the_driver_knows_it(rig):
    npu = rig.npu()
    kernel, data = npu.load(rig.design("one_shot")), npu.array(RAMP)
    result = npu.chain([(kernel, (data, data))] * 2, fail_on_error=False).run()
    assert result.state == "timeout"
    assert result.detail.startswith("step 1:") == (rig.device == "npu2")
    assert "step 0:" not in result.detail
