"""Finds libnpud and calls it. ctypes releases the GIL during every call."""

import ctypes
import functools
import os
import shutil
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NoReturn, TypeVar

from . import _abi
from ._errors import BY_CODE, Error, LibraryNotFound

_NAME = "libnpud.so.0"
_T = TypeVar("_T")


def _candidates() -> Iterator[str]:
    if chosen := os.environ.get("NPUD_LIBRARY"):
        yield chosen
        return
    # In an install tree, this file is in lib/python3/dist-packages/npud.
    beside = Path(os.path.normpath(Path(__file__).absolute() / "../../../..")) / _NAME
    if beside.parent.name == "lib" and beside.exists():
        yield str(beside)
    yield _NAME
    if npuctl := shutil.which("npuctl"):
        yield str(Path(npuctl).resolve().parent.parent / "lib" / _NAME)


def _open(path: str) -> ctypes.CDLL:
    opened = ctypes.CDLL(path)
    if opened.npud_c_api_version() < _abi.C_API_VERSION:
        raise OSError(f"{path} is older than this package")
    for name, (result, *parameters) in _abi.FUNCTIONS.items():
        function = getattr(opened, name)
        function.restype, function.argtypes = result, parameters
    return opened


@functools.cache
def library() -> ctypes.CDLL:
    """The library, which is loaded on first use."""
    problems = []
    for path in _candidates():
        try:
            return _open(path)
        except (OSError, AttributeError) as problem:
            problems.append(str(problem))
    raise LibraryNotFound(
        f"cannot use {_NAME} ({'; '.join(problems)}). It comes with npud, not with "
        "this package: install npud as its docs/guides/install.md says, or set "
        "NPUD_LIBRARY to the file's path, which is out/lib/libnpud.so.0 after "
        "`tools/dev build`"
    )


@functools.cache
def unconverted(name: str) -> Any:
    """A function that takes only ctypes' own values, and is quicker for it."""
    function = library()[name]
    function.restype = _abi.FUNCTIONS[name][0]
    return function


def check(code: int) -> None:
    """Raises the error, if any, of this thread's latest call."""
    if code:
        message = library().npud_last_error().decode(errors="backslashreplace")
        raise BY_CODE.get(code, Error)(message)


class Owned(ctypes.c_void_p):
    """A C object, freed with its last reference, and so never while in use."""

    def __init__(self, create: Any, free: Any, *arguments: Any) -> None:
        self._free = free
        check(create(*arguments, ctypes.byref(self)))

    def __del__(self) -> None:
        if self:
            self._free(self)

    def __reduce__(self) -> NoReturn:
        raise TypeError(
            "npud's clients, kernels, jobs and futures cannot be pickled or deeply "
            "copied; connect and load in each process"
        )


def interruptibly(call: Callable[[], _T]) -> _T:
    """Makes a call that may wait for npud, such that Ctrl-C ends the wait.

    Python handles no signal while the main thread is in C, so another thread
    makes the call. If it is abandoned, it frees its own outcome.
    """
    if threading.current_thread() is not threading.main_thread():
        return call()
    values: list[_T] = []
    errors: list[BaseException] = []

    def work() -> None:
        try:
            values.append(call())
        except BaseException as error:
            errors.append(error)

    thread = threading.Thread(target=work, name="npud call", daemon=True)
    try:
        thread.start()
    except RuntimeError:  # Python is exiting, or out of threads.
        return call()
    while thread.is_alive():
        # In slices, because the signal may have gone to another thread.
        thread.join(0.05)
    if errors:
        raise errors.pop()
    return values.pop()
