"""A scratchpad's values reach each run, as they do through pyxrt."""

import npud
import numpy as np
import pytest

from tests.driver.product import NEW, Rig, only
from tests.harness import wait_for_fast_path

pytestmark = [pytest.mark.everywhere, only(NEW, "npu2")]
TOKENS = 12
CACHE = np.arange(2048, dtype=np.int32)
# Prints each token's output. The second kernel's depends on both words.
THROUGH_PYXRT = f"""
import sys, numpy as np, pyxrt
TO, FROM = (getattr(pyxrt.xclBOSyncDirection, "XCL_BO_SYNC_BO_" + way + "_DEVICE")
            for way in ("TO", "FROM"))
device = pyxrt.device(0)
context = pyxrt.hw_context(device, pyxrt.elf(sys.argv[1]))
cache, out = pyxrt.ext.bo(device, 8192), pyxrt.ext.bo(device, 4096)
cache.write(np.arange(2048, dtype=np.int32), 0)
cache.sync(TO)
runs = [pyxrt.run(pyxrt.ext.kernel(context, name + ":sequence"))
        for name in ("main", "opaque")]
for run in runs:
    run.set_arg(0, cache)
    run.set_arg(1, out)
    words = run.get_ctrl_scratchpad_bo()
    for token in range({TOKENS}):
        words.write(np.array([token // 2, token % 2 * 0x3F80 << 2], np.uint32), 0)
        words.sync(TO)
        run.start()
        run.wait2()
        out.sync(FROM)
        print(bytes(out.map()).hex())
"""


@pytest.fixture
def rig(start):
    return start(Rig, "--batching", "true")


@pytest.fixture
def folder(rig):
    return rig.design("full_elf_scratchpad")


def test_a_decode_loop_gives_the_bytes_of_pyxrt(rig, folder):
    reference = ["python3", "-c", THROUGH_PYXRT, folder / "design.elf"]
    expected = rig.run("npuctl", "exec", "--", *reference).stdout.split()
    assert len(set(expected[TOKENS:])) == TOKENS
    npu, names = rig.npu(), npud.Parameters(folder / "params.txt")
    cache, out = npu.array(CACHE), npu.zeros(1024, np.int32)
    words = npu.zeros(2, np.uint32)
    for name, outputs in (("main", expected[:TOKENS]), ("opaque", expected[TOKENS:])):
        job = npu.load(folder, name=name).bind(cache, out, npud.scratchpad(words))

        def decode(job=job, outputs=outputs):
            fast = 0
            for token, output in enumerate(outputs):
                names.write(words, {"position": token // 2, "scale": token % 2})
                fast += job.run().fast_path
                assert out.tobytes().hex() == output
            return fast > 2

        wait_for_fast_path(decode)


def test_pipelined_jobs_each_keep_their_own_values(rig, folder):
    npu = rig.npu()
    kernel, cache = npu.load(folder), npu.array(CACHE)
    outs, words = npu.zeros((4, 1024), np.int32), npu.zeros((4, 2), np.uint32)
    jobs = [kernel.bind(cache, outs[n], npud.scratchpad(words[n])) for n in range(4)]
    words[:, 0] = range(4)

    def burst():
        words[:, 0] = (words[:, 0] + 5) % 1000
        results = [future.result() for future in [job.submit() for job in jobs * 3]]
        assert (outs[:, 0] == words[:, 0] + 1).all()
        return results[-1].fast_path

    wait_for_fast_path(burst)


def test_a_step_sees_values_that_the_one_before_wrote(rig, folder):
    npu = rig.npu()
    first, then = (npu.load(folder, name=f"main:{n}") for n in ("sequence", "resume"))
    cache, middle, out = (npu.array(CACHE) for _ in range(3))
    start = npu.zeros(2, np.uint32)
    steps = [
        (first, (cache, middle, npud.scratchpad(start))),
        (then, (npud.scratchpad(middle[:2]), cache, out)),
    ]
    chain, apart = npu.chain(steps), [kernel.bind(*given) for kernel, given in steps]

    def round_of(jobs):
        start[0] = (start[0] + 7) % 1000
        results = [future.result() for future in [job.submit() for job in jobs]]
        assert out[0] == start[0] + 2
        return results[-1].fast_path

    for jobs in ([chain], apart):
        wait_for_fast_path(lambda j=jobs: round_of(j) and round_of(j))
    round_of([npu.chain(steps, fresh_context=True)])


def test_unset_values_are_zero_and_earn_a_warning(rig, folder):
    npu = rig.npu()
    kernel, cache, out = npu.load(folder), npu.array(CACHE), npu.zeros(1024, np.int32)
    assert kernel.scratchpad_bytes == 8
    words = npu.array([9, 0], np.uint32)
    assert not kernel(cache, out, npud.scratchpad(words)).warnings and out[0] == 10
    assert "the job set none" in kernel(cache, out).warnings[0] and out[0] == 1


def test_a_scratchpad_that_would_be_dropped_is_refused(rig, folder):
    npu = rig.npu()
    kernel, data = npu.load(folder), npu.array(CACHE)
    two, three = npud.scratchpad(data[:2]), npud.scratchpad(data[:3])
    for call, cause in [
        (lambda: kernel(data, data, three), "has 8 bytes, but 12 were given"),
        (lambda: kernel(data, data[:16], two), "buffer 1 .* is too small"),
        (lambda: kernel(data, data, two, two), "given twice"),
        (lambda: npu.load(rig.design("copy"))(data, data, two), "has no scratchpad"),
    ]:
        with pytest.raises(npud.InvalidArgument, match=cause):
            call()
