"""What a run of the benchmark found. Its JSON is these classes, field by field."""

import dataclasses
import json
import operator
import statistics
from dataclasses import dataclass, field

from tools.bench import stats

_RELATIONS = {"≤": operator.le, "<": operator.lt, "≥": operator.ge}


class BenchError(Exception):
    """Something could not be measured. The text says why."""


@dataclass
class Series:
    """One contender's samples."""

    name: str
    unit: str
    median: float
    p99: float | None
    spread: float | None
    samples: int
    note: str = ""


@dataclass
class Headline:
    """A check as the manual gives it: npud's time for some work, and another."""

    work: str
    time: float
    other_time: float
    unit: str
    other: str  # Completes "against 5 ms ...".

    @property
    def ratio(self) -> float:
        return self.time / self.other_time


@dataclass
class Check:
    """A comparison. Without a target, `relation` is empty and `met` is None."""

    name: str
    value: float
    unit: str
    relation: str = ""
    limit: float | None = None
    met: bool | None = None
    headline: Headline | None = None

    def longest_ratio(self) -> float:
        """Its target, as npud's time divided by the other's."""
        assert self.limit is not None
        return 1 / self.limit if self.relation == "≥" else self.limit


@dataclass
class Case:
    name: str
    # Whether its targets apply, and whether the manual's chart shows it.
    judged: bool = True
    charted: bool = False
    series: list[Series] = field(default_factory=list)
    checks: list[Check] = field(default_factory=list)

    def add(self, name: str, unit: str, turns: stats.Turns, note: str = "") -> float:
        """Records a contender's samples, and returns their median."""
        samples = stats.pooled(turns)
        median, p99 = statistics.median(samples), stats.p99(samples)
        self.series.append(
            Series(name, unit, median, p99, stats.spread(turns), len(samples), note)
        )
        return median

    def check(
        self,
        name: str,
        value: float,
        target: tuple[str, float] | None = None,
        unit: str = "×",
    ) -> None:
        check = Check(name, value, unit)
        if target and self.judged:
            check.relation, check.limit = target
            check.met = _RELATIONS[check.relation](value, check.limit)
        self.checks.append(check)

    def headline(
        self, work: str, time: float, other_time: float, unit: str, other: str
    ) -> None:
        """Puts the latest check, which must compare these times, into the manual."""
        self.checks[-1].headline = Headline(work, time, other_time, unit, other)
        self.charted = True


@dataclass
class Row:
    key: str
    title: str
    cases: list[Case] = field(default_factory=list)
    error: str = ""  # Why the row ends early.
    # How many CPUs others kept busy just before or after it, if that matters.
    busy_cpus: float = 0


@dataclass
class Results:
    command: str
    machine: str
    device: str
    simulated: bool
    model: dict[str, float]  # npusim's settings, if the benchmark chose them.
    seconds: float = 0
    rows: list[Row] = field(default_factory=list)

    def checks(self) -> list[tuple[Row, Case, Check]]:
        return [
            (row, case, check)
            for row in self.rows
            for case in row.cases
            for check in case.checks
        ]

    def to_json(self) -> str:
        return json.dumps(dataclasses.asdict(self), indent=1)

    @classmethod
    def from_json(cls, text: str | bytes) -> "Results":
        """Raises ValueError, TypeError or KeyError for anything else."""
        data = json.loads(text)
        for row in data["rows"]:
            for case in row["cases"]:
                case["series"] = [Series(**series) for series in case["series"]]
                for check in case["checks"]:
                    if check.get("headline"):
                        check["headline"] = Headline(**check["headline"])
                case["checks"] = [Check(**check) for check in case["checks"]]
            row["cases"] = [Case(**case) for case in row["cases"]]
        data["rows"] = [Row(**row) for row in data["rows"]]
        return cls(**data)
