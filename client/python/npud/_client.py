"""The connection to npud."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from ctypes import byref
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import numpy.typing as npt

from . import _abi, _convert, _memory
from ._arguments import ArgumentLike
from ._convert import Bytes, StrPath
from ._job import Job, RunOptions
from ._kernel import Kernel, KernelOptions, options_to_c
from ._library import Owned, check, interruptibly, library
from ._memory import Array, Shape

if TYPE_CHECKING:
    from typing_extensions import Unpack


@dataclass(frozen=True)
class Device:
    """The NPU that npud serves."""

    generation: str  # "npu1" or "npu2"; empty until npud has opened it.
    name: str
    pci_address: str
    state: str
    diagnosis: str  # Why the state is not "ready".
    columns: int
    contexts: int  # The machine's budget.
    simulated: bool
    copies_buffers: bool  # The driver refuses user pointers.
    power_mode: str = "unknown"  # As in a Result.


class Client:
    """A connection, from `connect`. Any thread may use it.

    It lasts until it is closed, or until it and its kernels, jobs and futures
    are all dropped. Its arrays stay valid memory after that.
    """

    def __init__(self, client: Owned) -> None:
        self._client = client

    def load(
        self,
        design: StrPath,
        instructions: StrPath | None = None,
        **options: Unpack[KernelOptions],
    ) -> Kernel:
        """Reads and checks an xclbin, a full ELF or a design's folder."""
        paths = (
            _convert.text(design, "the design's path"),
            _convert.text(instructions, "the instructions' path"),
        )
        return self._load(library().npud_load, paths, options)

    def load_bytes(
        self, design: Bytes, instructions: Bytes = b"", **options: Unpack[KernelOptions]
    ) -> Kernel:
        """Like `load`, from the files' contents."""
        first = _convert.contents(design, "design")
        second = _convert.contents(instructions, "instructions")
        contents = first, len(first), second, len(second)
        return self._load(library().npud_load_bytes, contents, options)

    def zeros(self, shape: Shape, dtype: npt.DTypeLike) -> Array:
        """A new array in memory that the NPU shares."""
        return _memory.zeros(self._client, shape, dtype)

    def array(self, data: npt.ArrayLike, dtype: npt.DTypeLike | None = None) -> Array:
        """A copy of `data` in memory that the NPU shares."""
        element = None if dtype is None else _memory.element_type(dtype)
        source = np.asarray(data, element)
        result = self.zeros(source.shape, source.dtype)
        result[...] = source
        return result

    def chain(
        self,
        steps: Iterable[tuple[Kernel, Sequence[ArgumentLike]]],
        **options: Unpack[RunOptions],
    ) -> Job:
        """One job of several steps, which run in order, up to the first failure."""
        opened = [(kernel._open(), tuple(arguments)) for kernel, arguments in steps]
        return Job(self._client, opened, options)

    def device(self) -> Device:
        """Asks npud about its NPU."""

        def ask() -> Device:
            filled = _abi.Device()
            check(library().npud_client_device(self._client, byref(filled)))
            return Device(
                generation=filled.generation.decode(),
                name=filled.name.decode(),
                pci_address=filled.pci_address.decode(),
                state=filled.state.decode(),
                diagnosis=filled.diagnosis.decode(),
                columns=filled.columns,
                contexts=filled.contexts,
                simulated=bool(filled.simulated),
                copies_buffers=bool(filled.copies_buffers),
                power_mode=(filled.power_mode or b"unknown").decode(),
            )

        return interruptibly(ask)

    def close(self) -> None:
        """Frees all that it holds in npud. Unfinished jobs raise RunFailed."""
        library().npud_client_close(self._client)

    def __enter__(self) -> Client:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _load(self, load: Any, what: tuple[Any, ...], options: KernelOptions) -> Kernel:
        arguments = self._client, *what, byref(options_to_c(options))
        kernel = interruptibly(
            lambda: Owned(load, library().npud_kernel_free, *arguments)
        )
        return Kernel(kernel, self._client)


def connect(
    socket: StrPath | None = None,
    *,
    share_group: str | None = None,
    label: str | None = None,
    answer_timeout: float | None = None,
    reconnect_timeout: float | None = None,
    fast_path: bool = True,
    exclusive: bool = False,
) -> Client:
    """Connects to `socket`, or else $NPUD_SOCKET, or else the system's npud.

    npud/client.h explains the options. Times are seconds, and a
    `reconnect_timeout` of 0 turns reconnecting off.
    """
    options = _abi.ClientOptions(
        socket=_convert.text(socket, "socket"),
        share_group=_convert.text(share_group, "share_group"),
        label=_convert.text(label, "label"),
        answer_timeout_ms=_convert.milliseconds(answer_timeout, "answer_timeout"),
        reconnect_timeout_ms=_convert.milliseconds(
            reconnect_timeout or None, "reconnect_timeout"
        ),
        flags=(_abi.CLIENT_NO_RECONNECT if reconnect_timeout == 0 else 0)
        | (0 if fast_path else _abi.CLIENT_NO_FAST_PATH)
        | (_abi.CLIENT_EXCLUSIVE if exclusive else 0),
    )
    c = library()
    return Client(
        interruptibly(lambda: Owned(c.npud_connect, c.npud_client_free, byref(options)))
    )
