"""NumPy arrays over npud's shared memory, and the way back from an array."""

import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
import numpy.typing as npt

from . import _convert
from ._errors import InvalidArgument, LimitReached, Unsupported
from ._library import Owned, interruptibly, library

Array = npt.NDArray[Any]
Shape = int | Sequence[int]


class Memory:
    """One allocation. It is the base of its arrays, so it lasts as they do."""

    def __init__(self, client: Owned, size: int) -> None:
        c = library()
        self.buffer = interruptibly(
            lambda: Owned(c.npud_allocate, c.npud_buffer_free, client, size)
        )
        self.address: int = c.npud_buffer_data(self.buffer)
        self.__array_interface__ = {
            "version": 3,
            "shape": (size,),
            "typestr": "|u1",
            "data": (self.address, False),
        }


def element_type(dtype: npt.DTypeLike) -> np.dtype[Any]:
    if isinstance(dtype, str) and dtype == "bfloat16":
        try:
            import ml_dtypes
        except ImportError:
            raise Unsupported(
                "NumPy has no bfloat16 without the package ml_dtypes; install it, "
                "or keep the values' bits in a uint16 array"
            ) from None
        dtype = ml_dtypes.bfloat16
    result: np.dtype[Any] = np.dtype(dtype)
    if result.hasobject or result.itemsize == 0 or result.shape:
        raise InvalidArgument(f"the NPU cannot use {result}; choose a numeric dtype")
    return result


def extents(shape: Shape) -> tuple[int, ...]:
    try:
        given = [operator.index(shape)]  # type: ignore[arg-type]
    except TypeError:
        given = list(shape)  # type: ignore[arg-type]
    return tuple(_convert.integer(extent, "a dimension") for extent in given)


def zeros(client: Owned, shape: Shape, dtype: npt.DTypeLike) -> Array:
    shape, element = extents(shape), element_type(dtype)
    size = math.prod(shape) * element.itemsize
    if size >= 2**63:
        raise LimitReached(f"an array of shape {shape} is past any limit")
    # npud has no empty buffers, but NumPy has empty arrays.
    whole = np.asarray(Memory(client, max(size, 1)))
    return whole[:size].view(element).reshape(shape)


def locate(array: Array, name: str) -> tuple[Memory, int]:
    """Returns the allocation that `array` is a view of, and its offset there."""
    base: Any = array
    while not isinstance(base, Memory):
        if base is None:
            raise InvalidArgument(
                f"{name} is not in npud's shared memory; make it with Client.zeros, "
                "or copy it there with Client.array"
            )
        base = base.obj if isinstance(base, memoryview) else getattr(base, "base", None)
    if array.size == 0:
        raise InvalidArgument(f"{name} is empty; to skip a buffer, pass None")
    if not array.flags.c_contiguous:
        raise InvalidArgument(
            f"{name} is strided or transposed, and the NPU would see other elements; "
            "pass a C-contiguous view, or copy it with Client.array"
        )
    return base, array.__array_interface__["data"][0] - base.address
