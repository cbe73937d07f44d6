"""`npuctl report`, in each of its forms."""

import html
import re
import signal
from html.parser import HTMLParser

import pytest

from tests.daemon.client import Code, fails
from tests.daemon.rig import ALICE, BOB, Rig, needs_root, run_arguments
from tests.harness import wait_for
from tests.observe.views import ask, jobs, npuctl_as, until_event

MARKUP = "<script>x</script> a|b \\| `c` **d** [e](f) &lt; \"'); DROP TABLE events;--"


@pytest.fixture(params=["memory", "file"])
def rig(request):
    with Rig(npud=False) as rig:
        stores = request.param == "file"
        flags = ("--budget", 3, "--history", rig.dir / "history.db" if stores else "")

        def forget():
            """Leaves what has happened only in the file, if there is one."""
            if stores:
                rig.stop_npud(signal.SIGTERM)
                rig.start_npud(*flags)

        rig.forget = forget
        yield rig.start_npud(*flags)


def rows(rig, *flags):
    return {row["name"]: row for row in ask(rig, "report", *flags)["rows"]}


def fail_a_run(rig, client):
    rig.set(failing_runs=1)
    with fails(Code.ABORTED):
        client.load("add_1").run()


class Page(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.attributes, self.texts = set(), set(), []
        self.feed(source)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes.update(name for name, _ in attributes)

    def handle_data(self, data):
        self.texts.append(data)


def test_it_counts_commands_jobs_runs_and_failures(rig):
    assert "No work is recorded" in rig.npuctl("report").stdout
    rig.npuctl("run", *run_arguments("add_1"), "--repeat", 300, "--label", "pr / thin")
    wait_for(lambda: sum(j["count"] for j in jobs(rig, "--all")) == 300, "all runs")
    fail_a_run(rig, rig.client("night / unlucky"))
    holder = rig.gated("--label", "pr / gated").hold(3)
    future = rig.client("night / patient").load("add_1").start()
    rig.until_queued(1)
    holder.leave()
    future.result()
    until_event(rig, type="command")
    rig.forget()

    found = rows(rig, "--since", "1h")
    assert [row["commands"] for row in found.values()] == [1] * 4
    thin = found["pr / thin"]
    assert (thin["runs"], thin["peak_contexts"], thin["failures"]) == (300, 1, 0)
    assert thin["slot_s"] == thin["held_s"] > 0
    assert found["night / unlucky"]["failures"] == 1
    (patient,) = jobs(rig, "--label", "patient")
    assert found["night / patient"]["waited_s"] == patient["queue_ns"] / 1e9
    assert set(rows(rig, "--label", "pr / ")) == {"pr / thin", "pr / gated"}
    assert set(rows(rig, "--by", "run")) == {"pr", "night"}
    assert [row["commands"] for row in rows(rig, "--by", "user").values()] == [4]
    assert rows(rig, "--since", "1us") == rows(rig, "--user", ALICE) == {}
    short = ask(rig, "report", "-n", 1)
    assert (short["rows_left_out"], short["total"]["commands"]) == (3, 4)
    assert short["simulated"]
    for form in ([], ["--markdown"], ["--html", "-"]):
        text = rig.npuctl("report", *form).stdout
        assert "(simulated)" in text and "In all: 1 error." in text
        assert next(iter(found)) in re.search("Heaviest.*", text)[0]


def test_a_label_stays_text_in_every_form(rig):
    fail_a_run(rig, rig.client(MARKUP + "\x1b[2J\n\u202e"))
    rig.client("other").load("add_1").check()
    rig.forget()
    shown = MARKUP + r"\x1b[2J\x0a\xe2\x80\xae"
    only = ("--label", MARKUP)
    assert list(rows(rig, *only)) == [shown]
    assert rows(rig, "--label", "%") == {}
    assert shown in rig.npuctl("report", *only).stdout

    markdown = rig.npuctl("report", "--markdown", *only).stdout
    cells = re.findall("<code>(.*?)</code>", markdown)
    assert [html.unescape(cell) for cell in cells].count(shown) >= 3
    assert not set("".join(cells)) & set("<>|`*[]\\")
    assert Page(markdown).tags == {"code"}

    path = rig.dir / "report.html"
    rig.npuctl("report", "--html", path, *only)
    page = Page(path.read_text())
    assert page.texts.count(shown) >= 3
    assert "svg" in page.tags and "script" not in page.tags
    assert not page.attributes & {"src", "href"}


def test_markdown_fits_a_job_summary():
    with Rig() as rig:
        for number in range(900):
            with rig.connect() as client, fails(Code.INVALID_ARGUMENT):
                client.hello(label=f"{number}" + "@" * 120).call("Run")
        assert len(rows(rig)) == 900
        markdown = rig.npuctl("report", "--markdown", "-n", 900).stdout
        assert len(markdown.encode()) < 1 << 20
        assert "Left out for their size" in markdown and "What failed" in markdown


@needs_root
def test_it_shows_a_user_no_more_than_jobs_would(rig):
    fail_a_run(rig, rig.client("tests", group="secret-group", uid=ALICE))
    (detail,) = (job["detail"] for job in jobs(rig))
    rig.forget()

    def seen_by(uid):
        views = (
            ["report"],
            ["report", "--json"],
            ["report", "--html", "-"],
            ["events", "--json"],
        )
        texts = [npuctl_as(rig, uid, *view).stdout for view in views]
        assert all("tests" in text for text in texts)
        secrets = (detail, "error", "secret-group", '"failures": 1')
        failed = npuctl_as(rig, uid, "jobs", "--failed").stdout
        return [secret in "".join(texts) for secret in secrets] + ["tests" in failed]

    assert seen_by(ALICE) == seen_by(0) == [True] * 5
    assert seen_by(BOB) == [False] * 5
