"""The input pattern and output digest of contenders/workload.cc."""

from collections.abc import Iterable

import numpy as np


def pattern(buffer: int, size: int) -> bytes:
    words = np.arange(size // 4, dtype="<u4") * np.uint32(2654435761)
    return bytes(words + np.uint32(buffer * 40503)).ljust(size, b"\0")


def digest(outputs: Iterable[bytes]) -> int:
    total = 0
    for data in outputs:
        words = np.frombuffer(data, "<u4", len(data) // 4)
        total += int((words * np.arange(1, 2 * len(words), 2, dtype="<u4")).sum())
    return total % 2**32
