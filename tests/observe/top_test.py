"""`npuctl top`, in a real terminal: a tmux server of the test's own."""

import contextlib
import re
import shutil
import subprocess

import pytest

from tests.daemon.client import Code, fails
from tests.daemon.rig import Rig
from tests.harness import wait_for
from tests.observe.views import ask


class Terminal:
    """80x24, with a shell that has just been told to run top."""

    def __init__(self, rig):
        self.rig = rig
        self("new-session", "-d", "-x", 80, "-y", 24, "sh")
        self.type(f"{shutil.which('npuctl')} top --interval 50ms; echo exit=$?")

    def __call__(self, *arguments):
        words = ["tmux", "-u", "-f", "/dev/null", "-S", self.rig.dir / "tmux"]
        words = [str(word) for word in (*words, *arguments)]
        return subprocess.check_output(words, env=self.rig.env, encoding="utf-8")

    def type(self, line):
        self("send-keys", line, "Enter")

    def until(self, *patterns):
        """Returns the first screen that matches them all."""
        screen = ""

        def matches():
            nonlocal screen
            screen = self("capture-pane", "-p")
            return all(re.search(p, screen, re.MULTILINE) for p in patterns)

        try:
            wait_for(matches, patterns)
        finally:
            print(screen)
        return screen


@contextlib.contextmanager
def top(rig):
    terminal = Terminal(rig)
    try:
        terminal.until("q quits")
        yield terminal
    finally:
        terminal("kill-server")


def crowd(rig):
    """An outsider, a failure, a full NPU and 30 waiters."""
    rig.outsider().hold(2)
    rig.until(lambda _: rig.state(cached=False).budget.outsiders == 2, "a count")
    rig.set(failing_runs=1)
    with fails(Code.ABORTED):
        rig.client("broken").load("add_1").run()
    rig.gated("--contexts", "14", "--label", "big " + "é" * 50).hold(12)
    futures = [rig.client(f"waiter-{n}").load("add_1").start() for n in range(30)]
    rig.until_queued(30)
    return futures


def test_a_crowd_fits_the_screen_at_any_size():
    with Rig() as rig, top(rig) as terminal:
        terminal.until(r"\[\.{16}\]", "Nobody holds", "Nobody waits", "No recent")
        futures = crowd(rig)
        screen = terminal.until(
            r"\[G{12}rroo\]  14 of 16 used, 2 outsiders, 30 waiting",
            r"^\d+ +12 +gated +firm .* big é+>$",
            r"^- +2 +outsider",
            r" job +a free slot .* waiter-\d+$",
            r" error .* broken: ",
            r"and \d+ more",
        )
        more = int(re.search(r"and (\d+) more", screen)[1])
        assert screen.count("waiter-") + more == 30
        assert len(screen.rstrip().splitlines()) == 24
        assert "\x1b" not in terminal("capture-pane", "-p", "-e")

        terminal("resize-window", "-x", 200, "-y", 50)
        terminal.until("é{50}$", r"(?s)(waiter-\d+.*?){30}")
        terminal("resize-window", "-x", 20, "-y", 3)
        terminal.until(r"^Slots \[G{12}>$")

        text = rig.npuctl("top").stdout
        assert text.count("waiter-") == 30 and "\x1b" not in text
        data = ask(rig, "top")
        assert len(data["status"]["queue"]) == len(futures)
        assert [failure["label"] for failure in data["failures"]] == ["broken"]


@pytest.mark.parametrize("key", ["q", "C-c"])
def test_quitting_leaves_the_terminal_as_it_was(key):
    with Rig() as rig, top(rig) as terminal:
        terminal("send-keys", key)
        assert "Slots" not in terminal.until("exit=0")
        terminal.type("stty -a")
        terminal.until(" icanon", " echo ")


def test_top_lets_the_npu_sleep_and_outlasts_a_restart():
    with Rig("--spare-workers", "0") as rig:
        before = rig.report()
        with top(rig) as terminal:
            clocks = set()

            def two_ticks():
                clocks.add(re.search(r"\d\d:\d\d:\d\d", terminal.until("ready"))[0])
                return len(clocks) > 2

            wait_for(two_ticks, "the clock")
            after = rig.report()
            assert after["queries"] == before["queries"]
            assert after["opens"] == before["opens"]

            rig.npud.terminate()
            rig.npud.wait()
            terminal.until("Waiting for npud")
            rig.start_npud("--budget", "5")
            terminal.until("ready", "0 of 5 used")
