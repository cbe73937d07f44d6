"""from_python.py WAY [XCLBIN INSTS]...: calls of the test designs add_1, add_2, ...

It speaks the protocol of session.h, with the commands `time` and `decode` of
workload.h. Each way imports only what it measures.
"""

import json
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

WORDS = 1024
LAYERS = 16
# What must outlive the function that made it. A run does not keep its buffers.
KEPT: list[object] = []


class Call(NamedTuple):
    source: Any
    result: Any
    run: Callable[[], Any]


# Makes calls of one design, each on buffers of its own.
Design = Callable[[], Call]
Loader = Callable[[str, str], Design]


def through_pyxrt(reuse: bool) -> Loader:
    import pyxrt

    device = pyxrt.device(0)
    to_device = pyxrt.xclBOSyncDirection.XCL_BO_SYNC_BO_TO_DEVICE
    from_device = pyxrt.xclBOSyncDirection.XCL_BO_SYNC_BO_FROM_DEVICE
    completed = pyxrt.ert_cmd_state.ERT_CMD_STATE_COMPLETED

    def load(design: str, instructions: str) -> Design:
        xclbin = pyxrt.xclbin(design)
        device.register_xclbin(xclbin)
        kernel = pyxrt.kernel(pyxrt.hw_context(device, xclbin.get_uuid()), "MLIR_AIE")
        stream = Path(instructions).read_bytes()
        code = pyxrt.bo(device, len(stream), pyxrt.bo.cacheable, kernel.group_id(1))
        code.write(stream, 0)
        code.sync(to_device)
        KEPT.extend([device, kernel, code])
        return partial(make_call, kernel, (3, code, len(stream) // 4))

    def make_call(kernel: Any, program: tuple[Any, ...]) -> Call:
        a, b = (pyxrt.bo(device, 4 * WORDS, pyxrt.bo.host_only, 0) for _ in range(2))
        arguments = (*program, a, b)
        run = kernel(*arguments)
        run.wait()

        def reused_run() -> None:
            a.sync(to_device)
            b.sync(to_device)
            run.start()
            if run.wait() != completed:
                sys.exit("a run failed")
            a.sync(from_device)
            b.sync(from_device)

        def usual_call() -> None:
            a.sync(to_device)
            if kernel(*arguments).wait() != completed:
                sys.exit("a run failed")
            b.sync(from_device)

        source, result = (np.frombuffer(bo.map(), np.int32) for bo in (a, b))
        return Call(source, result, reused_run if reuse else usual_call)

    return load


def through_npud() -> Loader:
    import npud

    KEPT.append(client := npud.connect())

    def make_call(kernel: npud.Kernel) -> Call:
        a, b = (client.zeros(WORDS, np.int32) for _ in range(2))
        return Call(a, b, lambda: kernel(a, b))

    return lambda design, insts: partial(make_call, client.load(design, insts))


def through_iron() -> Loader:
    import npud.iron

    npud.iron.install()
    import aie.utils

    def make_call(kernel: Any) -> Call:
        a, b = (aie.utils.tensor((WORDS,), dtype=np.int32) for _ in range(2))

        class Input:
            """Marks what it writes, so that the call has to flush it."""

            def __setitem__(self, where: slice, words: Any) -> None:
                a.to("cpu")
                a.data[where] = words

        return Call(Input(), b.data, lambda: kernel(a, b))

    return lambda design, insts: partial(make_call, aie.utils.NPUKernel(design, insts))


def measure(
    calls: list[tuple[int, Call]], count: int, work_us: int = 0, pause_us: int = 0
) -> None:
    """Times `count` rounds of `calls`, each of which comes with its addend."""
    starts, durations, fast_runs = [], [], 0
    runs = [call.run for _, call in calls]
    for number in range(count):
        words = np.arange(number, number + WORDS, dtype=np.int32)
        for _, call in calls:
            call.source[:] = words
        if pause_us:
            time.sleep(pause_us / 1e6)
        outcomes = []
        start = time.monotonic_ns()
        for run in runs:
            outcomes.append(run())
            if work_us:
                end = time.monotonic_ns() + 1000 * work_us
                while time.monotonic_ns() < end:
                    pass
        durations.append(time.monotonic_ns() - start)
        starts.append(start)
        for (addend, call), outcome in zip(calls, outcomes, strict=True):
            if isinstance(outcome, tuple):  # An NPUKernel's handle and result.
                outcome = outcome[1].result
            fast_runs += getattr(outcome, "fast_path", False)
            if not np.array_equal(call.result, words + addend):
                sys.exit("wrong output")
    fields = {"starts_ns": starts, "durations_ns": durations, "fast_runs": fast_runs}
    print(json.dumps({**fields, "digest": 0}), flush=True)


def main(way: str, *files: str) -> None:
    if way.startswith("pyxrt"):
        load = through_pyxrt(reuse=way == "pyxrt-reused")
    else:
        load = through_iron() if way == "iron" else through_npud()
    designs = list(map(load, files[::2], files[1::2]))
    token = [(n, make()) for _ in range(LAYERS) for n, make in enumerate(designs, 1)]
    measure([], 0)
    for line in sys.stdin:
        verb, *numbers = line.split()
        measure(token if verb == "decode" else token[:1], *map(int, numbers))


if __name__ == "__main__":
    main(*sys.argv[1:])
