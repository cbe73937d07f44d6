"""The process's one connection, since tensors pass between runtimes."""

import functools
import os
import threading
import time

from .._client import Client, Device, connect
from .._errors import DeviceSick, Error
from ._aie import HostRuntimeError

_OPENING_SECONDS = 60

# Guards the connection's making, and every runtime's caches.
lock = threading.RLock()
_client: Client | None = None


def _unlock_in_child() -> None:
    # The thread that held it is not there. The child's calls then fail clearly.
    global lock
    lock = threading.RLock()


os.register_at_fork(after_in_child=_unlock_in_child)


def client() -> Client:
    global _client
    if _client is None:
        with lock:
            _client = _client or connect()
    return _client


@functools.cache
def device() -> Device:
    """The NPU, once npud knows its generation."""
    deadline = time.monotonic() + _OPENING_SECONDS
    try:
        while not (found := client().device()).generation:
            if found.state != "opening" or time.monotonic() > deadline:
                raise DeviceSick(f"npud cannot open the NPU: {found.diagnosis}")
            time.sleep(0.05)
    except Error as error:
        raise HostRuntimeError(str(error)) from error
    return found
