"""A runtime's handles, and its cap on the contexts that they keep."""

import contextlib
import os
import weakref
from collections import OrderedDict
from typing import Any

from .._errors import Unavailable
from ._aie import HostRuntimeError
from ._handle import NpudKernelHandle

_MOST_HANDLES = 1024
# More than any device has. npud evicts for itself when others need room.
_DEFAULT_CONTEXTS = 64


def _most_contexts() -> int:
    text = os.environ.get("XRT_CONTEXT_CACHE_SIZE", "").strip()
    with contextlib.suppress(ValueError):
        if (count := int(text or _DEFAULT_CONTEXTS)) >= 0:
            return count
    raise HostRuntimeError(
        f"XRT_CONTEXT_CACHE_SIZE is {text!r:.100}; set it to a number of contexts"
    )


class Cache:
    """Callers hold the session's lock, except to read `handles`."""

    def __init__(self) -> None:
        self.most_contexts = _most_contexts()
        # What `load` returns, by the NPUKernel's paths and name.
        self.handles: dict[tuple[Any, ...], NpudKernelHandle] = {}
        self._issued: weakref.WeakSet[NpudKernelHandle] = weakref.WeakSet()
        # Designs that may have a context, least recently run first, each with
        # a handle through which to evict it.
        self._resident: OrderedDict[bytes, NpudKernelHandle] = OrderedDict()

    def add(self, key: tuple[Any, ...], handle: NpudKernelHandle) -> None:
        if len(self.handles) >= _MOST_HANDLES:
            del self.handles[next(iter(self.handles))]
        self.handles[key] = handle
        self._issued.add(handle)

    def admit(self, handle: NpudKernelHandle) -> None:
        """Makes room for the context in which `handle` is about to run."""
        if handle.design in self._resident:
            self._resident.move_to_end(handle.design)
        else:
            self.shrink(max(self.most_contexts - 1, 0))
            self._resident[handle.design] = handle
            self._issued.add(handle)  # Another runtime may have loaded it.
        if handle.evicted:
            handle.evicted = False

    def shrink(self, contexts: int) -> None:
        while len(self._resident) > contexts:
            self._evict({next(iter(self._resident))})

    def evict(self, path: str | None = None) -> None:
        """Evicts the designs that were loaded from `path`, or all."""
        self._evict({h.design for h in self._issued if path in (None, h.design_path)})

    def retire(self, *handles: NpudKernelHandle) -> None:
        """Marks handles as evicted, so that `load` gives new ones."""
        for handle in handles:
            handle.evicted = True
        self.handles = {key: h for key, h in self.handles.items() if not h.evicted}

    def _evict(self, designs: set[bytes]) -> None:
        self.retire(*(h for h in self._issued if h.design in designs))
        for design in designs & self._resident.keys():
            # Without a connection, there is no context either.
            with contextlib.suppress(Unavailable):
                self._resident[design].kernel.evict()
            del self._resident[design]
