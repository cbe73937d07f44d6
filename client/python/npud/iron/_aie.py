"""What npud takes from mlir-aie, whichever version is installed."""

import inspect
from typing import Any

try:
    import aie.utils as utils
    from aie.utils import hostruntime
    from aie.utils.hostruntime import tensor_class
    from aie.utils.hostruntime.hostruntime import (
        HostRuntime,
        HostRuntimeError,
        KernelHandle,
        KernelResult,
    )
except ImportError as error:
    raise ImportError(
        f"npud.iron needs mlir-aie, of March 2026 or later, and cannot import it "
        f"({error}); run this in the environment where mlir-aie is installed"
    ) from error

Tensor: Any = getattr(tensor_class, "NpuTensor", None) or tensor_class.Tensor

# Before it had regions, no argument is one.
TensorRegion: Any = getattr(tensor_class, "TensorRegion", ())

# What an NPUKernel can be made with, and the defaults.
KERNEL_OPTIONS = {
    name: parameter.default
    for name, parameter in inspect.signature(utils.NPUKernel).parameters.items()
}

try:
    from aie.utils.hostruntime.buffer import Storage
except ImportError:  # Before tensors had views.
    Storage = None


def make_device(generation: str) -> Any:
    """A new Device each time, as upstream: compiling a program changes it."""
    from aie.iron import device

    if hasattr(device, "from_name"):
        return device.from_name(generation, n_cols=None)
    return getattr(device, generation.upper())()


__all__ = [
    "KERNEL_OPTIONS",
    "HostRuntime",
    "HostRuntimeError",
    "KernelHandle",
    "KernelResult",
    "Storage",
    "Tensor",
    "TensorRegion",
    "hostruntime",
    "make_device",
    "utils",
]
