"""Draws the medians of the charted cases as bars, in SVG."""

from xml.sax.saxutils import escape

from tools.bench.results import Case, Results
from tools.bench.table import printable, quantity

WIDTH = 800
MARGIN = 16
LEFT = 230  # Where the bars start.
LONGEST = 370
LINE = 22
INK, NPUD, OTHER, FAILING = "#1f2328", "#0969da", "#9aa4af", "#f0b3ad"


def _text(x: float, y: float, text: str, attributes: str = "") -> str:
    words = escape(printable(text))
    return f'<text x="{x:.0f}" y="{y:.0f}"{attributes}>{words}</text>'


def _panel(title: str, case: Case, top: int) -> list[str]:
    shapes = [_text(MARGIN, top, f"{title}: {case.name}", ' font-weight="bold"')]
    scale = LONGEST / max(series.median for series in case.series)
    for number, series in enumerate(case.series, 1):
        y, length = top + number * LINE, series.median * scale
        colour = NPUD if series.name.startswith("npud") else OTHER
        if series.note.endswith("failed"):
            colour = FAILING
        label = quantity(series.median, series.unit)
        label += f" ({series.note})" if series.note else ""
        shapes += [
            _text(LEFT - 8, y, series.name, ' text-anchor="end"'),
            f'<rect x="{LEFT}" y="{y - 13}" width="{length:.1f}" height="16"'
            f' fill="{colour}"/>',
            _text(LEFT + length + 6, y, label),
        ]
    return shapes


def draw(results: Results) -> str:
    device = f"{'simulated' if results.simulated else 'real'} {results.device}"
    shapes = [_text(MARGIN, 26, f"Median times on a {device}. Shorter is better.")]
    top = 26
    for row in results.rows:
        for case in row.cases:
            if case.charted:
                top += LINE + 14
                shapes += _panel(row.title, case, top)
                top += LINE * len(case.series)
    size = f'width="{WIDTH}" height="{top + MARGIN}"'
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" {size}'
            f' viewBox="0 0 {WIDTH} {top + MARGIN}">',
            f'<rect {size} fill="white"/>',
            f'<g font-family="sans-serif" font-size="13" fill="{INK}">',
            *shapes,
            "</g>\n</svg>\n",
        ]
    )
