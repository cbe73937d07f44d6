"""mlir-aie's tensors, in npud's shared memory.

npud flushes caches around each run, so a tensor's own syncs move nothing. They
only tell which large tensors need no flush before the next one.
"""

import math
from typing import Any

import numpy as np
import numpy.typing as npt

from .. import _convert, _memory
from .._arguments import Argument, unchanged
from .._errors import Error
from .._memory import Array
from . import _session
from ._aie import HostRuntimeError, Storage, Tensor, TensorRegion

# Up to here a flush costs microseconds, so it is done whatever was recorded.
_ALWAYS_FLUSHED_BYTES = 256 << 10
_MOST_REGIONS = 4096  # Of one tensor.


class _Allocation:
    """What a tensor and its views share. To mlir-aie, it is a Transport."""

    def __init__(self, array: Array) -> None:
        self.host_bytes = array.reshape(-1).view(np.uint8)
        # Grows whenever the host may have written.
        self.version = 0

    def to_device(self, offset: int, nbytes: int) -> None:
        self.version += 1

    def from_device(self, offset: int, nbytes: int) -> None:
        pass

    def handle(self, offset: int, nbytes: int) -> None:
        return None


class NpudTensor(Tensor):
    """Belongs to no context, so it passes between designs and outlives them."""

    def __init__(
        self,
        shape_or_data: Any,
        dtype: npt.DTypeLike | None = None,
        device: str = "npu",
        flags: Any = None,
        group_id: int = 0,
        xrt_device: Any = None,
    ) -> None:
        """A tuple is a shape, and anything else is data to copy.

        `dtype` is by default an array's own, and otherwise uint32. XRTTensor's
        last three parameters are ignored, since npud places buffers itself.
        """
        if dtype is None:
            dtype = np.dtype(getattr(shape_or_data, "dtype", np.uint32)).type
        super().__init__(shape_or_data, dtype=dtype, device=device)
        source = None
        if hasattr(shape_or_data, "shape"):
            source = np.asarray(shape_or_data)
        elif not isinstance(shape_or_data, tuple):
            source = np.asarray(shape_or_data, dtype)
        shape = shape_or_data if source is None else source.shape
        try:
            array = _session.client().zeros(shape, dtype)
        except Error as error:
            if isinstance(error, ValueError):
                raise
            raise HostRuntimeError(f"cannot make a tensor: {error}") from error
        if source is not None:
            np.copyto(array, source)
        self._adopt(array, _Allocation(array), offset=0)
        if Storage is not None:
            granule = self._resolve_coherence_granule()
            self._storage = Storage(self._allocation, array.nbytes, device, granule)

    @property
    def data(self) -> Array:
        # mlir-aie does not record writes through this, so assume one.
        self._allocation.version += 1
        return self._data

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self._data.shape)

    def buffer_object(self) -> Any:
        raise HostRuntimeError(
            "an npud tensor has no pyxrt.bo; run a program that calls pyxrt itself "
            "under `npuctl exec`, without npud.iron"
        )

    def subview(
        self, offset: int, shape: _memory.Shape, dtype: npt.DTypeLike | None = None
    ) -> Any:
        """A tensor over part of this one, from `offset` in bytes, with no copy."""
        if Storage is not None:
            return super().subview(offset, shape, dtype)
        shape = _memory.extents(shape)
        element = np.dtype(self.dtype if dtype is None else dtype)
        size = math.prod(shape) * element.itemsize
        if _convert.integer(offset, "offset") % 64 or offset + size > self._data.nbytes:
            raise ValueError(
                f"a view of {size} bytes at offset {offset} must start on a multiple "
                f"of 64, and end within the tensor's {self._data.nbytes} bytes"
            )
        return self._subview(offset, shape, element)

    def _subview(
        self, offset_bytes: int, shape: tuple[int, ...], dtype: np.dtype[Any]
    ) -> "NpudTensor":
        start = self._offset_bytes + offset_bytes
        end = start + math.prod(shape) * dtype.itemsize
        array = self._allocation.host_bytes[start:end].view(dtype).reshape(shape)
        view = object.__new__(type(self))
        Tensor.__init__(view, shape, dtype=dtype, device=self.device)
        view._adopt(array, self._allocation, start)
        view._parent = self
        if Storage is not None:
            view._storage = self._storage
        return view

    def _sync_to_device(self) -> None:
        self._allocation.version += 1

    def _sync_from_device(self) -> None:
        pass

    def _adopt(self, array: Array, allocation: _Allocation, offset: int) -> None:
        self._data = array
        self._allocation = allocation
        self._offset_bytes = offset
        self._unchanged = (
            unchanged(array) if array.nbytes > _ALWAYS_FLUSHED_BYTES else None
        )
        # The allocation's version when a run last flushed this tensor.
        self._flushed = -1
        self._regions: dict[tuple[int, int], NpudTensor] = {}


def _view_of(region: Any) -> Any:
    """A region as a tensor. It is kept, since jobs are cached by identity."""
    owner, start, size = region.tensor, region.storage_offset, region.nbytes
    if not isinstance(owner, NpudTensor):
        return owner
    if (view := owner._regions.get((start, size))) is None:
        if start < 0 or not 0 < size <= owner._allocation.host_bytes.size - start:
            raise HostRuntimeError(
                f"a region of {size} bytes at offset {start} is not within its tensor"
            )
        if len(owner._regions) >= _MOST_REGIONS:
            owner._regions.clear()
        view = owner._subview(start - owner._offset_bytes, (size,), np.dtype(np.uint8))
        del view._parent  # A cycle would delay the memory's release.
        owner._regions[start, size] = view
    return view


# Large tensors that a run flushes, each with its allocation's version.
Flushes = list[tuple[NpudTensor, int]]


def to_arguments(args: Any, flushes: Flushes) -> list[Array | Argument]:
    """Moves a run's tensors to the NPU. Callables are the JIT's, and are dropped."""
    arguments: list[Array | Argument] = []
    for tensor in args:
        if type(tensor) is not NpudTensor:
            if isinstance(tensor, TensorRegion):
                tensor = _view_of(tensor)
            if callable(tensor):
                continue
            if not isinstance(tensor, NpudTensor):
                raise HostRuntimeError(
                    f"argument {len(arguments)} has the type {type(tensor).__name__}, "
                    "and npud can only take NpudTensor; make it with iron.tensor, "
                    "after npud.iron is switched on"
                )
        tensor.to("npu")
        if tensor._unchanged is None:
            arguments.append(tensor._data)
        elif tensor._flushed == (version := tensor._allocation.version):
            arguments.append(tensor._unchanged)
        else:
            arguments.append(tensor._data)
            flushes.append((tensor, version))
    return arguments


def record(flushes: Flushes) -> None:
    """For after a run that completed."""
    for tensor, version in flushes:
        tensor._flushed = version
