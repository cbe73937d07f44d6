"""Writes results as Markdown, aligned so that a terminal can show it too."""

import textwrap
from collections.abc import Iterable, Sequence

from tools.bench.results import Check, Results, Series


def printable(text: str) -> str:
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def quantity(value: float, unit: str, digits: int = 3) -> str:
    if abs(value) >= 10 ** (digits - 1) or value == int(value):
        number = f"{value:,.0f}"
    else:
        whole = len(str(int(abs(value))))
        number = f"{value:.{digits - whole}f}"
    return number + (unit if unit in ("", "×", "%") else f" {unit}")


def _check_cells(check: Check) -> list[str]:
    result = quantity(check.value, check.unit)
    if check.limit is None:
        return [check.name, result, "", ""]
    # A miss must not be rounded into its target.
    for digits in range(4, 10):
        if check.met or result != quantity(check.limit, check.unit, digits - 1):
            break
        result = quantity(check.value, check.unit, digits)
    unit = quantity(0, check.unit)[1:]
    target = f"{check.relation} {check.limit:,g}{unit}"
    return [check.name, result, target, "met" if check.met else "**MISSED**"]


def _series_cells(series: Series) -> list[str]:
    return [
        f"{series.name} ({series.note})" if series.note else series.name,
        quantity(series.median, series.unit),
        "" if series.p99 is None else quantity(series.p99, series.unit),
        "" if series.spread is None else f"{series.spread:.1%}",
        f"{series.samples:,}",
    ]


def _table(head: Sequence[str], lines: Iterable[Sequence[str]]) -> str:
    """The first two columns name a group, and are filled only where it changes."""
    body, previous = [], ["", ""]
    for line in lines:
        cells = [printable(cell).replace("|", "\\|") for cell in line]
        group = cells[:2]
        if group[0] == previous[0]:
            cells[:2] = "", "" if group == previous else group[1]
        body.append(cells)
        previous = group
    widths = [max(map(len, column)) for column in zip(head, *body, strict=True)]
    return "\n".join(
        "| " + " | ".join(map(str.ljust, cells, widths)) + " |"
        for cells in (head, ["-" * width for width in widths], *body)
    )


def _list(lines: Iterable[str]) -> str:
    return "\n".join(
        textwrap.fill(printable(line), 120, initial_indent="- ", subsequent_indent="  ")
        for line in lines
    )


def conditions(results: Results) -> str:
    verdicts = [check.met for *_, check in results.checks() if check.met is not None]
    device = f"a real {results.device}"
    if results.simulated:
        device = f"**simulated** {results.device} (npusim)"
    if results.model:
        settings = (f"`{key}={value:g}`" for key, value in results.model.items())
        device += ", with " + ", ".join(settings)
    lines = [
        f"Command: `{results.command}`, which took {results.seconds:.0f} s",
        f"Machine: {results.machine}",
        f"Device: {device}",
        f"Targets: {verdicts.count(True)} met, {verdicts.count(False)} missed",
        *(
            f"**Row {row.key} was not finished:** {row.error}"
            for row in results.rows
            if row.error
        ),
    ]
    if busy := [row.key for row in results.rows if row.busy_cpus]:
        lines.append(
            f"**The machine was not idle** around rows {', '.join(busy)},"
            " so do not trust those"
        )
    return _list(lines)


def headlines(results: Results) -> str:
    """The manual's results, and then any other that missed its target."""
    lines, misses = [], []
    for row, case, check in results.checks():
        if (headline := check.headline) is None:
            if check.met is False:
                name, result, target, _ = _check_cells(check)
                misses.append(
                    f"**Missed** in row {row.key}, {case.name}:"
                    f" {name} is {result}, not {target}."
                )
            continue
        ours, theirs = (
            quantity(t, headline.unit) for t in (headline.time, headline.other_time)
        )
        verdict = "**missed**" if check.met is False else "met"
        lines.append(
            f"**{headline.ratio:.2f}×.** {headline.work} takes {ours}, against {theirs}"
            f" {headline.other}. Target {check.longest_ratio():.2f}×: {verdict}."
        )
    return _list(lines + misses)


def comparisons(results: Results) -> str:
    return _table(
        ("Row", "Case", "Comparison", "Result", "Target", "Verdict"),
        (
            [row.title, case.name, *_check_cells(check)]
            for row, case, check in results.checks()
        ),
    )


def measurements(results: Results) -> str:
    return _table(
        ("Row", "Case", "Contender", "Median", "p99", "Spread", "Samples"),
        (
            [row.key, case.name, *_series_cells(series)]
            for row in results.rows
            for case in row.cases
            for series in case.series
        ),
    )
