"""One exception for each cause."""


class Error(Exception):
    """The base of npud's exceptions. Only after RunFailed may a job have run."""


class InvalidArgument(Error, ValueError):
    """A design, a buffer or an option was refused."""


class NotFound(Error, FileNotFoundError):
    """A file is missing."""


class Unsupported(Error):
    """npud does not support that form or option."""


class LimitReached(Error):
    """A limit was reached, which the message names."""


class ContextEvicted(Error):
    """The run was `only_if_loaded`, and its context had been evicted."""


class ContextLost(Error):
    """A pinned context was lost with its state. `Kernel.evict` starts afresh."""


class QueueTimeout(Error):
    """The job waited past its queue timeout.

    Not a TimeoutError, which `Future.result` raises for a job that goes on.
    """


class Cancelled(Error):
    """The job was cancelled while it was queued."""


class RunFailed(Error):
    """The job ran, or may have, and did not complete."""


class DeviceSick(Error):
    """The NPU is not working."""


class PermissionDenied(Error, PermissionError):
    """This user may not use npud."""


class Unavailable(Error, ConnectionError):
    """There is no npud, or this client is closed or was inherited by fork."""


class LibraryNotFound(Unavailable):
    """libnpud.so.0 is missing or unusable."""


# By npud_code.
BY_CODE: dict[int, type[Error]] = {
    1: Cancelled,
    3: InvalidArgument,
    4: QueueTimeout,
    5: NotFound,
    7: PermissionDenied,
    8: LimitReached,
    9: ContextEvicted,
    10: RunFailed,
    12: Unsupported,
    13: DeviceSick,
    14: Unavailable,
    15: ContextLost,
}

# Tracebacks then show the public names.
for _class in (Error, LibraryNotFound, *BY_CODE.values()):
    _class.__module__ = "npud"
