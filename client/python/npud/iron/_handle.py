"""A loaded NPUKernel."""

import os
from typing import Any

from .. import _convert
from .._errors import Error
from .._kernel import Kernel
from . import _session
from ._aie import HostRuntimeError, KernelHandle
from ._files import WatchedFile

_MOST_VARIANTS = 16


class NpudKernelHandle(KernelHandle):
    """Stays usable after its context is evicted, unless `only_if_loaded`."""

    def __init__(self, npu_kernel: Any, preflight: bool) -> None:
        name = npu_kernel.kernel_name
        if elf := getattr(npu_kernel, "elf_path", None):
            self.files = [WatchedFile(elf, "full ELF")]
            # NPUKernel's default is an xclbin's name, which no ELF has.
            name = None if name == "MLIR_AIE" else name
        elif npu_kernel.xclbin_path:
            self.files = [WatchedFile(npu_kernel.xclbin_path, "xclbin")]
            if npu_kernel.insts_path:
                self.files.append(WatchedFile(npu_kernel.insts_path, "insts"))
        else:
            raise HostRuntimeError("the NPUKernel has no xclbin_path and no elf_path")
        self._needs_instructions = not elf and len(self.files) == 1
        contents = [file.read() for file in self.files]
        try:
            self.kernel = _session.client().load_bytes(
                *contents, name=name, preflight=preflight
            )
        except Error as error:
            paths = " with ".join(repr(file.path) for file in self.files)
            raise HostRuntimeError(f"cannot load {paths}: {error}") from error
        self.name = self.kernel.name
        # Handles of one design share a context.
        self.design = self.files[0].digest
        self.design_path = os.path.realpath(self.files[0].path)
        self.evicted = False
        self._variants: dict[bytes, Kernel] = {}

    @property
    def needs_dispatch_insts(self) -> bool:
        return self._needs_instructions

    def kernel_for(self, dispatch_insts: Any) -> Kernel:
        if dispatch_insts is None:
            if self._needs_instructions:
                raise HostRuntimeError(
                    "this kernel has no instruction file, so each run needs "
                    "dispatch_insts; call the NPUKernel with its dispatch-time values"
                )
            return self.kernel
        # Kept, because only a repeated job takes the fast path.
        words = _convert.contents(dispatch_insts, "dispatch_insts")
        if words not in self._variants:
            if len(self._variants) >= _MOST_VARIANTS:
                self._variants.clear()
            self._variants[words] = self.kernel.with_instructions(words)
        return self._variants[words]
