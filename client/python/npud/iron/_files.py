"""Notices that a file has been rewritten, for the price of a stat."""

import hashlib
import operator
import os
import stat
import time

from .._convert import StrPath
from ._aie import HostRuntimeError

_LARGEST = 256 << 20  # npud's limit.
_SECOND = 10**9
# Unlike mtime, ctime cannot be put back, as `cp -p` and caches do.
_stamp = operator.attrgetter(
    "st_ctime_ns", "st_mtime_ns", "st_size", "st_ino", "st_dev"
)


class WatchedFile:
    """A path, and the contents that it had when it was last read."""

    def __init__(self, path: StrPath, what: str) -> None:
        self.path = os.fspath(path)
        self._encoded = os.fsencode(path)
        self._what = what
        self._stamp: tuple[int, ...] | None = None
        self.digest = b""

    def read(self) -> bytes:
        try:
            now, info = time.time_ns(), os.stat(self.path)
            if not stat.S_ISREG(info.st_mode):
                raise self._error("is not a file")
            if not 0 < info.st_size <= _LARGEST:
                raise self._error(f"has {info.st_size} bytes; check what wrote it")
            with open(self.path, "rb") as file:
                data = file.read()
        except FileNotFoundError as error:
            raise self._error("does not exist") from error
        except (OSError, ValueError) as error:
            raise self._error(f"cannot be read: {error}") from error
        self.digest = hashlib.sha256(data).digest()
        # A second write within one tick of the file system's clock would leave
        # the stamp as it is, so that of a young file proves nothing.
        tick = _SECOND // 50 if info.st_ctime_ns % _SECOND else 2 * _SECOND
        settled = abs(now - info.st_ctime_ns) > tick
        self._stamp = _stamp(info) if settled else None
        return data

    def is_unchanged(self) -> bool:
        """Whether it has the contents that it had."""
        try:
            if _stamp(os.stat(self._encoded)) == self._stamp:
                return True
            current = WatchedFile(self.path, self._what)
            current.read()
        except (OSError, HostRuntimeError):
            return False
        if current.digest != self.digest:
            return False
        self._stamp = current._stamp
        return True

    def _error(self, problem: str) -> Exception:
        error: Exception = HostRuntimeError(f"{self._what} {self.path!r} {problem}")
        return error
