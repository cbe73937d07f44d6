"""A run's result, in mlir-aie's terms."""

import enum
import sys
from typing import Any

from .._result import Result
from ._aie import KernelResult


class CommandState(enum.IntEnum):
    """XRT's names and numbers for the ways that a run ends."""

    ERT_CMD_STATE_COMPLETED = 4
    ERT_CMD_STATE_ERROR = 5
    ERT_CMD_STATE_ABORT = 6
    ERT_CMD_STATE_TIMEOUT = 8
    ERT_CMD_STATE_NORESPONSE = 9


class NpudKernelResult(KernelResult):
    """`npu_time` leaves out queueing, loading and syncs. `result` has those."""

    def __init__(self, result: Result | None, npu_time: int, trace_config: Any) -> None:
        super().__init__(npu_time, trace_config)
        # A chain's last; None for an empty chain.
        self.result = result

    def is_success(self) -> bool:
        return self.result is None or self.result.ok

    @property
    def ret(self) -> Any:
        """The ERT state: pyxrt's own value, if the program has imported pyxrt."""
        state = self.result.state if self.result else "completed"
        ours = CommandState.__members__.get(
            f"ERT_CMD_STATE_{state.upper()}", CommandState.ERT_CMD_STATE_NORESPONSE
        )
        theirs = getattr(sys.modules.get("pyxrt"), "ert_cmd_state", None)
        return getattr(theirs, ours.name, ours)
