"""Jobs, which are bound once and run often, and the futures of their runs."""

import ctypes
import math
import time
from collections.abc import Sequence
from ctypes import byref, c_void_p
from typing import Any, TypedDict

from . import _abi, _convert
from ._arguments import ArgumentLike, to_c
from ._library import Owned, check, library, unconverted
from ._result import Result

# Python handles signals only between calls, so no wait in C is longer.
_SLICE_MS = 50
_C_SLICE = ctypes.c_int64(_SLICE_MS)


class RunOptions(TypedDict, total=False):
    """The keywords of a run. npud/job.h explains them. Times are seconds."""

    priority: int
    queue_timeout: float | None
    run_timeout: float | None
    fail_on_error: bool
    only_if_loaded: bool
    fresh_context: bool
    preflight: bool


def _options_to_c(options: RunOptions) -> _abi.JobOptions:
    _convert.check_names(options, RunOptions)
    get: Any = options.get
    return _abi.JobOptions(
        priority=_convert.integer(get("priority", 0), "priority", -2, 2),
        queue_timeout_ms=_convert.milliseconds(get("queue_timeout"), "queue_timeout"),
        run_timeout_ms=_convert.milliseconds(get("run_timeout"), "run_timeout"),
        flags=(0 if get("fail_on_error", True) else _abi.JOB_ALLOW_FAILURE)
        | (_abi.JOB_ONLY_IF_LOADED if get("only_if_loaded") else 0)
        | (_abi.JOB_FRESH_CONTEXT if get("fresh_context") else 0)
        | (0 if get("preflight", True) else _abi.JOB_NO_PREFLIGHT),
    )


def _wait(future: c_void_p, timeout: float) -> Result | None:
    """Returns None if the run outlasts `timeout`."""
    if math.isnan(timeout):
        raise ValueError("the timeout is NaN; give seconds, or None for no limit")
    deadline = time.monotonic() + timeout
    filled = _abi.Result(_abi.RESULT_SIZE)
    while True:
        left_ms = (deadline - time.monotonic()) * 1000
        slice_ms = math.ceil(min(max(left_ms, 0), _SLICE_MS))
        code = library().npud_future_wait(future, slice_ms, byref(filled))
        if code != _abi.PENDING:
            check(code)
            return Result(filled)
        if left_ms <= _SLICE_MS:
            return None


class Future:
    """A submitted run. Dropping it leaves the run to go on."""

    def __init__(self, future: Owned, client: Owned) -> None:
        self._future = future
        self._client = client

    def result(self, timeout: float | None = None) -> Result:
        """Waits, and returns or raises what the run would have.

        After `timeout` seconds it raises TimeoutError. Neither that nor Ctrl-C
        affects the run, and this may be called again.
        """
        result = _wait(self._future, math.inf if timeout is None else timeout)
        if result is None:
            raise TimeoutError(f"the job has not ended after {timeout} s")
        return result

    def done(self) -> bool:
        """Whether `result` would return or raise at once."""
        return bool(library().npud_future_wait(self._future, 0, None) != _abi.PENDING)

    def cancel(self) -> None:
        """Withdraws the run if it is still queued; `result` then raises Cancelled."""
        library().npud_future_cancel(self._future)


class Job:
    """Kernels, arguments and options, from `Kernel.bind` or `Client.chain`.

    It keeps its arrays' memory, and each run sees what is in them then.
    """

    def __init__(
        self,
        client: Owned,
        steps: Sequence[tuple[Owned, Sequence[ArgumentLike]]],
        options: RunOptions,
    ) -> None:
        keep: list[object] = []
        converted = (_abi.Step * len(steps))()
        for n, (kernel, given) in enumerate(steps):
            arguments = (_abi.Argument * len(given))(
                *(to_c(argument, index, keep) for index, argument in enumerate(given))
            )
            keep.append(arguments)
            converted[n] = _abi.Step(
                kernel=kernel.value,
                arguments=ctypes.addressof(arguments),
                argument_count=len(arguments),
            )
        c = library()
        self._client = client
        self._run = unconverted("npud_job_run")
        self._job = Owned(
            c.npud_job_create,
            c.npud_job_free,
            converted,
            len(converted),
            byref(_options_to_c(options)),
        )

    def run(self) -> Result:
        """Runs it and waits. Ctrl-C withdraws the run if it is still queued."""
        filled, future = _abi.Result(_abi.RESULT_SIZE), c_void_p()
        try:
            code = self._run(self._job, _C_SLICE, byref(filled), byref(future))
            if code == 0:
                return Result(filled)
            if code != _abi.PENDING:
                check(code)
            result = _wait(future, math.inf)
            assert result is not None
            return result
        finally:
            if future:
                # This does nothing to a run that has ended.
                library().npud_future_cancel(future)
                library().npud_future_free(future)

    def submit(self) -> Future:
        """Queues it. A client's jobs run by priority, and then in order."""
        c = library()
        future = Owned(c.npud_job_submit, c.npud_future_free, self._job)
        return Future(future, self._client)
