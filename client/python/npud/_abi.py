"""npud_c.h, for ctypes. Names are the header's, less their prefix."""

from ctypes import (
    Structure,
    c_char_p,
    c_double,
    c_int32,
    c_int64,
    c_size_t,
    c_uint32,
    c_uint64,
    c_void_p,
    sizeof,
)
from typing import Any

C_API_VERSION = 2
PENDING = -1

CLIENT_NO_RECONNECT, CLIENT_NO_FAST_PATH, CLIENT_EXCLUSIVE = 1, 2, 4
KERNEL_PINNED, KERNEL_NO_PREFLIGHT, KERNEL_DPU_SEQUENCE = 1, 2, 4
KERNEL_SET_OPCODE, KERNEL_COUNT_WORDS, KERNEL_COUNT_BYTES = 8, 16, 32
ARGUMENT_ONLY_DIRTY = 1
JOB_ALLOW_FAILURE, JOB_ONLY_IF_LOADED = 1, 2
JOB_FRESH_CONTEXT, JOB_NO_PREFLIGHT = 4, 8
STATE_COMPLETED = 1

# The enums' names, by value.
ACCESSES = {1: "read", 2: "write", 3: "read_write", 4: "scratchpad"}
STATES = {1: "completed", 2: "error", 3: "abort", 4: "timeout", 5: "lost"}
CONTEXT_USES = {1: "created", 2: "reused", 3: "reloaded"}
BLAMES = {1: "certain", 2: "possible"}


def _fields(**types: Any) -> list[tuple[str, Any]]:
    return list(types.items())


class Sized(Structure):
    _fields_ = _fields(struct_size=c_size_t)

    def __init__(self, **fields: Any) -> None:
        super().__init__(sizeof(self), **fields)


class ClientOptions(Sized):
    _fields_ = _fields(
        socket=c_char_p,
        share_group=c_char_p,
        label=c_char_p,
        answer_timeout_ms=c_int64,
        reconnect_timeout_ms=c_int64,
        flags=c_uint64,
    )


class Device(Sized):
    _fields_ = _fields(
        generation=c_char_p,
        name=c_char_p,
        pci_address=c_char_p,
        state=c_char_p,
        diagnosis=c_char_p,
        columns=c_uint32,
        contexts=c_uint32,
        simulated=c_uint32,
        copies_buffers=c_uint32,
        power_mode=c_char_p,
    )


class KernelOptions(Sized):
    _fields_ = _fields(name=c_char_p, opcode=c_uint64, flags=c_uint64)


class KernelInfo(Sized):
    _fields_ = _fields(
        name=c_char_p,
        warnings=c_char_p,
        buffer_count=c_size_t,
        scratchpad_bytes=c_size_t,
    )


class ParameterValue(Sized):
    _fields_ = _fields(name=c_char_p, number=c_double, is_bits=c_uint64)


class Range(Structure):
    _fields_ = _fields(offset=c_size_t, size=c_size_t)


class Argument(Sized):
    _fields_ = _fields(
        buffer=c_void_p,
        offset=c_size_t,
        size=c_size_t,
        dirty=c_void_p,
        dirty_count=c_size_t,
        access=c_uint32,
        flags=c_uint32,
    )


class Step(Sized):
    _fields_ = _fields(kernel=c_void_p, arguments=c_void_p, argument_count=c_size_t)


class JobOptions(Sized):
    _fields_ = _fields(
        queue_timeout_ms=c_int64,
        run_timeout_ms=c_int64,
        priority=c_int32,
        flags=c_uint32,
    )


class Result(Structure):
    """Not Sized, whose constructor is too slow for every run."""

    _fields_ = _fields(
        struct_size=c_size_t,
        detail=c_char_p,
        warnings=c_char_p,
        queue_ns=c_int64,
        load_ns=c_int64,
        sync_ns=c_int64,
        npu_ns=c_int64,
        job_id=c_uint64,
        state=c_uint32,
        context_use=c_uint32,
        blame=c_uint32,
        driver_errno=c_int32,
        simulated=c_uint32,
        fast_path=c_uint32,
        state_kept=c_uint64,
        power_mode=c_char_p,
    )


RESULT_SIZE = sizeof(Result)

_P, _CODE = c_void_p, c_int32

# Each function's result and parameters.
FUNCTIONS: dict[str, tuple[Any, ...]] = {
    "npud_last_error": (c_char_p,),
    "npud_connect": (_CODE, _P, _P),
    "npud_client_device": (_CODE, _P, _P),
    "npud_client_close": (None, _P),
    "npud_client_free": (None, _P),
    "npud_allocate": (_CODE, _P, c_size_t, _P),
    "npud_buffer_data": (_P, _P),
    "npud_buffer_free": (None, _P),
    "npud_load": (_CODE, _P, c_char_p, c_char_p, _P, _P),
    "npud_load_bytes": (_CODE, _P, _P, c_size_t, _P, c_size_t, _P, _P),
    "npud_kernel_with_instructions": (_CODE, _P, _P, c_size_t, _P),
    "npud_kernel_describe": (_CODE, _P, _P),
    "npud_kernel_access": (c_uint32, _P, c_size_t, _P),
    "npud_kernel_evict": (_CODE, _P, _P),
    "npud_kernel_free": (None, _P),
    "npud_parameters_load": (_CODE, c_char_p, c_char_p, _P),
    "npud_parameters_write": (_CODE, _P, _P, c_size_t, _P, c_size_t),
    "npud_parameters_free": (None, _P),
    "npud_job_create": (_CODE, _P, c_size_t, _P, _P),
    "npud_job_submit": (_CODE, _P, _P),
    "npud_job_run": (_CODE, _P, c_int64, _P, _P),
    "npud_job_free": (None, _P),
    "npud_future_wait": (_CODE, _P, c_int64, _P),
    "npud_future_cancel": (None, _P),
    "npud_future_free": (None, _P),
}
