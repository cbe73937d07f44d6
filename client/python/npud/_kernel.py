"""Kernels, and the cache that makes a repeated call one call to C."""

from __future__ import annotations

import ctypes
import weakref
from ctypes import byref
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypedDict

from . import _abi, _convert
from ._arguments import ArgumentLike
from ._errors import InvalidArgument
from ._job import Future, Job, RunOptions
from ._library import Owned, check, interruptibly, library
from ._result import Result

if TYPE_CHECKING:
    from typing_extensions import Unpack

_MOST_CACHED_JOBS = 8192  # As many as a ring has routes.
_COUNT_UNITS = {
    None: 0,
    "words": _abi.KERNEL_COUNT_WORDS,
    "bytes": _abi.KERNEL_COUNT_BYTES,
}


class KernelOptions(TypedDict, total=False):
    """The keywords of a load. npud/kernel.h explains them."""

    name: str | None
    pinned: bool
    preflight: bool
    opcode: int | None
    count_unit: Literal["words", "bytes"] | None
    dpu_sequence: bool


def options_to_c(options: KernelOptions) -> _abi.KernelOptions:
    _convert.check_names(options, KernelOptions)
    opcode, unit = options.get("opcode"), options.get("count_unit")
    if unit not in _COUNT_UNITS:
        raise InvalidArgument(f"count_unit is {unit!r}; choose 'words' or 'bytes'")
    return _abi.KernelOptions(
        name=_convert.text(options.get("name"), "the kernel's name"),
        opcode=_convert.integer(opcode or 0, "opcode", high=2**64 - 1),
        flags=_COUNT_UNITS[unit]
        | (0 if opcode is None else _abi.KERNEL_SET_OPCODE)
        | (_abi.KERNEL_PINNED if options.get("pinned") else 0)
        | (_abi.KERNEL_DPU_SEQUENCE if options.get("dpu_sequence") else 0)
        | (0 if options.get("preflight", True) else _abi.KERNEL_NO_PREFLIGHT),
    )


class BufferUse(NamedTuple):
    """What the instructions were seen to do with a buffer."""

    access: str
    nbytes: int  # The least that is accepted.


class Kernel:
    """A design, a kernel in it and its instructions, from `Client.load`.

    It gets a context when it runs and survives losing it. Its Nth argument is
    its Nth buffer: an array in the client's memory, or None for a gap.
    """

    name: str
    buffer_count: int  # How many it declares.
    buffers: dict[int, BufferUse]
    scratchpad_bytes: int  # 0 if it has no scratchpad.
    warnings: list[str]

    def __init__(self, kernel: Owned, client: Owned) -> None:
        self._kernel: Owned | None = kernel
        self._client = client
        # By the arguments' ids. An entry goes when any of its arguments does,
        # before that id can be reused, and so keeps no array's memory alive.
        self._jobs: dict[tuple[Any, ...], tuple[Job, list[weakref.ref[Any]]]] = {}

        c, info, size = library(), _abi.KernelInfo(), ctypes.c_size_t()
        check(c.npud_kernel_describe(kernel, byref(info)))
        self.name = info.name.decode()
        self.warnings = info.warnings.decode().splitlines()
        self.buffer_count = info.buffer_count
        self.scratchpad_bytes = info.scratchpad_bytes
        self.buffers = {}
        for index in range(self.buffer_count):
            access = c.npud_kernel_access(kernel, index, byref(size))
            if access or size.value:
                name = _abi.ACCESSES.get(access, "unknown")
                self.buffers[index] = BufferUse(name, size.value)

    def __call__(
        self, *arguments: ArgumentLike, **options: Unpack[RunOptions]
    ) -> Result:
        """Runs it and waits."""
        return self._bind(arguments, options).run()

    def submit(self, *arguments: ArgumentLike, **options: Unpack[RunOptions]) -> Future:
        """Queues a run. Leave the arrays alone until it has ended."""
        return self._bind(arguments, options).submit()

    def bind(self, *arguments: ArgumentLike, **options: Unpack[RunOptions]) -> Job:
        """Returns the call as a job, to be run later."""
        return self._bind(arguments, options)

    def with_instructions(self, instructions: _convert.Bytes) -> Kernel:
        """The same kernel and context, with an instruction file's bytes or words."""
        c, data = library(), _convert.contents(instructions, "instructions")
        create, free = c.npud_kernel_with_instructions, c.npud_kernel_free
        return Kernel(Owned(create, free, self._open(), data, len(data)), self._client)

    def evict(self) -> bool:
        """Waits for the client's jobs, then destroys the context, if it has one."""
        kernel, evicted = self._open(), ctypes.c_int()
        interruptibly(
            lambda: check(library().npud_kernel_evict(kernel, byref(evicted)))
        )
        return bool(evicted)

    def close(self) -> None:
        """Releases the kernel and its pin, once no job uses it. So does `del`."""
        self._kernel = None
        self._jobs.clear()

    def __enter__(self) -> Kernel:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<npud.Kernel {self.name!r}>"

    def _open(self) -> Owned:
        if (kernel := self._kernel) is None:
            raise InvalidArgument("this kernel was closed; load it again")
        return kernel

    def _bind(self, arguments: tuple[ArgumentLike, ...], options: RunOptions) -> Job:
        key: tuple[Any, ...] = tuple(map(id, arguments))
        if options:
            key += tuple(options.items())
        try:
            if cached := self._jobs.get(key):
                return cached[0]
        except TypeError:  # An option's value is unhashable.
            _convert.check_names(options, RunOptions)
            raise

        job = Job(self._client, [(self._open(), arguments)], options)
        owner = weakref.ref(self)

        def forget(_: object) -> None:
            if kernel := owner():
                kernel._jobs.pop(key, None)

        if len(self._jobs) >= _MOST_CACHED_JOBS:
            self._jobs.clear()
        watches = [weakref.ref(a, forget) for a in arguments if a is not None]
        self._jobs[key] = job, watches
        return job
