"""Checks values on their way to C, where ctypes would silently cut them short."""

import math
import operator
import os
from collections.abc import Mapping
from typing import Any

import numpy as np
import numpy.typing as npt

from ._errors import InvalidArgument

StrPath = str | os.PathLike[str]
Bytes = bytes | bytearray | memoryview | npt.NDArray[Any]

_LONGEST_SECONDS = 365 * 24 * 3600


def _wrong_type(name: str, value: object, wanted: str) -> TypeError:
    return TypeError(f"{name} has the type {type(value).__name__}; give {wanted}")


def text(value: StrPath | None, name: str) -> bytes | None:
    if value is None:
        return None
    try:
        encoded = os.fsencode(value)
    except TypeError:
        raise _wrong_type(name, value, "a string") from None
    if b"\0" in encoded:
        raise InvalidArgument(f"{name} contains a NUL: {value!r:.200}")
    return encoded


def integer(value: int, name: str, low: int = 0, high: int = 2**63 - 1) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise _wrong_type(name, value, "an integer") from None
    if not low <= number <= high:
        raise InvalidArgument(f"{name} is {value}; it must be from {low} to {high}")
    return number


def milliseconds(seconds: float | None, name: str) -> int:
    """Rounds up. None gives 0, which to C means the default."""
    if seconds is None:
        return 0
    try:
        positive = seconds > 0
    except TypeError:
        raise _wrong_type(name, seconds, "a number of seconds") from None
    if not positive:
        raise InvalidArgument(
            f"{name} is {seconds}; give positive seconds, or None for the default"
        )
    return math.ceil(min(seconds, _LONGEST_SECONDS) * 1000)


def contents(value: Bytes, name: str) -> bytes:
    """A file's contents, or an array of its bytes or 32-bit words."""
    if not isinstance(value, np.ndarray):
        try:
            return value if isinstance(value, bytes) else memoryview(value).tobytes()
        except TypeError:
            raise _wrong_type(name, value, "the file's bytes") from None
    if value.dtype not in (np.uint32, np.int32, np.uint8):
        raise InvalidArgument(f"{name} is an array of {value.dtype}; use uint32")
    return value.tobytes()


def check_names(options: Mapping[str, Any], known: Any) -> None:
    """Refuses keywords that the TypedDict `known` does not list."""
    for name in options:
        if name not in known.__annotations__:
            choices = ", ".join(known.__annotations__)
            raise TypeError(f"there is no option {name!r}; choose from {choices}")
