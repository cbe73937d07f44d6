"""NumPy client of npud, the daemon that shares an AMD XDNA NPU.

    with npud.connect() as npu:
        add = npu.load("final.xclbin", "insts.bin")
        a = npu.array(np.arange(16384, dtype=np.float32))
        total = npu.zeros(16384, np.float32)
        add(a, a, total)

`npud.iron` puts mlir-aie's programs on npud.
"""

from ._arguments import Argument, scratchpad, unchanged
from ._client import Client, Device, connect
from ._errors import (
    Cancelled,
    ContextEvicted,
    ContextLost,
    DeviceSick,
    Error,
    InvalidArgument,
    LibraryNotFound,
    LimitReached,
    NotFound,
    PermissionDenied,
    QueueTimeout,
    RunFailed,
    Unavailable,
    Unsupported,
)
from ._job import Future, Job, RunOptions
from ._kernel import BufferUse, Kernel, KernelOptions
from ._parameters import Parameters
from ._result import Result

__version__ = "0.2.0"

__all__ = [
    "Argument",
    "BufferUse",
    "Cancelled",
    "Client",
    "ContextEvicted",
    "ContextLost",
    "Device",
    "DeviceSick",
    "Error",
    "Future",
    "InvalidArgument",
    "Job",
    "Kernel",
    "KernelOptions",
    "LibraryNotFound",
    "LimitReached",
    "NotFound",
    "Parameters",
    "PermissionDenied",
    "QueueTimeout",
    "Result",
    "RunFailed",
    "RunOptions",
    "Unavailable",
    "Unsupported",
    "connect",
    "scratchpad",
    "unchanged",
]
