"""Puts saved results into the manual."""

from pathlib import Path

from tools.bench import chart, table
from tools.bench.results import BenchError, Results

BEGIN = "<!-- `tools/dev bench --render` writes from here -->"
END = "<!-- to here. -->"


def render(saved: Path, page: Path) -> None:
    """Rewrites the marked part of `page`, and the chart of the same name beside it."""
    picture = page.with_suffix(".svg")
    try:
        results = Results.from_json(saved.read_bytes())
        drawing = chart.draw(results)
        parts = [
            table.headlines(results),
            f"![These ratios as bars]({picture.name})",
            table.conditions(results),
        ]
    except (
        ArithmeticError,
        AssertionError,
        AttributeError,
        KeyError,
        TypeError,
        ValueError,
    ) as error:
        raise BenchError(
            f"{saved} is not the output of `tools/dev bench --json`: {error!r}"
        ) from None
    before, _, rest = page.read_text("utf-8").partition(BEGIN)
    _, found, after = rest.partition(END)
    if not found:
        raise BenchError(f"{page} lacks the lines {BEGIN} and {END}")
    page.write_text("\n\n".join([before + BEGIN, *parts, END + after]), "utf-8")
    picture.write_text(drawing, "utf-8")
