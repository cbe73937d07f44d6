"""from_python.py WAY XCLBIN INSTS: warm calls of the test design add_1.

It speaks the protocol of session.h, with the one command `time N`. Each way
imports only what it measures.
"""

import json
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

WORDS = 1024
# What must outlive the function that made it. A run does not keep its buffers.
KEPT: list[object] = []

# The input, the output and the call.
Way = tuple[Any, Any, Callable[[], Any]]


def through_pyxrt(design: str, instructions: str, reuse: bool) -> Way:
    import pyxrt

    device = pyxrt.device(0)
    xclbin = pyxrt.xclbin(design)
    device.register_xclbin(xclbin)
    kernel = pyxrt.kernel(pyxrt.hw_context(device, xclbin.get_uuid()), "MLIR_AIE")
    to_device = pyxrt.xclBOSyncDirection.XCL_BO_SYNC_BO_TO_DEVICE
    from_device = pyxrt.xclBOSyncDirection.XCL_BO_SYNC_BO_FROM_DEVICE
    completed = pyxrt.ert_cmd_state.ERT_CMD_STATE_COMPLETED
    stream = Path(instructions).read_bytes()
    code = pyxrt.bo(device, len(stream), pyxrt.bo.cacheable, kernel.group_id(1))
    code.write(stream, 0)
    code.sync(to_device)
    a, b = (pyxrt.bo(device, 4 * WORDS, pyxrt.bo.host_only, 0) for _ in range(2))
    arguments = (3, code, len(stream) // 4, a, b)
    run = kernel(*arguments)
    run.wait()
    KEPT.extend([device, kernel, code])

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
    return source, result, reused_run if reuse else usual_call


def through_npud(design: str, instructions: str) -> Way:
    import npud

    KEPT.append(client := npud.connect())
    kernel = client.load(design, instructions)
    a, b = (client.zeros(WORDS, np.int32) for _ in range(2))
    return a, b, lambda: kernel(a, b)


def through_iron(design: str, instructions: str) -> Way:
    import npud.iron

    npud.iron.install()
    import aie.utils

    kernel = aie.utils.NPUKernel(design, instructions)
    a, b = (aie.utils.tensor((WORDS,), dtype=np.int32) for _ in range(2))

    class Input:
        """Marks what it writes, so that the call has to flush it."""

        def __setitem__(self, where: slice, words: Any) -> None:
            a.to("cpu")
            a.data[where] = words

    return Input(), b.data, lambda: kernel(a, b)


def measure(way: Way, count: int) -> None:
    source, result, call = way
    starts, durations, fast_runs = [], [], 0
    for run in range(count):
        words = np.arange(run, run + WORDS, dtype=np.int32)
        source[:] = words
        start = time.monotonic_ns()
        outcome = call()
        durations.append(time.monotonic_ns() - start)
        starts.append(start)
        if isinstance(outcome, tuple):  # An NPUKernel's handle and result.
            outcome = outcome[1].result
        fast_runs += getattr(outcome, "fast_path", False)
        if not np.array_equal(result, words + 1):
            sys.exit("wrong output")
    fields = {"starts_ns": starts, "durations_ns": durations, "fast_runs": fast_runs}
    print(json.dumps({**fields, "digest": 0}), flush=True)


def main(name: str, design: str, instructions: str) -> None:
    if name.startswith("pyxrt"):
        way = through_pyxrt(design, instructions, reuse=name == "pyxrt-reused")
    else:
        way = (through_iron if name == "iron" else through_npud)(design, instructions)
    measure(way, 0)
    for line in sys.stdin:
        measure(way, int(line.split()[1]))


if __name__ == "__main__":
    main(*sys.argv[1:])
