"""How many contexts other eviction policies would create for a trace of designs."""

import math
from collections import OrderedDict
from collections.abc import Sequence


def lru(trace: Sequence[int], slots: int) -> int:
    resident: OrderedDict[int, None] = OrderedDict()
    creations = 0
    for design in trace:
        creations += design not in resident
        resident[design] = None
        resident.move_to_end(design)
        if len(resident) > slots:
            resident.popitem(last=False)
    return creations


def belady(trace: Sequence[int], slots: int) -> int:
    """The fewest for this order: evicts the design whose next use is furthest off."""
    next_uses: list[float] = []
    upcoming: dict[int, float] = {}
    for position in reversed(range(len(trace))):
        next_uses.append(upcoming.get(trace[position], math.inf))
        upcoming[trace[position]] = position

    resident: dict[int, float] = {}
    creations = 0
    for design, next_use in zip(trace, reversed(next_uses), strict=True):
        if design not in resident:
            creations += 1
            if len(resident) == slots:
                del resident[max(resident, key=resident.__getitem__)]
        resident[design] = next_use
    return creations
