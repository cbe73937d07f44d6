"""The names of a scratchpad's words."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from . import _abi, _convert
from ._errors import InvalidArgument
from ._library import Owned, check, library
from ._memory import Array


def _to_c(name: str, value: Any) -> _abi.ParameterValue:
    if isinstance(value, np.ndarray) and value.size == 1:
        value = value.ravel()[0]
    if not isinstance(value, int | float | np.generic) or np.iscomplexobj(value):
        raise TypeError(
            f"parameter {name!r} has the type {type(value).__name__}; give one number"
        )
    try:
        number = float(value)
    except (OverflowError, ValueError) as error:
        raise InvalidArgument(f"parameter {name!r} is no number: {error}") from None
    is_bits = isinstance(value, np.unsignedinteger)
    return _abi.ParameterValue(
        name=_convert.text(name, "a parameter's name"), number=number, is_bits=is_bits
    )


class Parameters:
    """Reads the params.txt that mlir-aie writes beside a full ELF.

    `kernel` is `Kernel.name`, which is needed where kernels share words.
    """

    def __init__(self, path: _convert.StrPath, kernel: str | None = None) -> None:
        c = library()
        self._file = Owned(
            c.npud_parameters_load,
            c.npud_parameters_free,
            _convert.text(path, "the parameters' path"),
            _convert.text(kernel, "the kernel's name"),
        )

    def write(self, scratchpad: Array, values: Mapping[str, Any]) -> None:
        """Encodes all of the values into the array, or none if one is refused.

        Numbers are converted to each parameter's type. For a floating-point
        parameter, an unsigned NumPy integer is the value's bits.
        """
        if not isinstance(values, Mapping):
            raise TypeError("the values must be a mapping, such as {'position': 7}")
        if not isinstance(scratchpad, np.ndarray) or not scratchpad.flags.carray:
            raise InvalidArgument(
                "the scratchpad must be a writable, contiguous array; make it with "
                "Client.zeros(kernel.scratchpad_bytes // 4, np.uint32)"
            )
        converted = [_to_c(name, value) for name, value in values.items()]
        check(
            library().npud_parameters_write(
                self._file,
                (_abi.ParameterValue * len(converted))(*converted),
                len(converted),
                scratchpad.ctypes.data,
                scratchpad.nbytes,
            )
        )
