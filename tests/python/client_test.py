"""The NumPy client: arrays, kernels, jobs and their errors."""

import gc
import os
import pickle
import sys
import types
from concurrent.futures import ThreadPoolExecutor

import npud
import numpy as np
import pytest

from tests.harness import DESIGNS, Machine

WORDS = np.arange(1024, dtype=np.int32)


@pytest.fixture(scope="module")
def machine():
    # Memory is not coherent, so a missing flush shows.
    with Machine(create_ms=0, coherent=0, watchdog_ms=300) as machine:
        yield machine.start_npud()


@pytest.fixture
def npu(machine):
    with npud.connect(machine.socket) as client:
        yield client


@pytest.fixture
def pair(npu):
    return npu.array(WORDS), npu.zeros(1024, np.int32)


def is_mapped(address):
    with open("/proc/self/maps") as maps:
        return any(
            line.startswith(f"{address:x}-") and "memfd" in line for line in maps
        )


@pytest.mark.parametrize(
    "files",
    [
        ["vector_add"],
        ["vector_add/npu2/final.xclbin", "vector_add/npu2/insts.bin"],
        ["vector_add/npu2/final.xclbin", "vector_add/npu2/insts.elf"],
        ["full_elf/npu2/design.elf"],
    ],
)
def test_vector_add(npu, files):
    add = npu.load(*(DESIGNS / name for name in files))
    a = npu.array(np.arange(128 * 128).reshape(128, 128), np.float32)
    total = npu.zeros((128, 128), np.float32)
    result = add(a, a, total)
    assert type(total) is np.ndarray and np.array_equal(total, 2 * a)
    assert (result.ok, result.state, result.context) == (True, "completed", "created")
    assert result.simulated and result.npu_ns > 0 and result.detail == ""


def test_the_device_and_the_kernel_describe_themselves(npu):
    device = npu.device()
    assert (device.generation, device.state, device.contexts) == ("npu2", "ready", 16)
    kernel = npu.load(DESIGNS / "two_kernels", name="ADD_TWO")
    assert (kernel.name, kernel.buffer_count) == ("ADD_TWO", 5)
    assert kernel.buffers == {0: ("read", 4096), 1: ("write", 4096)}


def test_repeats_see_new_contents_and_reach_the_fast_path(npu, pair):
    add, (source, out) = npu.load(DESIGNS / "add_1"), pair
    for n in range(100_000):
        source[:] = n
        result = add(source, out)
        assert (out == n + 1).all()
        if result.fast_path and n > 50:
            return
    pytest.fail("no run took the fast path")


def test_views_are_passed_with_their_offsets(npu):
    add = npu.load(DESIGNS / "add_1")
    arena = npu.zeros((9, 1024), np.int32)
    # Each view is new, and is likely to get the id of the one before.
    for row in range(8):
        add(arena[row], arena[row + 1].view(np.uint8).reshape(64, 64))
    assert (arena == np.arange(9)[:, None]).all()


def test_a_gap_skips_a_buffer(npu, pair):
    npu.load(DESIGNS / "dpu_1x4")(pair[0], None, pair[1])
    assert np.array_equal(pair[1], WORDS)


def test_only_the_dirty_ranges_are_flushed(npu, pair):
    copy, (source, out) = npu.load(DESIGNS / "copy"), pair
    copy(source, out)
    source[:] = -1
    copy(npud.unchanged(source, "read"), out)
    assert np.array_equal(out, WORDS)
    copy(npud.Argument(source, "read", dirty=[(64, 128)]), out)
    assert list(np.flatnonzero(out == -1)) == list(range(16, 48))


def test_a_chain_runs_in_order(npu, pair):
    one = npu.load(DESIGNS / "two_kernels", name="ADD_ONE")
    two = npu.load(DESIGNS / "two_kernels", name="ADD_TWO")
    a, b = pair
    job = npu.chain([(one, (a, b)), (two, (b, a))])
    job.run()
    job.submit().result()
    assert np.array_equal(a, WORDS + 6)
    npu.chain([(one, (a, b)), (npu.load(DESIGNS / "copy"), (b, a))]).run()
    assert np.array_equal(a, WORDS + 7)


def test_other_instructions_share_the_context(npu, pair):
    copy = npu.load_bytes(
        *(
            (DESIGNS / "copy/npu2" / n).read_bytes()
            for n in ("final.xclbin", "insts.bin")
        )
    )
    copy(*pair)
    words = np.fromfile(DESIGNS / "transpose/npu2/insts.bin", np.uint32)
    assert copy.with_instructions(words)(*pair).context == "reused"
    assert np.array_equal(pair[1], WORDS.reshape(16, 64).T.ravel())
    with pytest.raises(npud.InvalidArgument, match="int64"):
        copy.with_instructions(words.astype(np.int64))


def test_state_lasts_until_an_eviction(npu, pair):
    with npu.load(DESIGNS / "accumulator", pinned=True) as total:
        total(*pair)
        total(*pair)
        assert np.array_equal(pair[1], 2 * WORDS)
        assert total.evict() and not total.evict()
        total(*pair)
        assert np.array_equal(pair[1], WORDS)
    with pytest.raises(npud.InvalidArgument, match="closed"):
        total(*pair)


def test_options_are_part_of_a_cached_call(npu, pair):
    copy = npu.load(DESIGNS / "copy")
    copy(*pair)
    assert copy(*pair, fresh_context=True).context != "reused"
    copy.evict()
    with pytest.raises(npud.ContextEvicted):
        copy(*pair, only_if_loaded=True)
    assert copy(*pair).context == "reloaded"


def test_a_failed_run_raises_or_is_returned(npu, pair):
    hang = npu.load(DESIGNS / "hang")
    with pytest.raises(npud.RunFailed, match="(?i)timeout"):
        hang(*pair)
    result = hang(*pair, fail_on_error=False)
    npu.load(DESIGNS / "copy")(*pair)
    assert not result.ok and result.state == "timeout" and result.detail


def test_threads_share_a_client(npu):
    def work(n):
        add, array = npu.load(DESIGNS / f"add_{n}"), npu.zeros((2, 1024), np.int32)
        for _ in range(10):
            add(array[0], array[1])
            add(array[1], array[0])
        return set(array[0])

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, range(4))) == [{20 * n} for n in range(4)]


def test_bfloat16_is_that_of_ml_dtypes(npu, monkeypatch):
    monkeypatch.setitem(sys.modules, "ml_dtypes", None)
    with pytest.raises(npud.Unsupported, match="ml_dtypes"):
        npu.zeros(4, "bfloat16")
    # Like the real one, this type cannot pass through the buffer protocol.
    fake = types.SimpleNamespace(bfloat16=np.dtype("m8[s]"))
    monkeypatch.setitem(sys.modules, "ml_dtypes", fake)
    source, out = npu.array(np.arange(512), "bfloat16"), npu.zeros(512, "bfloat16")
    npu.load(DESIGNS / "copy")(source, out)
    assert out.dtype == fake.bfloat16 and out[511] == 511


def test_an_array_outlives_its_client_and_is_freed_with_its_last_view(machine):
    with npud.connect(machine.socket) as npu:
        array = npu.array(WORDS)
        copy = npu.load(DESIGNS / "copy")
    address, view = array.ctypes.data, array[512:]
    with pytest.raises(npud.Unavailable, match="closed"):
        copy(array, array)
    del npu, copy, array
    gc.collect()
    view += 1
    assert view[0] == 513 and is_mapped(address)
    del view
    assert not is_mapped(address)


def test_a_cached_call_keeps_no_array_alive(machine):
    with npud.connect(machine.socket, fast_path=False) as npu:
        copy, array = npu.load(DESIGNS / "copy"), npu.zeros(1024, np.int32)
        address = array.ctypes.data
        job = copy.bind(array, array)
        del array
        assert is_mapped(address)
        del job
        assert not is_mapped(address)


def test_a_kernel_keeps_its_client(machine):
    npu = npud.connect(machine.socket)
    add, array = npu.load(DESIGNS / "add_1"), npu.zeros((2, 1024), np.int32)
    del npu
    gc.collect()
    assert add(*array).ok and (array[1] == 1).all()


@pytest.mark.parametrize("shape", [(), (0,), (3, 0), 1, (2, 3, 5), np.int64(7)])
def test_any_shape_can_be_allocated(npu, shape):
    assert np.array_equal(npu.zeros(shape, np.int8), np.zeros(shape))


def test_a_result_can_be_pickled(npu, pair):
    result = npu.load(DESIGNS / "copy")(*pair)
    restored = pickle.loads(pickle.dumps(result))
    for name, member in vars(npud.Result).items():
        if isinstance(member, property):
            assert getattr(restored, name) == getattr(result, name)


INVALID = npud.InvalidArgument
REFUSALS = [
    ("copy(np.zeros(1024, np.int32), b)", INVALID, "argument 0.*Client.array"),
    ("copy(a, b.copy())", INVALID, "argument 1.*shared memory"),
    ("copy(a[::-1], b)", INVALID, "strided"),
    ("copy(a.reshape(16, 64).T, b)", INVALID, "transposed"),
    ("copy(a[:0], b)", INVALID, "empty"),
    ("copy(a[:10], b)", INVALID, "buffer 0"),
    ("copy(a, b, a, a, a, a)", INVALID, "5"),
    ("copy([a, b])", TypeError, "argument 0 has the type list"),
    ("copy(np.ndarray(1024, 'i4', other.zeros(1024, 'i4')), b)", INVALID, "another"),
    ("copy(a, b, priority='high')", TypeError, "priority has the type str"),
    ("copy(a, b, run_timeout='5s')", TypeError, "run_timeout.*number of seconds"),
    ("npu.load_bytes('final.xclbin')", TypeError, "design.*the file's bytes"),
    ("npu.load('final.xclbin', WORDS)", TypeError, "instructions' path.*ndarray"),
    ("pickle.dumps(copy)", TypeError, "connect and load in each process"),
    ("copy(a, b, priority=2**32)", INVALID, "priority"),
    ("copy(a, b, queue_timeout=-1)", INVALID, "queue_timeout"),
    ("copy(a, b, run_timeout=float('nan'))", INVALID, "run_timeout"),
    ("copy(a, b, timeout=1)", TypeError, "no option 'timeout'.*queue_timeout"),
    ("copy(npud.Argument(a, dirty=[(-4, 4)]), b)", INVALID, "offset"),
    ("npud.Argument(a, 'in')", INVALID, "access"),
    ("npu.chain([])", INVALID, "at least one"),
    ("npu.zeros(-1, 'i4')", INVALID, "dimension"),
    ("npu.zeros(4, object)", INVALID, "object"),
    ("npu.zeros(2**50, 'i1')", npud.LimitReached, "limit|memory"),
    ("npu.zeros((2**32, 2**32), 'i1')", npud.LimitReached, "limit"),
    ("npu.load('/no/such.xclbin')", npud.NotFound, "such.xclbin"),
    ("npu.load(os.fsdecode(b'/no/\\xff'))", FileNotFoundError, r"\\xff"),
    ("npu.load('a\\0b')", INVALID, "NUL"),
    ("npu.load_bytes(b'junk')", INVALID, "xclbin"),
    ("npu.load(DESIGNS / 'copy', name='other')", npud.Error, "MLIR_AIE"),
    ("npu.load(DESIGNS / 'copy', opcode=-1)", INVALID, "opcode"),
    ("npu.load(DESIGNS / 'copy', count_unit='bits')", INVALID, "count_unit"),
    ("npud.connect('/no/such.sock')", npud.Unavailable, "such.sock"),
]


@pytest.mark.parametrize(("call", "error", "words"), REFUSALS)
def test_bad_input_is_refused_by_name(machine, npu, pair, call, error, words):
    copy = npu.load(DESIGNS / "copy")
    names = {"npu": npu, "copy": copy, "a": pair[0], "b": pair[1], "os": os}
    with npud.connect(machine.socket) as other, pytest.raises(error, match=words):
        eval(call, {**globals(), **names, "other": other})
    assert copy(*pair).ok
