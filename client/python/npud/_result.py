"""What a run returns."""

from typing import Any

from . import _abi


class Result:
    """A run's outcome. Times are nanoseconds."""

    # Fields are decoded when asked for, since most results are never read.
    __slots__ = ("_c", "_detail", "_warnings")

    def __init__(self, filled: _abi.Result) -> None:
        self._c = filled
        # The next call overwrites these two.
        self._detail: bytes = filled.detail
        self._warnings: bytes = filled.warnings

    @property
    def ok(self) -> bool:
        """Whether it completed. Only `fail_on_error=False` lets this be false."""
        return bool(self._c.state == _abi.STATE_COMPLETED)

    @property
    def state(self) -> str:
        """One of "completed", "error", "abort", "timeout" and "lost"."""
        return _abi.STATES.get(self._c.state, "unknown")

    @property
    def detail(self) -> str:
        """Why it did not complete."""
        return self._detail.decode()

    @property
    def blame(self) -> str | None:
        """Whether it caused its timeout or abort: "certain" or "possible"."""
        return _abi.BLAMES.get(self._c.blame)

    @property
    def driver_errno(self) -> int:
        return int(self._c.driver_errno)

    @property
    def warnings(self) -> list[str]:
        return self._warnings.decode().splitlines()

    @property
    def context(self) -> str:
        """Whether its context was "created", "reused" or "reloaded"."""
        return _abi.CONTEXT_USES.get(self._c.context_use, "unknown")

    @property
    def queue_ns(self) -> int:
        """Waiting for earlier jobs, a slot and the turn to create a context."""
        return int(self._c.queue_ns)

    @property
    def load_ns(self) -> int:
        """Readying the context, the kernel and the buffers."""
        return int(self._c.load_ns)

    @property
    def sync_ns(self) -> int:
        """Cache flushes."""
        return int(self._c.sync_ns)

    @property
    def npu_ns(self) -> int:
        """From submission to completion."""
        return int(self._c.npu_ns)

    @property
    def job_id(self) -> int:
        """Names the job in npud's log and history. 0 on the fast path."""
        return int(self._c.job_id)

    @property
    def fast_path(self) -> bool:
        """Whether it went straight to its worker, through shared memory."""
        return bool(self._c.fast_path)

    @property
    def state_kept(self) -> bool:
        """Whether tile state is known to have lasted since the kernel's last run."""
        return bool(self._c.state_kept)

    @property
    def power_mode(self) -> str:
        """One of "default", "low", "medium", "high", "turbo" and "unknown"."""
        return str((self._c.power_mode or b"unknown").decode())

    @property
    def simulated(self) -> bool:
        """Whether the device is npusim."""
        return bool(self._c.simulated)

    def __reduce__(self) -> tuple[Any, ...]:
        """Lets a worker process return it."""
        fields = {"detail": self._detail, "warnings": self._warnings}
        for name, *_ in self._c._fields_:
            if name not in fields:
                fields[name] = getattr(self._c, name)
        return _restore, (fields,)

    def __repr__(self) -> str:
        where = "npusim" if self.simulated else "the NPU"
        time = f"{self.npu_ns / 1000:.1f} us on {where}"
        return f"<npud.Result {self.state}, context {self.context}, {time}>"


def _restore(fields: dict[str, Any]) -> Result:
    return Result(_abi.Result(**fields))
