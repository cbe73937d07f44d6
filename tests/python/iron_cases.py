"""npud.iron, under `pytest --npud`. iron_test.py runs this for each stand-in."""

import json
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from types import SimpleNamespace

import aie
import npud
import numpy as np
import pytest
from aie.iron.device import NPU1, NPU2
from aie.utils import (
    DefaultNPURuntime,
    NPUKernel,
    get_current_device,
    set_current_device,
    tensor,
)
from aie.utils.hostruntime import tensor_class
from aie.utils.hostruntime.hostruntime import HostRuntimeError
from npud.iron import NpudRuntime, NpudTensor, _session

from tests.harness import DESIGNS, PATIENCE, wait_for
from tools.designs.containers import Kernel
from tools.designs.generate import Design, write
from tools.designs.streams import elementwise

WORDS = np.arange(1024, dtype=np.int32)


def kernel(name, insts="insts.bin", **options):
    folder = DESIGNS / name / "npu2"
    return NPUKernel(folder / "final.xclbin", insts and folder / insts, **options)


def status():
    return json.loads(subprocess.check_output(["npuctl", "status", "--json"]))


@pytest.fixture
def runtime():
    yield DefaultNPURuntime
    DefaultNPURuntime.cleanup()
    assert status()["contexts"] == []


@pytest.fixture
def pair():
    return [tensor(WORDS), tensor((1024,), dtype=np.int32)]


def test_it_is_the_default_and_needs_no_pyxrt(runtime, pair):
    assert npud.iron.install() is runtime and type(pair[0]) is NpudTensor
    assert type(get_current_device()) is NPU2
    pair[0].to("cpu")
    _, result = kernel("add_3")(*pair, lambda: "the JIT passes its functions too")
    assert result.is_success() and result.ret == 4 and pair[0].device == "npu"
    assert np.array_equal(pair[1].numpy(), WORDS + 3)
    assert result.npu_time == result.result.npu_ns > 0
    assert "pyxrt" not in sys.modules


@pytest.mark.parametrize("form", ["insts.bin", "insts.elf", "full"])
def test_every_form_of_design(runtime, form):
    if form == "full" and not aie.NEWEST:
        pytest.skip("NPUKernel had no elf_path")
    elf = NPUKernel(elf_path=str(DESIGNS / "full_elf/npu2/design.elf"))
    a, total = tensor(np.ones(16384, np.float32)), tensor((16384,), np.float32)
    (elf if form == "full" else kernel("vector_add", form))(a, a, total)
    assert (total.numpy() == 2).all()


newest = pytest.mark.skipif(not aie.NEWEST, reason="mlir-aie gained it later")
SCRATCHPAD = DESIGNS / "full_elf_scratchpad/npu2"


@newest
def test_parameters_reach_each_call_and_last(runtime):
    cache, out = tensor(np.arange(2048, dtype=np.int32)), tensor((1024,), np.int32)
    decode = NPUKernel(elf_path=SCRATCHPAD / "design.elf")
    with pytest.warns(UserWarning, match="none was set"):
        decode(cache, out)
    for token in (5, np.float32(6), np.int64(7)):
        decode(cache, out, parameters={"position": token})
        assert out.numpy()[0] == token + 1
    kernel("copy")(cache, out, size="the JIT's own")
    runtime.cleanup()
    handle = runtime.load(decode)
    runtime.run(handle, [cache, out], parameters={"scale": 2.0})
    assert out.numpy()[0] == 8
    runtime.run(handle, [cache, out], parameters={"position": 9})
    runtime.run_chain([(handle, [cache, out])])
    assert out.numpy()[0] == 10


@newest
def test_the_init_entry_runs_even_after_others_have(runtime, pair):
    decode = NPUKernel(
        elf_path=SCRATCHPAD / "design.elf",
        kernel_name="main:resume",
        init_kernel_name="main:init",
    )
    for _ in range(2):
        decode(*pair, parameters={"position": 0})
        assert np.array_equal(pair[1].numpy(), WORDS + 1)
        kernel("add_3")(*pair)


@newest
def test_a_region_is_part_of_its_tensor(runtime):
    whole = tensor(np.arange(4096, dtype=np.int32))
    view = whole.subview(4096, (3072,))
    regions = [tensor_class.TensorRegion(view, at, 4096) for at in (4100, 12288)]
    kernel("add_3")(*regions)
    assert np.array_equal(whole.numpy()[3072:], WORDS + 1025 + 3)
    with pytest.raises(HostRuntimeError, match="not within its tensor"):
        kernel("add_3")(regions[0], tensor_class.TensorRegion(whole, 12292, 4096))


@newest
def test_what_would_be_ignored_is_refused_by_name(runtime, pair):
    handle = runtime.load(kernel("copy"))
    elsewhere = NPUKernel(elf_path=SCRATCHPAD / "design.elf", params_path="/none.txt")
    for call, cause in [
        (lambda: runtime.run(handle, pair, repeats=2), "keyword repeats"),
        (lambda: kernel("copy", from_the_future=1)(*pair), "from_the_future"),
        (lambda: kernel("copy")(*pair, parameters={"n": 1}), "no ScratchpadParameter"),
        (lambda: runtime.load(elsewhere, parameters={"n": 1}), "give it to run"),
        (lambda: kernel("copy")(*pair, only_if_loaded=True), "only_if_loaded would"),
        (lambda: elsewhere(*pair, position=7), "keyword position would be ignored"),
        (lambda: elsewhere(*pair, parameters={"position": 1}), "/none.txt"),
    ]:
        with pytest.raises(HostRuntimeError, match=cause):
            call()


def test_instructions_for_each_call(runtime, pair):
    handle = runtime.load(kernel("copy", insts=None))
    assert handle.needs_dispatch_insts
    assert not runtime.load(kernel("copy")).needs_dispatch_insts
    with pytest.raises(HostRuntimeError, match="dispatch_insts"):
        runtime.run(handle, pair)
    transposed = WORDS.reshape(16, 64).T.ravel()
    for name, expected in [("transpose", transposed), ("copy", WORDS)] * 2:
        words = np.fromfile(DESIGNS / name / "npu2/insts.bin", np.uint32)
        runtime.run(handle, pair, dispatch_insts=words)
        assert np.array_equal(pair[1].numpy(), expected)


def test_a_trace_is_one_more_buffer(runtime, pair):
    trace = SimpleNamespace(trace_size=4096)
    _, result = kernel("copy", trace_config=trace)(pair[0])
    assert trace.captured == WORDS.tobytes() and result.trace_config is trace


def test_a_repeated_load_does_not_ask_npud(runtime, monkeypatch):
    handle = runtime.load(kernel("copy"))
    monkeypatch.setattr(_session, "_client", "unusable")
    assert runtime.load(kernel("copy")) is handle


@pytest.mark.parametrize("clock_stands_still", [False, True])
def test_a_rewritten_file_is_noticed(
    runtime, pair, tmp_path, monkeypatch, clock_stands_still
):
    path = tmp_path / "final.xclbin"
    shutil.copyfile(DESIGNS / "add_1/npu2/final.xclbin", path)
    first, stat = path.stat(), os.stat
    if clock_stands_still:
        monkeypatch.setattr(time, "time_ns", lambda: first.st_ctime_ns)
        monkeypatch.setattr(
            os, "stat", lambda p, **k: first if p == str(path) else stat(p, **k)
        )
    else:
        monkeypatch.setattr(time, "time_ns", lambda: first.st_ctime_ns + 10**10)
    described = NPUKernel(path, DESIGNS / "add_1/npu2/insts.bin")
    handle, _ = described(*pair)
    path.write_bytes(path.read_bytes())
    assert runtime.load(described) is handle

    shutil.copyfile(DESIGNS / "add_2/npu2/final.xclbin", path)
    before = stat(path).st_ctime_ns

    def restore_mtime():
        os.utime(path, ns=(first.st_atime_ns, first.st_mtime_ns))
        return stat(path).st_ctime_ns != before

    wait_for(restore_mtime, "the clock")
    described(*pair)
    assert np.array_equal(pair[1].numpy(), WORDS + 2)
    path.unlink()
    with pytest.raises(HostRuntimeError, match="final.xclbin' does not exist"):
        described(*pair)


def test_subviews_nest_and_share_memory(runtime):
    arena = tensor((4, 1024), dtype=np.int32)
    half = arena.subview(8192, (8192,), np.uint8)
    source, out = half.subview(0, (1024,), np.int32), half.subview(4096, (4096,))
    source.data[:] = WORDS
    kernel("add_1")(source, out)
    assert np.array_equal(arena.numpy(), [0 * WORDS, 0 * WORDS, WORDS, WORDS + 1])
    for offset in (4, 8192):
        with pytest.raises(ValueError):
            half.subview(offset, (64,))


def test_a_large_tensor_is_flushed_only_after_the_host_could_have_written(
    runtime, tmp_path
):
    write(Design([Kernel("copy")], elementwise(1, 1 << 20)), "npu2", tmp_path)
    copy = NPUKernel(tmp_path / "final.xclbin", tmp_path / "insts.bin")
    source, out = (tensor((1 << 18,), dtype=np.int32) for _ in range(2))
    kept, view = source.data, source.subview(0, (16,))

    def seen():
        copy(source, out)
        return out.numpy()[0]

    kept[0] = 1
    assert seen() == 1
    kept[0] = 2
    assert seen() == 1  # Nothing told it, as with XRT.
    source.to("cpu")
    kept[0] = 3
    assert seen() == 3
    view.data[0] = 4
    assert seen() == 4


def test_a_chain_crosses_designs_in_order(runtime, pair):
    one, two = (
        runtime.load(kernel("two_kernels", kernel_name=name))
        for name in ("ADD_ONE", "ADD_TWO")
    )
    ten, back = runtime.load(kernel("add_10")), pair[::-1]
    runs = [(one, pair), (two, back)] * 130 + [(ten, pair), (one, back)]
    result = runtime.run_chain(runs)
    assert result.is_success() and result.npu_time > result.result.npu_ns
    assert np.array_equal(pair[0].numpy(), WORDS + 401)
    assert runtime.run_chain([]).is_success()
    with pytest.raises(HostRuntimeError, match="ndarray"):
        runtime.run_chain([(ten, back), (one, [WORDS, WORDS])])
    assert np.array_equal(pair[0].numpy(), WORDS + 401)


def test_fail_on_error(runtime, pair):
    hang, add = runtime.load(kernel("hang")), runtime.load(kernel("add_1"))
    with pytest.raises(HostRuntimeError, match="(?i)timeout") as caught:
        runtime.run(hang, pair)
    assert isinstance(caught.value.__cause__, npud.RunFailed)
    result = runtime.run(hang, pair, fail_on_error=False)
    assert not result.is_success() and result.ret.name == "ERT_CMD_STATE_TIMEOUT"
    result = runtime.run_chain([(hang, pair), (add, pair[::-1])], fail_on_error=False)
    assert not result.is_success() and np.array_equal(pair[0].numpy(), WORDS)


@pytest.mark.parametrize("how", ["cleanup", "evict_context", "npud"])
def test_only_if_loaded_after_an_eviction(runtime, pair, how):
    total = kernel("accumulator")
    handle = runtime.load(total)
    for _ in range(2):
        runtime.run(handle, pair, only_if_loaded=True)
    runtime.evict_context("no such file")
    runtime.run(handle, pair, only_if_loaded=True)
    assert np.array_equal(pair[1].numpy(), 3 * WORDS)
    if how == "cleanup":
        runtime.cleanup()
    elif how == "evict_context":
        runtime.evict_context(os.path.relpath(total.xclbin_path))
    else:
        subprocess.run(["npuctl", "exec", "--exclusive", "--", "true"], check=True)
    with pytest.raises(HostRuntimeError, match="Kernel not loaded"):
        runtime.run(handle, pair, only_if_loaded=True)
    runtime.run(runtime.load(total), pair, only_if_loaded=True)
    assert np.array_equal(pair[1].numpy(), WORDS)
    assert runtime.run(handle, pair).is_success()


@pytest.mark.parametrize("size", [0, 2])
def test_the_cache_size_caps_contexts(runtime, pair, monkeypatch, size):
    monkeypatch.setenv("XRT_CONTEXT_CACHE_SIZE", str(size))
    capped, uses = NpudRuntime(), []
    for n in (1, 2, 1, 3, 1, 2):
        uses.append(capped.load_and_run(kernel(f"add_{n}"), pair)[1].result.context)
        assert len(status()["contexts"]) <= size
    assert [n for n, use in enumerate(uses) if use == "reused"] == [2, 4][:size]
    capped.cleanup()


@pytest.mark.parametrize("text", ["two", "-1", "2.5"])
def test_a_bad_cache_size_is_refused(monkeypatch, text):
    monkeypatch.setenv("XRT_CONTEXT_CACHE_SIZE", text)
    with pytest.raises(HostRuntimeError, match="XRT_CONTEXT_CACHE_SIZE"):
        NpudRuntime()


def test_bad_input_is_a_host_runtime_error(runtime, pair, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "empty").touch()
    (tmp_path / "junk").write_bytes(b"junk")
    for words, call in {
        "device_index=1": lambda: kernel("copy", device_index=1)(*pair),
        "MLIR_AIE": lambda: kernel("copy", kernel_name="other")(*pair),
        "insts '.*none' does not exist": lambda: kernel("copy", "none")(*pair),
        "pipe' is not a file": lambda: NPUKernel(tmp_path / "pipe")(*pair),
        "empty' has 0 bytes": lambda: NPUKernel(tmp_path / "empty")(*pair),
        "cannot load '.*junk'": lambda: NPUKernel(tmp_path / "junk")(*pair),
        "no xclbin_path": lambda: NPUKernel()(*pair),
        "argument 1 has the type ndarray": lambda: kernel("copy")(pair[0], WORDS),
        "5": lambda: kernel("copy")(*pair * 3),
        "the handle has the type NPUKernel": lambda: runtime.run(kernel("copy"), pair),
        "npuctl exec": pair[0].buffer_object,
    }.items():
        with pytest.raises(HostRuntimeError, match=words):
            call()


def test_another_generation_is_refused_every_time(runtime, pair):
    try:
        for _ in range(2):
            set_current_device(NPU2())
            kernel("copy")(*pair)
            set_current_device(NPU1())
            for _ in range(2):
                with pytest.raises(RuntimeError, match="chosen device"):
                    kernel("copy")(*pair)
    finally:
        set_current_device(None)


def test_a_child_forked_during_another_threads_run_does_not_hang(runtime, pair):
    handle, _ = kernel("copy")(*pair)
    holder = threading.Thread(target=_session.lock.acquire)
    holder.start()
    holder.join()
    if os.fork() == 0:
        signal.alarm(PATIENCE)
        try:
            runtime.run(handle, pair)
        except HostRuntimeError as error:
            runtime.cleanup()
            os._exit(0 if "forked" in str(error) else 1)
        finally:
            os._exit(1)
    _session.lock = threading.RLock()
    assert os.wait()[1] == 0
