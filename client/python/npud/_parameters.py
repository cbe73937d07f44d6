"""The names of a scratchpad's words."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from . import _abi, _convert
from ._errors import InvalidArgument
from ._library import Owned, check, library
from ._memory import Array


def _to_c(name: str, value: Any) -> _abi.ParameterValue:
    is_bits = isinstance(value, np.generic | np.ndarray)
    if is_bits and (value.size != 1 or value.nbytes > 4):
        # NumPy's default types are wider than any parameter.
        value, is_bits = value.item() if value.size == 1 else value, False
    if is_bits:
        value = int.from_bytes(value.tobytes(), "little")
    elif not isinstance(value, int | float):
        raise TypeError(
            f"parameter {name!r} has the type {type(value).__name__}; give one number"
        )
    elif abs(value) >= 2**1000 and isinstance(value, int):
        raise InvalidArgument(f"parameter {name!r} is too large for any type")
    return _abi.ParameterValue(
        name=_convert.text(name, "a parameter's name"), number=value, is_bits=is_bits
    )


class Parameters:
    """Reads the params.txt that mlir-aie writes beside a full ELF."""

    def __init__(self, path: _convert.StrPath) -> None:
        c, encoded = library(), _convert.text(path, "the parameters' path")
        self._file = Owned(c.npud_parameters_load, c.npud_parameters_free, encoded)

    def write(self, scratchpad: Array, values: Mapping[str, Any]) -> None:
        """Encodes all of the values into the array, or none if one is refused.

        Python's numbers are converted to each parameter's type. A NumPy scalar
        of up to 32 bits is taken bit for bit, as mlir-aie takes it.
        """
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
