"""A loaded NPUKernel."""

import os
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np

from .. import _convert
from .._arguments import Argument, scratchpad
from .._errors import Error
from .._kernel import Kernel
from .._parameters import Parameters
from . import _session
from ._aie import HostRuntimeError, KernelHandle
from ._files import WatchedFile

_MOST_VARIANTS = 16

# By the design and the kernel's name, so that values outlast a handle.
Scratchpads = dict[tuple[bytes, str], Argument]


class NpudKernelHandle(KernelHandle):
    """Stays usable after its context is evicted, unless `only_if_loaded`."""

    def __init__(
        self, npu_kernel: Any, preflight: bool, scratchpads: Scratchpads
    ) -> None:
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
        init_name = getattr(npu_kernel, "init_kernel_name", None) if elf else None
        try:
            load = _session.client().load_bytes
            self.kernel = load(*contents, name=name, preflight=preflight)
            # Others may use the NPU between any two calls, so it begins each.
            self.init = (
                load(*contents, name=init_name, preflight=preflight)
                if init_name not in (None, self.kernel.name)
                else None
            )
        except Error as error:
            paths = " with ".join(repr(file.path) for file in self.files)
            raise HostRuntimeError(f"cannot load {paths}: {error}") from error
        self.name = self.kernel.name
        # Handles of one design share a context.
        self.design = self.files[0].digest
        self.design_path = os.path.realpath(self.files[0].path)
        self.evicted = False
        # A call is then no more than the kernel and its buffers.
        self.plain = self.init is None and not self.kernel.scratchpad_bytes
        self._variants: dict[bytes, Kernel] = {}
        self._names: Parameters | None = None
        self._names_path = getattr(npu_kernel, "params_path", None)
        self._scratchpads = scratchpads
        self._key = self.files[-1].digest, self.name

    @property
    def needs_dispatch_insts(self) -> bool:
        return self._needs_instructions

    def write(self, parameters: Mapping[str, Any]) -> None:
        """Sets parameters for the calls to come. Callers hold the session's lock."""
        if not self.kernel.scratchpad_bytes:
            raise HostRuntimeError(
                f"kernel {self.name!r} declares no ScratchpadParameter to write "
                f"{list(parameters)} to"
            )
        try:
            self._names = self._names or Parameters(
                self._names_path
                or os.path.join(os.path.dirname(self.files[-1].path), "params.txt"),
                self.name,
            )
            words = self._scratchpads.get(self._key) or scratchpad(
                _session.client().zeros(self.kernel.scratchpad_bytes, np.uint8)
            )
            self._names.write(words.array, parameters)
        except Error as error:
            raise HostRuntimeError(str(error)) from error
        self._scratchpads[self._key] = words

    def steps(self, kernel: Kernel, arguments: list[Any]) -> list[tuple[Kernel, Any]]:
        """One call, as the steps of a chain."""
        if words := self._scratchpads.get(self._key):
            arguments = [*arguments, words]
        elif self.kernel.scratchpad_bytes:
            warnings.warn(
                f"kernel {self.name!r} has scratchpad parameters, and none was set, so "
                "all are 0; call it with parameters={...}",
                stacklevel=3,
            )
        call = kernel, arguments
        return [call] if self.init is None else [(self.init, ()), call]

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
