"""What a kernel can be passed, and its form in C."""

import ctypes
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from . import _abi, _convert
from ._errors import InvalidArgument
from ._memory import Array, locate

Access = Literal["read", "write", "read_write", "scratchpad"]
_ACCESS_VALUES = {name: n for n, name in [(0, None), *_abi.ACCESSES.items()]}


@dataclass(frozen=True, eq=False)
class Argument:
    """An array with hints that save cache flushes. A plain one is always right.

    `access` is what the NPU does with it; "read" skips the flush after the run.
    `dirty` has the (offset, size) in bytes of all that the host wrote since the
    array's last run. None means everything.
    """

    array: Array
    access: Access | None = None
    dirty: Sequence[tuple[int, int]] | None = None

    def __post_init__(self) -> None:
        if self.access not in _ACCESS_VALUES:
            raise InvalidArgument(
                f"access is {self.access!r}; choose 'read', 'write' or 'read_write'"
            )
        if self.dirty is not None:
            # A copy, because jobs are cached by their arguments' identity.
            ranges = tuple((offset, size) for offset, size in self.dirty)
            object.__setattr__(self, "dirty", ranges)


def unchanged(array: Array, access: Access | None = None) -> Argument:
    """An argument that the host has not written since its last run."""
    return Argument(array, access, ())


def scratchpad(array: Array) -> Argument:
    """The values of a kernel's scratchpad. It does not count as a buffer.

    Each run takes what the array holds as that run starts. Make this once, and
    change the array between runs, directly or through `Parameters`.
    """
    return Argument(array, "scratchpad")


# None leaves a gap.
ArgumentLike = Array | Argument | None


def to_c(given: ArgumentLike, index: int, keep: list[object]) -> _abi.Argument:
    """Appends to `keep` what the result points to."""
    if given is None:
        return _abi.Argument()
    argument = given if isinstance(given, Argument) else Argument(given)
    if not isinstance(argument.array, np.ndarray):
        raise TypeError(
            f"argument {index} has the type {type(argument.array).__name__}; pass an "
            "array from Client.zeros or Client.array"
        )
    memory, offset = locate(argument.array, f"argument {index}")
    result = _abi.Argument(
        buffer=memory.buffer.value,
        offset=offset,
        size=argument.array.nbytes,
        access=_ACCESS_VALUES[argument.access],
    )
    keep.append(memory)
    if argument.dirty is not None:
        ranges = (_abi.Range * len(argument.dirty))()
        for converted, (start, size) in zip(ranges, argument.dirty, strict=True):
            converted.offset = _convert.integer(start, "a dirty range's offset")
            converted.size = _convert.integer(size, "a dirty range's size")
        keep.append(ranges)
        result.dirty, result.dirty_count = ctypes.addressof(ranges), len(ranges)
        result.flags = _abi.ARGUMENT_ONLY_DIRTY
    return result
