import abc
from collections import namedtuple

import numpy as np

from aie import NEWEST


class _Base(abc.ABC):
    @property
    @abc.abstractmethod
    def data(self): ...

    @property
    @abc.abstractmethod
    def shape(self): ...

    @abc.abstractmethod
    def _sync_to_device(self): ...

    @abc.abstractmethod
    def _sync_from_device(self): ...

    def numpy(self):
        self._sync_from_device()
        return self.data


class _March(_Base):
    def __init__(self, shape_or_data, dtype, device):
        self.dtype, self.device = dtype, device

    def to(self, device):
        if device != self.device:
            self._sync_to_device() if device == "npu" else self._sync_from_device()
            self.device = device


class _Newest(_Base):
    def __init__(self, shape_or_data, dtype, device):
        self.dtype = dtype

    @classmethod
    def _resolve_coherence_granule(cls):
        return 64

    @property
    def device(self):
        return self._storage.device

    def to(self, device):
        self._storage.move(device)

    def subview(self, offset, shape, dtype=None):
        dtype = np.dtype(dtype or self.dtype)
        if offset % 64 or offset + np.prod(shape) * dtype.itemsize > self.data.nbytes:
            raise ValueError("no such view")
        return self._subview(offset, shape, dtype)


Tensor = _Newest if NEWEST else _March
if NEWEST:
    TensorRegion = namedtuple("TensorRegion", "tensor storage_offset nbytes")
