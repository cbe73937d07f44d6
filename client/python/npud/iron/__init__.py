"""npud as a host runtime for mlir-aie (IRON), in place of its XRT one.

Call `install()`, or leave the program as it is and run it with
`python -m npud.iron script.py` or `pytest --npud`.

mlir-aie is imported only when one of this module's names is used.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ._handle import NpudKernelHandle
    from ._result import NpudKernelResult
    from ._runtime import NpudRuntime
    from ._tensor import NpudTensor

__all__ = [
    "NpudKernelHandle",
    "NpudKernelResult",
    "NpudRuntime",
    "NpudTensor",
    "install",
]

_MODULES = {
    "NpudKernelHandle": "._handle",
    "NpudKernelResult": "._result",
    "NpudRuntime": "._runtime",
    "NpudTensor": "._tensor",
}


def install() -> "NpudRuntime":
    """Makes npud mlir-aie's default runtime and tensor class, and returns it.

    Call it before anything imports `DefaultNPURuntime` by name or makes a
    tensor. It does not connect, and calling it again changes nothing.
    """
    from ._aie import utils
    from ._runtime import NpudRuntime
    from ._tensor import NpudTensor

    # mlir-aie has no setter, and get_current_device() reads the private name.
    if not isinstance(vars(utils).get("_DefaultNPURuntime"), NpudRuntime):
        utils._DefaultNPURuntime = NpudRuntime()
    runtime: NpudRuntime = utils._DefaultNPURuntime
    if "DefaultNPURuntime" in vars(utils):
        utils.DefaultNPURuntime = runtime
    utils.set_tensor_class(NpudTensor)
    return runtime


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(_MODULES[name], __name__), name)
