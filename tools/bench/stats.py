"""Takes samples from contenders in turn, and sums them up."""

import math
import statistics
from collections.abc import Callable, Mapping, Sequence
from itertools import chain, pairwise

# A contender's samples, turn by turn.
Turns = Sequence[Sequence[float]]

_PARTS = 5


def interleave(
    contenders: Mapping[str, Callable[[], Sequence[float]]], turns: int
) -> dict[str, list[Sequence[float]]]:
    """Calls each contender `turns` times, changing who starts and who follows whom."""
    names = list(contenders)
    samples: dict[str, list[Sequence[float]]] = {name: [] for name in names}
    for turn in range(turns):
        laps, first = divmod(turn, len(names))
        order = names[first:] + names[:first]
        for name in reversed(order) if laps % 2 else order:
            samples[name].append(contenders[name]())
    return samples


def pooled(turns: Turns) -> list[float]:
    return list(chain.from_iterable(turns))


def p99(samples: Sequence[float]) -> float | None:
    """By nearest rank. None unless at least five samples lie beyond it."""
    if len(samples) < 500:
        return None
    return sorted(samples)[math.ceil(len(samples) * 99 / 100) - 1]


def spread(turns: Turns) -> float | None:
    """How far the median moved during the run, as a fraction of itself.

    This is the range of the medians of up to five consecutive parts.
    """
    median = statistics.median(pooled(turns))
    parts = min(_PARTS, len(turns))
    if parts < 2 or median == 0:
        return None
    edges = [len(turns) * i // parts for i in range(parts + 1)]
    medians = [statistics.median(pooled(turns[a:b])) for a, b in pairwise(edges)]
    return (max(medians) - min(medians)) / median
