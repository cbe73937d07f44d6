"""The benchmark's arithmetic and its report, on made-up samples."""

import functools
import json
import random
from collections import Counter
from xml.etree import ElementTree

import pytest

from tools.bench import caches, manual, stats, table
from tools.bench.plan import Suite
from tools.bench.results import BenchError, Case, Results, Row
from tools.bench.rows.suite import bound


def test_p99_is_by_nearest_rank():
    assert stats.p99(range(1000, 0, -1)) == 990
    assert stats.p99(range(1, 501)) == 495
    assert stats.p99(range(499)) is None


def test_spread_shows_drift_and_ignores_outliers():
    assert stats.spread([[90], [100], [120]]) == pytest.approx(0.3)
    assert stats.spread([[10, 10, 10]] * 9 + [[10, 10, 5000]]) == 0
    assert stats.spread([[10]] * 8 + [[15]] * 2) == 0.5
    assert stats.spread([[1, 2, 3]]) is None


def test_interleaving_gives_everyone_every_place():
    calls = []

    def call(name):
        calls.append(name)
        return [len(calls)]

    samples = stats.interleave({n: functools.partial(call, n) for n in "abc"}, 6)
    orders = {"".join(calls[i : i + 3]) for i in range(0, 18, 3)}
    assert len(orders) == 6
    assert Counter(calls) == dict.fromkeys("abc", 6)
    assert all(calls[n - 1] == "b" for (n,) in samples["b"])


def test_policies_on_the_textbook_trace():
    trace = [7, 0, 1, 2, 0, 3, 0, 4, 2, 3, 0, 3, 2, 1, 2, 0, 1, 7, 0, 1]
    assert (caches.lru(trace, 3), caches.belady(trace, 3)) == (12, 9)


def test_a_loop_defeats_lru():
    assert caches.lru(list(range(22)) * 5, 16) == 110
    assert caches.lru(list(range(16)) * 5, 16) == 16


@pytest.mark.parametrize("seed", range(20))
def test_belady_equals_an_exhaustive_search(seed):
    trace = random.Random(seed).choices(range(6), k=25)

    @functools.cache
    def fewest(position, resident):
        if position == len(trace):
            return 0
        design = trace[position]
        if design in resident:
            return fewest(position + 1, resident)
        kept = [resident - {v} for v in resident] if len(resident) == 3 else [resident]
        return 1 + min(fewest(position + 1, rest | {design}) for rest in kept)

    assert caches.belady(trace, 3) == fewest(0, frozenset())


@pytest.mark.parametrize(
    ("suite", "milliseconds"),
    [
        (Suite(35, 3, 200, 1), 12 + 600 * 35 + 20),
        (Suite(4, 1, 200, 1), 12 + 4 + 200 * 20 + 199 * 0.22),
    ],
)
def test_the_bound_is_the_tightest_limit(suite, milliseconds):
    assert bound(suite) == pytest.approx(milliseconds / 1000)


def results(simulated=True):
    case = Case("a <case> | two")
    case.add("direct", "µs", [[50, 52], [51, 400]])
    case.add("npud", "µs", [[103]], "a note")
    case.check("close", 1.2504, ("≤", 1.25))
    case.check("exact", 4, ("≥", 4))
    case.headline("A <job>", 12.5, 50.0, "ms", "without")
    case.check("slow", 2, ("≤", 1.5))
    case.headline("A call", 100, 50, "µs", "elsewhere")
    sweep = Case("sweep", judged=False)
    sweep.check("unjudged", 9.5, ("≤", 1))
    rows = [
        Row("2", "2. Warm", [case, sweep]),
        Row("3", "3. Cut", error="bad\x1b[2J", busy_cpus=1),
    ]
    return Results("tools/dev bench", "2 CPUs", "npu2", simulated, {}, 3, rows)


def cells(text):
    lines = text.splitlines()[2:]
    return [[cell.strip() for cell in line[2:-2].split(" | ")] for line in lines]


def test_a_miss_is_shown_as_a_miss_however_close():
    assert [line[2:] for line in cells(table.comparisons(results()))] == [
        ["close", "1.2504×", "≤ 1.25×", "**MISSED**"],
        ["exact", "4×", "≥ 4×", "met"],
        ["slow", "2×", "≤ 1.5×", "**MISSED**"],
        ["unjudged", "9.50×", "", ""],
    ]
    assert "1 met, 2 missed" in table.conditions(results())


def test_the_manuals_ratios_point_one_way_and_hide_no_miss():
    assert table.headlines(results()).splitlines() == [
        "- **0.25×.** A <job> takes 12.5 ms, against 50 ms without. Target 0.25×: met.",
        "- **2.00×.** A call takes 100 µs, against 50 µs elsewhere."
        " Target 1.50×: **missed**.",
        "- **Missed** in row 2, a <case> | two: close is 1.2504×, not ≤ 1.25×.",
    ]


def test_measurements():
    assert cells(table.measurements(results())) == [
        ["2", "a <case> \\| two", "direct", "51.5 µs", "", "338.8%", "4"],
        ["", "", "npud (a note)", "103 µs", "", "", "1"],
    ]


def test_conditions_say_what_the_device_is_and_what_failed():
    text = table.conditions(results())
    assert "**simulated** npu2" in text
    assert "Row 3 was not finished:** bad\\x1b[2J" in text
    assert "not idle** around rows 3," in text
    assert "simulated" not in table.conditions(results(simulated=False))


@pytest.fixture
def files(tmp_path):
    saved, page = tmp_path / "results.json", tmp_path / "page.md"
    saved.write_text(results().to_json())
    page.write_text(f"before\n{manual.BEGIN}\nstale\n{manual.END}\nafter\n")
    return saved, page


def test_rendering_replaces_only_the_marked_part(files):
    saved, page = files
    manual.render(saved, page)
    text = page.read_text("utf-8")
    assert text.startswith("before\n") and text.endswith("\nafter\n")
    assert table.headlines(results()) in text and "stale" not in text
    manual.render(saved, page)
    assert page.read_text("utf-8") == text

    picture = ElementTree.parse(page.with_suffix(".svg"))
    _, job, call = (float(r.get("width")) for r in picture.iterfind(".//{*}rect"))
    assert call / job == pytest.approx(8, abs=0.1)
    assert "simulated npu2" in picture.find(".//{*}text").text


@pytest.mark.parametrize(
    "text",
    ["", "[]", "{}", json.dumps({"rows": [1]}), results().to_json()[:-9]]
    + [results().to_json().replace("12.5", bad) for bad in ('"x"', "null", "NaN")],
    ids=lambda text: str(len(text)),
)
def test_bad_results_leave_the_page_alone(files, text):
    saved, page = files
    saved.write_text(text)
    with pytest.raises(BenchError, match="is not the output of"):
        manual.render(saved, page)
    assert "stale" in page.read_text()
