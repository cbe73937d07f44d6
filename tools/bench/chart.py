"""Draws the manual's results as bars, in SVG."""

from xml.sax.saxutils import escape

from tools.bench.results import Results
from tools.bench.table import printable

WIDTH = 800
MARGIN = 16
LEFT = 380  # Where the bars start.
LONGEST = 350
TOP = 52
LINE = 24
INK, MET, MISSED = "#1f2328", "#0969da", "#cf222e"


def _text(x: float, y: float, text: str, attributes: str = "") -> str:
    words = escape(printable(text))
    return f'<text x="{round(x)}" y="{round(y)}"{attributes}>{words}</text>'


def _line(x: float, top: float, bottom: float, attributes: str) -> str:
    return f'<path d="M{x:.1f} {top}V{bottom}" stroke="{INK}" {attributes}/>'


def draw(results: Results) -> str:
    bars = [(c.headline, c) for *_, c in results.checks() if c.headline is not None]
    scale = LONGEST / max([1, *(max(h.ratio, c.longest_ratio()) for h, c in bars)])
    device = f"{'simulated' if results.simulated else 'real'} {results.device}"
    title = (
        f"Time with npud ÷ time without, on a {device}."
        " Shorter is better; ticks are targets."
    )
    bottom = TOP + LINE * len(bars)
    shapes = [
        _text(MARGIN, 26, title),
        _line(LEFT + scale, TOP - 16, bottom - 14, 'stroke-dasharray="2 3"'),
        _text(LEFT + scale, bottom, "1×", ' text-anchor="middle"'),
    ]
    for y, (headline, check) in zip(range(TOP, bottom, LINE), bars, strict=True):
        shapes += [
            _text(LEFT - 8, y, headline.work.rstrip(","), ' text-anchor="end"'),
            f'<rect x="{LEFT}" y="{y - 13}" width="{round(headline.ratio * scale)}"'
            f' height="16" fill="{MET if check.met else MISSED}"/>',
            _line(
                LEFT + check.longest_ratio() * scale, y - 15, y + 5, 'stroke-width="2"'
            ),
            _text(LEFT + LONGEST + 12, y, f"{headline.ratio:.2f}×"),
        ]
    size = f'width="{WIDTH}" height="{bottom + MARGIN}"'
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" {size}'
            f' viewBox="0 0 {WIDTH} {bottom + MARGIN}">',
            f'<rect {size} fill="white"/>',
            f'<g font-family="sans-serif" font-size="13" fill="{INK}">',
            *shapes,
            "</g>\n</svg>\n",
        ]
    )
