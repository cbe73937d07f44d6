"""mlir-aie's HostRuntime, on npud."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from .._convert import StrPath
from .._errors import ContextEvicted, Error
from .._job import Job, RunOptions
from .._kernel import Kernel
from .._result import Result
from . import _session, _tensor
from ._aie import (
    KERNEL_OPTIONS,
    HostRuntime,
    HostRuntimeError,
    hostruntime,
    make_device,
)
from ._cache import Cache
from ._handle import NpudKernelHandle, Scratchpads
from ._result import NpudKernelResult

_LONGEST_CHAIN = 256  # Within npud's limits, however many buffers each step has.
# Either this runtime acts on them, or mlir-aie does before it calls the runtime.
_KNOWN_OPTIONS = {
    *("xclbin_path", "insts_path", "elf_path", "params_path"),
    *("kernel_name", "init_kernel_name", "device_index", "trace_config"),
    *("num_host_bos", "dispatch_params", "dispatch_lib_path"),
}
_UNKNOWN_OPTIONS = [name for name in KERNEL_OPTIONS if name not in _KNOWN_OPTIONS]


class NpudRuntime(HostRuntime):
    """Connects on first use. Any thread may use it.

    Errors are HostRuntimeError, with npud's own as their `__cause__`.
    """

    _tensor_class = _tensor.NpudTensor

    def __init__(self) -> None:
        self._cache = Cache()
        self._scratchpads: Scratchpads = {}
        self._preflight = os.environ.get("NPUD_PREFLIGHT") != "0"
        self._consistent_device: Any = None

    @property
    def npu_str(self) -> str:
        """The generation: "npu1" or "npu2"."""
        return _session.device().generation

    def device(self) -> Any:
        return make_device(self.npu_str)

    def check_device_consistency(self) -> None:
        # The base class makes a Device each time, which costs more than a run.
        if (current := hostruntime._CURRENT_DEVICE) is not self._consistent_device:
            super().check_device_consistency()
            self._consistent_device = current

    def load(self, npu_kernel: Any, **kwargs: Any) -> NpudKernelHandle:
        """Takes no context. A repeat only checks that the files are the same.

        mlir-aie passes the keywords of a kernel's call on to this.
        """
        self.check_device_consistency()
        for name in _UNKNOWN_OPTIONS:
            value = getattr(npu_kernel, name, getattr(npu_kernel, f"_{name}", None))
            if not _is_unset(value, KERNEL_OPTIONS[name]):
                raise _unsupported(f"NPUKernel's {name}")
        if index := getattr(npu_kernel, "_device_index", 0):
            served = _session.device()
            raise HostRuntimeError(
                f"npud does not serve device_index={index!r}. Its one device is index "
                f"0, {served.name} at {served.pci_address}; to use another NPU, set "
                "NPUD_SOCKET to the npud that owns it"
            )
        key = (
            npu_kernel.xclbin_path,
            npu_kernel.insts_path,
            npu_kernel.kernel_name,
            getattr(npu_kernel, "elf_path", None),
            getattr(npu_kernel, "init_kernel_name", None),
            getattr(npu_kernel, "params_path", None),
        )
        handle = self._cache.handles.get(key)
        for file in handle.files if handle else ():
            if not file.is_unchanged():
                handle = None
        if handle is None:
            handle = NpudKernelHandle(npu_kernel, self._preflight, self._scratchpads)
            with _session.lock:
                self._cache.add(key, handle)
        for name, value in kwargs.items():
            _check_keyword(handle, name, value)
        return handle

    def load_and_run(self, npu_kernel: Any, *arguments: Any, **kwargs: Any) -> Any:
        """As mlir-aie's, whose older versions drop `parameters`."""
        if not isinstance(kwargs.get("parameters"), Mapping):
            return super().load_and_run(npu_kernel, *arguments, **kwargs)
        with _session.lock:
            if parameters := kwargs.pop("parameters"):
                self.load(npu_kernel).write(parameters)
            return super().load_and_run(npu_kernel, *arguments, **kwargs)

    def run(
        self,
        kernel_handle: NpudKernelHandle,
        args: Sequence[Any],
        trace_config: Any = None,
        fail_on_error: bool = True,
        only_if_loaded: bool = False,
        dispatch_insts: Any = None,
        parameters: Mapping[str, Any] | None = None,
        **kwargs: Any,
    ) -> NpudKernelResult:
        """Waits its turn, runs the kernel, and leaves `args` on the "npu"."""
        self.check_device_consistency()
        _check_handle(kernel_handle)
        for name, value in kwargs.items():
            if value is not None:
                raise _unsupported(f"run()'s keyword {name}")
        flushes: _tensor.Flushes = []
        arguments = _tensor.to_arguments(args, flushes)
        options: RunOptions = {} if fail_on_error else {"fail_on_error": False}
        try:
            with _session.lock:
                if only_if_loaded:
                    if kernel_handle.evicted:
                        raise ContextEvicted("the kernel's context was evicted")
                    options["only_if_loaded"] = True
                kernel = kernel_handle.kernel_for(dispatch_insts)
                if parameters:
                    kernel_handle.write(parameters)
                if kernel_handle.plain:
                    job = kernel._bind((*arguments,), options)
                else:
                    job = _bind(kernel_handle.steps(kernel, arguments), options)
                result = self._run(kernel_handle, job)
        except ContextEvicted as error:
            with _session.lock:
                self._cache.retire(kernel_handle)
            raise HostRuntimeError(
                "Kernel not loaded (evicted from cache); load it again, or run it "
                "without only_if_loaded"
            ) from error
        except Error as error:
            raise HostRuntimeError(str(error)) from error
        if flushes and result.ok:
            _tensor.record(flushes)
        return NpudKernelResult(result, result.npu_ns, trace_config)

    def run_chain(
        self,
        runs: Iterable[tuple[NpudKernelHandle, Sequence[Any]]],
        fail_on_error: bool = True,
    ) -> NpudKernelResult:
        """Runs each (handle, args) in order, up to the first that fails.

        They are one job, with one wait, unless they are many or the cache is small.
        """
        self.check_device_consistency()
        flushes: _tensor.Flushes = []
        result, npu_time, done = None, 0, 0
        try:
            with _session.lock:
                for handles, job in self._chain_jobs(runs, flushes, fail_on_error):
                    for handle in handles:
                        self._cache.admit(handle)
                    result = self._run(handles[-1], job)
                    npu_time += result.npu_ns
                    if not result.ok:
                        break
                    done += len(handles)
                else:
                    _tensor.record(flushes)
        except Error as error:
            start = f"counting run {done} as step 0: " if done else ""
            raise HostRuntimeError(f"{start}{error}") from error
        return NpudKernelResult(result, npu_time, None)

    def cleanup(self) -> None:
        """Frees every context. The runtime and all tensors remain usable."""
        self._evict(None)

    def evict_context(self, xclbin_path: StrPath) -> None:
        """Frees the context of that xclbin or full ELF, if there is one."""
        self._evict(os.path.realpath(xclbin_path))

    def _evict(self, path: str | None) -> None:
        try:
            with _session.lock:
                self._cache.evict(path)
        except Error as error:
            raise HostRuntimeError(str(error)) from error

    def _chain_jobs(
        self,
        runs: Iterable[tuple[NpudKernelHandle, Sequence[Any]]],
        flushes: _tensor.Flushes,
        fail_on_error: bool,
    ) -> list[tuple[list[NpudKernelHandle], Job]]:
        """Makes all the jobs first, so that a wrong type stops the whole chain."""
        parts: list[tuple[list[NpudKernelHandle], list[Any]]] = []
        designs: set[bytes] = set()
        for handle, args in runs:
            _check_handle(handle)
            designs.add(handle.design)
            too_many = len(designs) > max(self._cache.most_contexts, 1)
            if not parts or too_many or len(parts[-1][1]) >= _LONGEST_CHAIN:
                parts.append(([], []))
                designs = {handle.design}
            handles, steps = parts[-1]
            handles.append(handle)
            arguments = _tensor.to_arguments(args, flushes)
            steps += handle.steps(handle.kernel_for(None), arguments)
        return [
            (handles, _session.client().chain(steps, fail_on_error=fail_on_error))
            for handles, steps in parts
        ]

    def _run(self, handle: NpudKernelHandle, job: Job) -> Result:
        self._cache.admit(handle)
        result = job.run()
        if not self._cache.most_contexts:
            self._cache.shrink(0)
        return result


def _bind(steps: list[tuple[Kernel, Any]], options: RunOptions) -> Job:
    if len(steps) > 1:
        return _session.client().chain(steps, **options)
    kernel, arguments = steps[0]
    return kernel._bind((*arguments,), options)


def _check_keyword(handle: NpudKernelHandle, name: str, value: Any) -> None:
    """Lets the JIT's pass. They are a design's arguments, compiled in by now."""
    if value is None or name == "retry":
        return
    if name in ("fail_on_error", "only_if_loaded", "dispatch_insts") or (
        name == "parameters" and isinstance(value, Mapping)
    ):
        raise HostRuntimeError(f"{name} would be ignored here; give it to run()")
    if handle.kernel.scratchpad_bytes:
        raise HostRuntimeError(
            f"the keyword {name} would be ignored; set scratchpad parameters with "
            "parameters={name: value}"
        )


def _is_unset(value: Any, default: Any) -> bool:
    """Classes often keep None as an empty list."""
    if default is None and isinstance(value, list | tuple | dict | set):
        return not value
    return value is None or (type(value) is type(default) and value == default)


def _unsupported(what: str) -> Exception:
    error: Exception = HostRuntimeError(
        f"npud.iron does not know {what}, and ignoring it could change the result; "
        "upgrade npud, or run the program under `npuctl exec` without npud.iron"
    )
    return error


def _check_handle(handle: object) -> None:
    if type(handle) is not NpudKernelHandle:
        raise HostRuntimeError(
            f"the handle has the type {type(handle).__name__}; get one from this "
            "runtime's load()"
        )
